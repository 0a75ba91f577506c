"""The flags, JSON keys and Python names that the docs promise.

The keys of `asm`, `doctor` and `guards` take a real engine, and are checked in tests/e2e.
"""

import json
import re
import tarfile
from pathlib import Path
from pkgutil import resolve_name

import pytest

import benchmarks.command
from helpers import interface
from jitcost.cli.commands import COMMANDS, FLEET_COMMANDS
from jitcost.cli.requests import CompareRequest, ReportRequest
from jitstats.compare import exports as of_comparisons
from jitstats.render import exports as of_reports

TESTS = Path(__file__).parents[1]
STUDY = TESTS / "analysis/fixtures/format-1"
PYTHON_NAMES = [
    "jitstats:load",
    "jitstats:ResultsError",
    "jitasm.reading:read_sites",
    "jitasm.traces:read_trace",
    "jitasm.traces:Trace",
    "jitasm.patching:parse_selection",
    "jitasm.patching:Guard",
]
ALL_COMMANDS = [*COMMANDS, "specctl", *(f"fleet {step}" for step in FLEET_COMMANDS)]
#: An export is quicker to write than the page.
EXPORTED = ["--format", "csv", "--out", "exported"]
DOCUMENTS = {
    "report": ["report", STUDY, *EXPORTED],
    "explanation": ["report", STUDY.with_name("explanation-2"), *EXPORTED],
    "simulate": ["report", "simulation", *EXPORTED],  # It prints the document of simulate.
    "compare": ["compare", STUDY, STUDY, "times.json", "--published"],
    "dry run": ["matrix", "--browser", "fake", "--arms", "none", "--dry-run"],
}


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")


@pytest.mark.parametrize("name", PYTHON_NAMES)
def test_every_promised_python_name_is_there(name):
    assert callable(resolve_name(name))


def test_every_promised_command_is_there():
    assert set(interface.PROMISED["flags"]) == {*ALL_COMMANDS, "bench"}


@pytest.mark.parametrize("command", ALL_COMMANDS)
def test_every_promised_flag_is_there(command, run_here):
    help_text = run_here(*command.split(), "--help").out
    assert interface.missing_flags(command, help_text) == []
    assert "<bool>" not in help_text


def test_every_promised_flag_of_the_benchmarks_is_there(capsys):
    benchmarks.command.app(["--help"], standalone_mode=False)
    help_text = capsys.readouterr().out
    assert interface.missing_flags("bench", help_text) == []
    assert "<bool>" not in help_text


@pytest.mark.parametrize("name", DOCUMENTS)
def test_every_promised_json_key_is_there(name, run_here, tmp_path):
    (tmp_path / "times.json").write_text('{"results": [{"times": [1, 2]}]}')
    with tarfile.open(TESTS / "snapshots/folders/simulation.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    done = run_here(*DOCUMENTS[name], "--json")
    assert done.code == 0, done.err
    assert interface.missing_keys(name, json.loads(done.out)) == []


@pytest.mark.parametrize(
    ("request_type", "formats"),
    [(ReportRequest, of_reports.FORMATS), (CompareRequest, of_comparisons.FORMATS)],
)
def test_the_help_of_format_lists_the_formats_that_exist(request_type, formats):
    listed = request_type.format.help.rpartition(": ")[2].replace(" (default)", "")
    assert set(re.split(", | or ", listed.removesuffix("."))) == set(formats)
