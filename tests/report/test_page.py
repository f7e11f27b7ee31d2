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


def test_the_verdict_comes_first(page, results):
    top = html.unescape(page[: page.index("<section")])
    assert "<h1>PENEX wins</h1>" in top
    assert results["verdict"]["summary"] in top


def test_the_table_shows_every_score(page, results):
    scores = section(page, "scores")
    for rows in results["protocols"].values():
        for row in rows.values():
            assert f"{row['scores']['accuracy']['mean']:.1%}" in scores
            assert f"{row['scores']['brier']['mean']:.3f}" in scores
    assert "Focal loss: final fit with seed 1, at epoch 4 (learning rate 0.3)" in scores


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


def test_the_lines_to_paste_use_the_chosen_alpha(page):
    assert "criterion = penex.PENEXLoss(alpha=-0.5)" in section(page, "usage")


def test_a_page_for_a_study_in_which_penex_always_diverged():
    outcome = make_outcome({"cross_entropy": 2, "penex_positive": 2}, seeds=1)
    page = render(summarise(replace(diverged(outcome, "penex_positive", [0]), suspects=[])))
    assert "Cross-entropy did better here, so keep it" in section(page, "usage")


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
    rows = re.findall(r"^Generalised cross-entropy +(\S+%) ?±\S+ +(\S+?) ?±", text, re.MULTILINE)
    scores = [each["generalized_cross_entropy"]["scores"] for each in results["protocols"].values()]
    assert rows == [
        (f"{s['accuracy']['mean']:.1%}", f"{s['log_loss']['mean']:.3f}") for s in scores
    ]
    assert "…" not in text
    assert "Focal loss: final fit with seed 1" in text
    assert "Verdict: PENEX wins" in text
    assert TYPED in text
