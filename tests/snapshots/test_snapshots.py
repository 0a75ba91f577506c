"""The output of `report` for one stored folder of each kind, held to the files in expected/.

After a change that is meant, `UPDATE_SNAPSHOTS=1 npm test -- tests/snapshots` writes them again.
"""

import json
import os
import re
import tarfile
from pathlib import Path

import pytest

from helpers.in_process import command_in

HERE = Path(__file__).parent
KINDS = ["costs", "change", "capture", "explanation", "guards", "simulation"]


def with_rounded_numbers(document):
    """The last digits of a logarithm depend on the CPU's vector instructions."""
    rounded = json.loads(document, parse_float=lambda text: round(float(f"{float(text):.8g}"), 9))
    return json.dumps(rounded, indent=1, ensure_ascii=False, sort_keys=True) + "\n"


def with_figures_as_text(page):
    """Keeps each figure's labels, and leaves out the coordinates of its drawing."""

    def labels(figure):
        return f"<svg>{' | '.join(re.findall(r'>([^<]+)</text>', figure[0]))}</svg>"

    return re.sub(r"<svg.*?</svg>", labels, page, flags=re.S)


def without_trailing_spaces(text):
    return re.sub(r" +$", "", text, flags=re.M)


def outputs_of(run, folder):
    terminal = run("report", folder)
    document = run("report", folder, "--json", "--format", "md,tex")
    assert (terminal.code, document.code) == (0, 0), terminal.err + document.err
    reviews = {file.name: file.read_text() for file in folder.glob("review.md")}
    return reviews | {
        "terminal.txt": without_trailing_spaces(terminal.out),
        "document.json": with_rounded_numbers(document.out),
        "report.md": (folder / "report.md").read_text(),
        "tables.tex": (folder / "tables.tex").read_text(),
        "report.html": with_figures_as_text((folder / "report.html").read_text()),
    }


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_output_of_a_stored_folder_is_unchanged(kind, tmp_path, monkeypatch, capsys):
    with tarfile.open(HERE / "folders" / f"{kind}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    outputs = outputs_of(command_in(tmp_path, monkeypatch, capsys), Path(kind))
    expected = HERE / "expected" / kind
    if os.environ.get("UPDATE_SNAPSHOTS"):
        expected.mkdir(parents=True, exist_ok=True)
        for name, text in outputs.items():
            (expected / name).write_text(text)
    for name, text in outputs.items():
        assert text.splitlines() == (expected / name).read_text().splitlines(), name
