"""Puts each figure between its marks in the pages, and each plot into its file."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Importing a module registers its figures.
from figures import (  # noqa: F401
    architectures,
    costs,
    guards,
    ladder,
    machine_code,
    microbenchmarks,
    sessions,
    simulation,
    studies,
    validation,
)
from figures.writing import PLOTS, TEXTS
from jitcost.core.errors import JitcostError, exit_on_error
from jitcost.core.paths import ROOT

#: A figure lies between `<!-- figure: NAME -->` and `<!-- end -->`. In TOML, `#` begins each mark.
_MARKED = re.compile(r"^((?:<!--|#) figure: ([\w-]+).*?\n).*?^((?:<!--|#) end\b)", re.M | re.S)


def pages() -> list[Path]:
    return [
        ROOT / "README.md",
        ROOT / "prefs" / "champsim.toml",
        *sorted((ROOT / "docs").rglob("*.md")),
    ]


def _filled(marked: re.Match[str]) -> str:
    opening, name, closing = marked.groups()
    if name not in TEXTS:
        raise JitcostError(f"there is no figure {name}. Choose from: {', '.join(TEXTS)}.")
    gap = "" if opening.startswith("#") else "\n"
    return f"{opening}{gap}{TEXTS[name]()}\n{gap}{closing}"


def _wanted() -> Iterator[tuple[Path, str]]:
    """Yields each page and plot with what it should hold."""
    for page in pages():
        yield page, _MARKED.sub(_filled, page.read_text("utf-8"))
    for name, draw in PLOTS.items():
        drawn = draw()
        assert drawn, name
        yield ROOT / "docs" / "evidence" / f"{name}.svg", drawn.svg


def _essence(file: Path, content: str) -> str:
    """Leaves out what differs between CPUs: a plot's last digits, and the ids hashed from them."""
    if file.suffix != ".svg":
        return content
    without_ids = re.sub(r"\b[pm][0-9a-f]{10}\b", "", content)
    return re.sub(r"\d+\.\d{3,}", lambda number: f"{float(number[0]):.1f}", without_ids)


def _holds(file: Path, content: str) -> bool:
    if not file.exists():
        return False
    return _essence(file, file.read_text("utf-8")) == _essence(file, content)


def stale() -> dict[Path, str]:
    """Returns each file that is out of date, with what it should hold."""
    return {file: content for file, content in _wanted() if not _holds(file, content)}


def main() -> None:
    parser = argparse.ArgumentParser(
        "npm run figures --", description="Write the manual's tables and plots."
    )
    parser.add_argument(
        "--measure", nargs="+", default=[], metavar="NAME", help="only run these of studies.toml"
    )
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and exit 1 if anything is stale"
    )
    asked = parser.parse_args()
    with exit_on_error():
        if asked.measure:
            for name in asked.measure:
                studies.measure(name)
            return
        stale_files = stale()
    for file, content in stale_files.items():
        if asked.check:
            print(f"Stale: {file.relative_to(ROOT)}")
        else:
            file.write_text(content, "utf-8")
            print(f"Written: {file.relative_to(ROOT)}")
    if asked.check and stale_files:
        sys.exit(1)
