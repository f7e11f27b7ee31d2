"""review.html, in a real Chromium."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
import samples
from playwright.sync_api import expect, sync_playwright

import penex
from penex.data import load
from penex.data.checked import CheckedFile, checking_table, match_checks
from penex.noise import Correction
from penex.report.review import render_review

NAMES = ["chromium", "chromium-browser", "google-chrome"]
CHROMIUM = next(filter(None, map(shutil.which, NAMES)), None)
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
pytestmark = pytest.mark.skipif(not CHROMIUM and "CI" not in os.environ, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM, "install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a page at a phone's width. It may raise no error, and load nothing else."""
    context, faults = browser.new_context(viewport={"width": 360, "height": 640}), []

    def visit(path):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda to: to.url.startswith("http") and faults.append(to.url))
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        return page

    yield visit
    context.close()
    assert not faults


def saved(page, folder):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def review_of(data, rows, folder):
    beliefs = Correction(
        np.eye(len(data.classes))[data.labels], np.zeros(len(data.labels)), data.labels
    )
    html = render_review(data, rows, checking_table(data, rows, None), beliefs, "checked.csv")
    (path := folder / "review.html").write_text(html, "utf-8")
    return path


def test_from_an_audit_through_a_closed_tab_to_fit(visit, tmp_path):
    table = samples.table(400, classes=("a low", "b mid", "c high")).drop(columns="split")
    true, options = table["label"].copy(), {"epochs": 10, "workers": 1}
    table.loc[(true == "a low") & (table["noise"] > -0.7), "label"] = "c high"
    rows = penex.audit(table, out=tmp_path / "audit", check=40, **options).to_check["row"]
    keys = ["123"["abc".index(true[row - 1][0])] for row in rows]

    page = visit(tmp_path / "audit" / "review.html")
    expect(page.locator("#content")).to_contain_text(table["colour"][rows[0] - 1])
    page.keyboard.type("?" + "".join(keys[1:20]))
    page.close()
    page = visit(tmp_path / "audit" / "review.html")
    expect(page.locator("#name")).to_have_text(f"21. row {rows[20]}")
    page.keyboard.press("1" if keys[20] != "1" else "2")  # a slip, put right
    page.keyboard.press("ArrowLeft")
    page.keyboard.type("".join(keys[20:]))
    expect(page.locator("#state")).to_have_text("All done")

    path = saved(page, tmp_path)
    assert pd.read_csv(path)["checked"].tolist() == ["can't tell", *true[rows[1:] - 1]]
    model = penex.fit(table, checked=path, trials=1, **options)
    assert (
        (model.predict(table)["prediction"] == true).mean()
        > 0.95
        > (table["label"] == true).mean() + 0.1
    )


def test_77_classes_and_text_that_looks_like_code(visit, tmp_path):
    names = [f"card_{word}_{n}" for n in range(25) for word in ("lost", "fee", "déjà")]
    names += ["=SUM(A1)", '<img src="x" onerror="fail()">']
    texts = [f'</script><script>fail()</script>, "{n}"\n{"long" * 50}' for n in range(231)]
    data = load(texts, target=names * 3)
    page = visit(review_of(data, np.arange(6), tmp_path))
    assert page.inner_text("#content") == data.inputs[0]
    expect(page.locator("#found button")).to_have_count(77)
    for typed in "deja 12", "card fee 1", "=sum", "<img":
        page.keyboard.type(typed)
        page.keyboard.press("Enter")
    page.locator("#likely button", has_text=names[4]).click()
    checks = match_checks([CheckedFile.read(path := saved(page, tmp_path))], data)
    assert [data.classes[each] for each in checks.classes[:5]] == [
        "card_déjà_12",
        "card_fee_1",
        *names[-2:],
        names[4],
    ]
    assert (checks.classes[5:] == -1).all()
    assert b'"=' not in path.read_bytes()


def test_images_keep_their_shape_and_digits_are_their_own_keys(visit, tmp_path):
    folder = samples.image_folder(tmp_path / "images")
    for name, digit in ("red", "7"), ("green", "0"):
        (folder / name).rename(folder / digit)
    data = load(folder)
    page = visit(review_of(data, np.array([3, 40]), tmp_path))
    image = page.locator("#content img")
    expect(image).to_have_js_property("naturalWidth", data.inputs.open(3, 640).width)
    expect(image).to_have_js_property("naturalHeight", data.inputs.open(3, 640).height)
    page.keyboard.type("70")
    checks = match_checks([CheckedFile.read(saved(page, tmp_path))], data)
    assert [data.classes[each] for each in checks.classes[[3, 40]]] == ["7", "0"]
