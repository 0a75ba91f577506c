"""The manual's figures are those of the stored results, and its links lead somewhere."""

import re

import pytest

from figures import pages, studies, writing
from jitcost.core.paths import ROOT

PAGES = [page for page in [*pages.pages(), ROOT / "data/README.md"] if page.suffix == ".md"]


@pytest.mark.slow
def test_no_figure_is_stale():
    assert not [str(file.relative_to(ROOT)) for file in pages.stale()], "Run: npm run figures"


def test_a_figure_that_was_changed_by_hand_is_stale(tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text(
        "Before.\n<!-- figure: headline -->\n| all-jit | 99.9 |\n<!-- end -->\nAfter.\n"
    )
    monkeypatch.setattr(pages, "pages", lambda: [page])
    monkeypatch.setattr(pages, "PLOTS", {})
    written = pages.stale()[page]
    assert "99.9" not in written and "Octane 2" in written
    assert written.startswith("Before.\n") and written.endswith("After.\n")


def test_each_figure_stands_once():
    marks = [
        name
        for page in pages.pages()
        for name in re.findall(r"(?:<!--|#) figure: ([\w-]+)", page.read_text())
    ]
    assert sorted(marks) == sorted(writing.TEXTS)


def test_each_study_is_stored_and_all_are_small():
    archives = list(studies.STORED.iterdir())
    assert sorted(each.name for each in archives) == sorted(
        f"{name}.tar.xz" for name in studies.COMMANDS
    )
    assert sum(each.stat().st_size for each in archives) < 8 * 2**20


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
