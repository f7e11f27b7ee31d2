"""The manual's examples run, its links lead somewhere, and its tables follow from the records."""

import re
import runpy
from dataclasses import fields
from pathlib import Path

import pytest

import penex
from penex.options import Comparing, Reproducing

ROOT = Path(__file__).parents[1]
PAGES = {
    page: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
BLOCKS = {
    f"{page.name}:{number}": code
    for page, text in PAGES.items()
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", text, re.S))
}


@pytest.mark.parametrize("name", BLOCKS)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(BLOCKS[name], name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[target].lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_are_up_to_date(page):
    rebuilt = runpy.run_path(str(ROOT / "benchmarks" / "tables"))["rebuilt"]
    assert rebuilt(PAGES[page]) == PAGES[page], "run benchmarks/tables"


def test_the_reference_has_every_name_and_option():
    named = set(re.findall(r"`(penex\.\w+|--[\w-]+)", PAGES[ROOT / "docs" / "reference.md"]))
    options = {field.name.replace("_", "-") for field in fields(Comparing) + fields(Reproducing)}
    assert {f"penex.{name}" for name in penex.__all__} | {f"--{name}" for name in options} <= named
