"""The real ARM64 engines, under QEMU."""

import os
from contextlib import closing
from types import SimpleNamespace

import pytest

from helpers.assembler import through_llvm_mca
from jitasm.classify import sites
from jitasm.decode.jitdump import ARM64
from jitasm.decode.tiers import SHARED, tier_of
from jitasm.live import machine
from jitasm.naming.listing import listing
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.engines.base import ArmRequest, Settings
from jitcost.harness.page import Content
from jitcost.setup import foreign

#: An element, a property, a character of a rope, a string from a table of 256, a boxed double,
#: and a call into C++.
EVERYTHING = """
const numbers = new Int32Array(8), things = [{ field: 1 }, { field: 2 }];
function each(i, rope) {
  const letter = String.fromCharCode(rope.charCodeAt(i & 7));
  things[i & 1].half = i / 2 + 0.25;
  return numbers[i & 7] + things[i & 1].field + letter.length + Date.UTC(2000 + (i & 1), 1);
}
function run() {
  let sum = 0;
  for (let i = 0; i < 3000; i++)
    sum += each(i, "the first half of a rope, " + (i & 1 ? "and one end" : "and another"));
  return sum;
}
"""


def classes_with(engine, mitigations, script):
    """Returns the classes and the idioms in the code of a page that ran the script."""
    own = Settings(flags=["--ion-offthread-compile=off"])
    asked = ArmRequest("arm", frozenset(mitigations), False, own, Settings())
    with closing(engine.launch(engine.configure(asked).settings)) as launch:
        page = launch.open(Content())
        page.load([script])
        recorder = launch.recorder(page)
        recorder.snapshot(0)
        blobs = [blob for blob in recorder.collect() if tier_of(blob.name) not in SHARED]
    idioms = {
        site.idiom for blob in blobs for site in sites.find_sites(blob, sites.decode(blob, ARM64))
    }
    return {kind for blob in blobs for kind in listing(blob, ARM64, text=False).classes}, idioms


@pytest.mark.engine
def test_each_of_the_shells_mitigations_alone_shows_as_its_own_class(tmp_path):
    (script := tmp_path / "everything.js").write_text(f"{EVERYTHING} run(); run();")
    with Surveyor(install=True, may_emulate=True) as surveyor:
        engine = surveyor.engine("spidermonkey-arm64")
        found = {name: classes_with(engine, [name], script) for name in engine.mitigations}
        assert classes_with(engine, [], script) == (set(), {"other"})
    classes = {name: each[0] for name, each in found.items()}
    assert classes == {
        "index": {"index"},
        "object": {"object"},
        "string": {"string"},
        "jit-to-cxx": {"csdb"},
    }
    assert "index, masked with and" in found["index"][1]
    assert "string, rope" in found["string"][1]


def test_node_has_poison_and_nothing_else(cli):
    cli.write("everything.js", EVERYTHING)
    mitigated = cli.json(
        "asm", "--browser", "node-arm64", "--arms", "all-jit", "--workload", "everything.js"
    )
    # The builtins were compiled without it.
    assert (mitigated["mitigations"], mitigated["shared"]["classes"]["poison"]) == (["poison"], 0)
    assert mitigated["architecture"] == mitigated["observed"]["emulated"] == ARM64
    assert mitigated["lfence"] == 0
    assert mitigated["workload"]["csdb"] == mitigated["workload"]["classes"]["poison"]
    through_llvm_mca(mitigated["hottest"]["poison"][0]["listing"], ARM64)


@pytest.mark.parametrize(
    "command",
    [["matrix"], ["explain"], ["asm", "--step"], ["asm", "--trace", "t.xz"]],
    ids=" ".join,
)
def test_an_emulated_engine_is_never_timed_stepped_or_traced(cli, command):
    assert "under an emulator" in cli.refuses(*command, "--browser", "spidermonkey-arm64")


def test_the_instructions_of_node_are_not_counted(cli):
    refusal = cli.refuses("asm", "--exact", "--browser", "node-arm64")
    assert "Use --browser spidermonkey-arm64" in refusal


@pytest.mark.engine
def test_a_launcher_of_ones_own_is_seen_through():
    root = foreign.debian_root("bookworm", "libmozjs-102-dev")
    with Surveyor(install=True) as surveyor, pytest.raises(BadInput, match="under an emulator"):
        surveyor.engine("spidermonkey", str(foreign.launcher(root / "usr/bin/js102", root)))


def test_the_program_is_found_under_an_emulator_that_maps_its_libraries_first(
    tmp_path, monkeypatch
):
    files = [tmp_path / "libtinfo.so.6.4", tmp_path / "js102"]
    for file in files:
        file.write_bytes(b"\x7fELF".ljust(18, b"\0") + (183).to_bytes(2, "little"))
    monkeypatch.setattr(
        machine, "mappings", lambda pid: [SimpleNamespace(file=str(file)) for file in files]
    )
    assert machine.machine_of(os.getpid()) == (ARM64, str(tmp_path / "js102"), True)
