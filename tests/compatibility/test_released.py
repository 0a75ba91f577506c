"""The flags, JSON keys and Python names that the docs promise."""

import json
from pathlib import Path
from pkgutil import resolve_name

import pytest

from helpers import interface
from helpers.cli import BRIEFLY

PROMISED = json.loads(Path(__file__).with_name("promised.json").read_text())
PYTHON_NAMES = [
    "jitstats:load",
    "jitstats:ResultsError",
    "jitasm.reading:read_sites",
    "jitasm.traces:read_trace",
    "jitasm.traces:Trace",
    "jitasm.patching:parse_selection",
    "jitasm.patching:Guard",
]


@pytest.mark.parametrize("name", PYTHON_NAMES)
def test_every_documented_python_name_is_there(name):
    assert callable(resolve_name(name))


@pytest.fixture
def printed(cli):
    cli.env["COLUMNS"], cli.prelude = "400", BRIEFLY
    return lambda *words: cli.run(*words).stdout


@pytest.mark.parametrize("command", interface.COMMANDS)
def test_every_released_flag_is_there(command, printed):
    released = set(PROMISED["flags"][command])
    assert released - set(interface.flags(printed, command)) == set()
    assert "<bool>" not in printed(*command.split(), "--help")


@pytest.mark.parametrize("document", interface.DOCUMENTS)
def test_every_released_json_key_is_there(document, printed, tmp_path):
    released = set(PROMISED["keys"][document])
    assert released - set(interface.keys(printed, document, tmp_path)) == set()
