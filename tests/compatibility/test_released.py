import json
import lzma
import shutil
from pathlib import Path

import griffe
import pytest

from helpers import interface
from helpers.cli import BRIEFLY
from jitcost.core.paths import ROOT

RECORDS = sorted(Path(__file__).with_name("released").iterdir())
PROMISED = [json.loads((record / "commands.json").read_text()) for record in RECORDS]


def harmless(change):
    """A constant may change its value, as FORMAT does, and an alias of dict may become a TypedDict."""
    typed = change.kind.name == "OBJECT_CHANGED_KIND" and "TypedDict" in map(str, getattr(change.obj, "bases", ()))
    return typed or change.kind.name == "ATTRIBUTE_CHANGED_VALUE"


def breaks(record, root, name):
    released = griffe.Module.from_json(lzma.decompress((record / f"{name}.json.xz").read_bytes()).decode())
    griffe.ModulesCollection().set_member(name, released)
    found = griffe.find_breaking_changes(released, interface.library(root, name))
    return [f"{each.obj.path}: {each.kind.value}" for each in found if not harmless(each)]


@pytest.mark.parametrize("name", interface.LIBRARIES)
@pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.name)
def test_the_libraries_keep_every_released_name_and_argument(record, name):
    assert breaks(record, ROOT, name) == []


def test_the_check_sees_a_break(tmp_path):
    file = shutil.copytree(ROOT / "seccomp", tmp_path / "seccomp") / "specctl/procs.py"
    file.write_text(file.read_text().replace("def alive(pid", "def alive(process").replace("def threads", "def tasks"))
    found = " ".join(breaks(RECORDS[0], tmp_path, "specctl"))
    assert "procs.alive" in found
    assert "procs.threads" in found


@pytest.fixture
def printed(cli):
    cli.env["COLUMNS"], cli.prelude = "400", BRIEFLY
    return lambda *words: cli.run(*words).stdout


@pytest.mark.parametrize("command", interface.COMMANDS)
def test_every_released_flag_is_there(command, printed):
    released = {flag for each in PROMISED for flag in each["flags"].get(command, ())}
    assert released - set(interface.flags(printed, command)) == set()


@pytest.mark.parametrize("document", interface.DOCUMENTS)
def test_every_released_json_key_is_there(document, printed, tmp_path):
    released = {key for each in PROMISED for key in each["keys"].get(document, ())}
    assert released - set(interface.keys(printed, document, tmp_path)) == set()
