import ast
import json
import lzma
import shutil
from contextlib import suppress
from pathlib import Path

import griffe
import pytest

from helpers import interface
from helpers.cli import BRIEFLY
from jitcost.core.paths import ROOT

RECORDS = sorted(Path(__file__).with_name("released").iterdir())
PROMISED = [json.loads((record / "commands.json").read_text()) for record in RECORDS]
#: Two releases had these at different lengths, so only the later length can be kept.
OUTGROWN = {("jitasm.sites.Site", 11), ("jitasm.naming.listing.Listing", 2)}


def harmless(change):
    """A constant may change its value, as FORMAT does, and an alias of dict may become a TypedDict."""
    typed = change.kind.name == "OBJECT_CHANGED_KIND" and "TypedDict" in map(str, getattr(change.obj, "bases", ()))
    return typed or change.kind.name == "ATTRIBUTE_CHANGED_VALUE"


def tuple_lengths(module):
    """Yields the path and the length of each NamedTuple, and of each tuple that a function is said to return."""
    for each in module.members.values():
        if each.is_alias or each.name.startswith("_"):
            continue
        if each.is_module or each.is_class:
            yield from tuple_lengths(each)
        if length := length_of(each):
            yield each.path, length


def length_of(found):
    if found.is_class and "NamedTuple" in map(str, found.bases):
        return sum(each.is_attribute and "property" not in each.labels for each in found.members.values())
    if found.is_function and str(found.returns).startswith("tuple[") and "..." not in str(found.returns):
        returned = ast.parse(str(found.returns).removesuffix(" | None"), mode="eval").body
        return len(getattr(getattr(returned, "slice", None), "elts", ())) or None
    return None


def breaks(record, root, name):
    released = griffe.Module.from_json(lzma.decompress((record / f"{name}.json.xz").read_bytes()).decode())
    griffe.ModulesCollection().set_member(name, released)
    current = interface.library(root, name)
    changes = griffe.find_breaking_changes(released, current)
    found = [f"{each.obj.path}: {each.kind.value}" for each in changes if not harmless(each)]
    for path, length in tuple_lengths(released):
        with suppress(KeyError):  # What is gone is named above.
            now = length_of(current.modules_collection[path])
            if now not in (None, length) and (path, length) not in OUTGROWN:
                found.append(f"{path}: a tuple of {length} became one of {now}")
    return found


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


def test_the_check_sees_a_tuple_that_grows(tmp_path):
    file = shutil.copytree(ROOT / "jit-asm", tmp_path / "jit-asm") / "jitasm/sites.py"
    file.write_text(file.read_text().replace("Instruction]] = list\n", "Instruction]] = list\n    more: int = 0\n"))
    assert breaks(RECORDS[0], tmp_path, "jitasm") == ["jitasm.sites.Site: a tuple of 12 became one of 13"]


@pytest.fixture
def printed(cli):
    cli.env["COLUMNS"], cli.prelude = "400", BRIEFLY
    return lambda *words: cli.run(*words).stdout


@pytest.mark.parametrize("command", interface.COMMANDS)
def test_every_released_flag_is_there(command, printed):
    released = {flag for each in PROMISED for flag in each["flags"].get(command, ())}
    assert released - set(interface.flags(printed, command)) == set()
    assert "<bool>" not in printed(*command.split(), "--help")


@pytest.mark.parametrize("document", interface.DOCUMENTS)
def test_every_released_json_key_is_there(document, printed, tmp_path):
    released = {key for each in PROMISED for key in each["keys"].get(document, ())}
    assert released - set(interface.keys(printed, document, tmp_path)) == set()
