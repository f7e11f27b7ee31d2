import base64
import html
import io
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from outcomes import AWKWARD, EVERY_METHOD, diverged, make_outcome
from PIL import Image
from rich.console import Console

from penex.analysis.results import summarise
from penex.cli.tables import print_results
from penex.data.images import ImageArray
from penex.report import render

TYPED = "<script>[bold]x[/red] :smile:"


@pytest.fixture(scope="module")
def results():
    outcome = make_outcome(EVERY_METHOD | {"penex_negative": 4}, classes=AWKWARD)
    origin = replace(outcome.dataset.origin, left_out={TYPED: "an identifier"}, notes=[TYPED])
    dataset = replace(outcome.dataset, name=TYPED, schema={"target": TYPED}, origin=origin)
    settings = outcome.settings | {"notes": [TYPED], "saved_model": "penex_negative"}
    return summarise(diverged(replace(outcome, dataset=dataset, settings=settings), "focal", [1]))


@pytest.fixture(scope="module")
def page(results):
    return render(results)


def section(page, name):
    return html.unescape(re.search(f'<section id="{name}">.*?</section>', page, re.DOTALL)[0])


def test_the_advice_comes_first_and_the_whole_verdict_later(page, results):
    top = html.unescape(page[: page.index("<section")])
    assert "<h1>Use PENEX with alpha -0.5</h1>" in top
    assert "criterion = penex.PENEXLoss(alpha=-0.5)" in top
    for part in "summary", "last_epoch", "overall":
        assert results["verdict"][part] in section(page, "verdict")


def test_the_tables_show_every_score(page, results):
    scores = section(page, "scores") + section(page, "more-scores")
    for rows in results["protocols"].values():
        for row in rows.values():
            assert f"{row['scores']['accuracy']['mean']:.1%}" in scores
            assert f"{row['scores']['brier']['mean']:.3f}" in scores
    assert f"{results['guessing']['log_loss']:.3f}" in section(page, "scores")
    assert "Focal loss: final fit with seed 1, at epoch 4 (learning rate 0.3)" in page


def test_users_text_stays_text(page):
    assert "<script" not in page
    assert "<i>as typed" not in page
    for name in AWKWARD:
        assert f'class="text">{html.escape(name)}</th>' in page


def test_the_page_is_self_contained(page):
    ids = re.findall(r' id="([^"]*)"', page)
    assert len(ids) == len(set(ids))
    links = re.findall(r'(?:href="|src="|url\()([^")]*)', page)
    assert all(link.startswith("data:") or link[1:] in ids for link in links)
    assert page.count("<svg") == 8


def test_the_same_results_give_the_same_page(page, results):
    assert render(results) == page


def test_a_page_for_a_study_in_which_penex_always_diverged():
    outcome = make_outcome({"cross_entropy": 2, "penex_positive": 2}, seeds=1)
    page = render(summarise(replace(diverged(outcome, "penex_positive", [0]), suspects=[])))
    assert "<h1>Keep cross-entropy</h1>" in page


def test_folds_and_duplicates_are_named():
    outcome = make_outcome({"cross_entropy": 2, "penex_positive": 2}, seeds=1, folds=4)
    dataset = replace(outcome.dataset, origin=replace(outcome.dataset.origin, duplicates=12))
    page = render(summarise(replace(outcome, dataset=dataset, settings={"seeds": 4, "notes": []})))
    assert "<dt>folds</dt><dd>4</dd>" in section(page, "settings")
    assert "12 rows are duplicates" in section(page, "data")


def test_suspect_images_are_shown():
    outcome = make_outcome({"cross_entropy": 2, "penex_positive": 2}, seeds=1)
    pixels = np.random.default_rng(0).integers(256, size=(300, 8, 8, 3), dtype=np.uint8)
    dataset = replace(outcome.dataset, kind="images", inputs=ImageArray(pixels))
    page = render(summarise(replace(outcome, dataset=dataset)))
    png = base64.b64decode(re.search('<img src="data:image/png;base64,(.*?)"', page)[1])
    np.testing.assert_array_equal(Image.open(io.BytesIO(png)), pixels[outcome.suspects[0].row])


def test_the_report_needs_neither_torch_nor_pyplot():
    code = (
        "import sys, penex.report; sys.exit(bool({'torch', 'matplotlib.pyplot'} & {*sys.modules}))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_terminal_table_fits_80_columns(results):
    console = Console(width=80, color_system=None)
    with console.capture() as capture:
        print_results(results, console)
    text = capture.get()
    (row,) = re.findall(r"^Generalised cross-entropy +(\S+%)±\S+ +(\S+) +(\S+?)±", text, re.M)
    own = results["protocols"]["early_stopped"]["generalized_cross_entropy"]
    accuracy, log_loss = (own["scores"][name]["mean"] for name in ("accuracy", "log_loss"))
    assert row == (f"{accuracy:.1%}", f"{own['auc']:.3f}", f"{log_loss:.3f}")
    assert "…" not in text
    assert text.count("\n") <= 26
    assert "Diverged runs: 1" in text
    assert "Verdict: PENEX wins" in text
    assert TYPED in text
