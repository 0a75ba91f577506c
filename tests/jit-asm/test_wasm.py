"""Wasm: what is a mitigation there, and that the real engines' code is found."""

import io
import json
import subprocess
from contextlib import closing
from functools import cache

import pytest

from helpers.assembler import OBJECT, assemble, dump, removals_in
from helpers.cli import wait_for
from jitasm.capture import statistics
from jitasm.capture.analysis import Capture
from jitasm.classify import sites
from jitasm.decode.jitdump import ARM64, X86_64, Blob
from jitasm.decode.record_names import function_of
from jitasm.decode.tiers import tier_of
from jitcost.arms.survey import Surveyor
from jitcost.engines.base import Settings
from jitcost.harness.page import Content
from jitstats.kinds.capture import sentences

#: `chase` reads memory, and has the marker. `pick` has selects of its own. A filler has constants,
#: which the engine puts between two functions.
MODULE = """(module (memory 1)
  (func (export "chase") (param $n i32) (result i32) (local $p i32)
    (loop $l
      (local.set $p
        (i32.and (i32.xor (i32.load (local.get $p)) (i32.const 0x1badc0de)) (i32.const 0x7ff8)))
      (br_if $l (local.tee $n (i32.sub (local.get $n) (i32.const 1))))) (local.get $p))
  (func (export "pick") (param i32 i32) (result i32)
    (select (local.get 0) (i32.const 0) (i32.lt_u (local.get 0) (local.get 1))))
  FILLER)"""
FILLERS = 40
MARKER = (0x1BADC0DE).to_bytes(4, "little")


@cache
def workload():
    """The shell is the assembler."""
    sums = "".join(f"f64.const {number}.5 f64.add " for number in range(100))
    text = MODULE.replace("FILLER", f"(func (param f64) (result f64) local.get 0 {sums})" * FILLERS)
    asking = f"print(Array.from(wasmTextToBinary({json.dumps(text)})))"
    binary = subprocess.run(
        ["js102"], input=asking, capture_output=True, text=True, check=True
    ).stdout
    module = f"new WebAssembly.Module(new Uint8Array([{binary}]))"
    exports = f"new WebAssembly.Instance({module}).exports"
    return f"const {{ chase }} = {exports}; const run = () => chase(100000);"


def wasm_sites(text, architecture=X86_64):
    blob = Blob("Wasm: wasm-function[3]", 0x1000, assemble(text, architecture))
    return [
        (site.kind, site.idiom) for site in sites.find_sites(blob, sites.decode(blob, architecture))
    ]


@pytest.mark.parametrize(
    ("architecture", "text", "found"),
    [
        (
            X86_64,
            "cmp eax,[r14+8]; jae out; cmovae eax,[r14+8]",
            [("index", "index, clamped to the limit")],
        ),
        (
            X86_64,
            "cmp rax,rcx; jb out; cmovb rax,rcx; ud2",
            [("index", "index, on the way to a trap")],
        ),
        (
            ARM64,
            "cmp x2,x1; b.lo out; csel x2,xzr,x2,lo; .word 0xd4a00000",
            [("index", "index, on the way to a trap")],
        ),
        (ARM64, "cmp w0,w1; csel w2,w0,wzr,lo; ldr x2,[x3,x2]", [("other", "other")]),
        (X86_64, "cmp eax,256; jae out; and eax,255", []),
    ],
)
def test_a_programs_own_select_or_mask_is_no_mitigation(architecture, text, found):
    assert wasm_sites(text, architecture) == found


def test_a_clamp_from_memory_goes_and_the_programs_own_zero_stays():
    text = "xor eax,eax; cmp rax,[r14+8]; jae out; cmovae rax,[r14+8]; mov eax,[r15+rax]"
    (removal,) = removals_in(text, "Wasm: wasm-function[0]")
    assert [edit.old for edit in removal.sequence] == [assemble("cmovae rax,[r14+8]")[:-1]]


@pytest.mark.parametrize("record", ["Wasm: wasm-function[3]", "JS:wasm-function[3]-3-liftoff"])
def test_both_engines_wasm_has_a_name(record):
    assert function_of(record).name == "wasm-function[3]"


def test_the_verdict_sets_wasm_apart_and_says_what_was_not_read():
    blobs = [
        Blob("Ion: glue", 0x1000, assemble(OBJECT)),
        Blob("Wasm: wasm-function[0]", 0x2000, assemble("nop")),
    ]
    (read := Capture("arm")).add(io.BytesIO(dump(blobs)))
    capture = statistics.describe(read)
    document = {"captures": [capture]}
    assert (capture["mitigations"], capture["wasm"]["mitigations"]) == (["object"], [])
    assert "1 guard, none of them in its wasm" in sentences.answer(document)
    for size, warned in ((2700, False), (50_000, True)):
        capture["accounting"] = {
            "snapshots": 1,
            "freed_bytes": 0,
            "freed_unseen_bytes": 0,
            "unattributed_bytes": size,
        }
        assert any("not read" in line for line in sentences.remarks(document)) == warned
        assert ("the code that could be read contains 1" in sentences.answer(document)) == warned


@pytest.mark.parametrize("browser", ["firefox@157", "spidermonkey"])
@pytest.mark.engine
def test_every_function_of_a_module_is_found_under_its_index(tmp_path, browser):
    """Firefox compiles the hot one again, into a block of its own."""
    (script := tmp_path / "module.js").write_text(
        f"{workload()} for (let i = 0; i < 200; i++) run();"
    )
    with (
        Surveyor(install=True) as surveyor,
        closing(surveyor.engine(browser).launch(Settings())) as launch,
    ):
        launch.start()
        page = launch.open(Content([script]))
        page.load([script])
        recorder = launch.recorder(page)

        def copies():
            recorder.snapshot(0)
            found = [blob.name for blob in recorder.collect() if MARKER in blob.code]
            return found if len(found) > ("firefox" in browser) else None

        assert set(wait_for(copies, 30)) == {"Wasm: wasm-function[0]"}
    names = {blob.name for blob in recorder.collect() if tier_of(blob.name) == "Wasm"}
    assert names == {f"Wasm: wasm-function[{index}]" for index in range(2 + FILLERS)}
    assert recorder.accounting()["unattributed_bytes"] < 4096


def test_explain_names_and_patches_a_wasm_function(cli):
    cli.write("module.js", workload())
    engine = [
        "--browser",
        "spidermonkey",
        "--flag=--disable-wasm-huge-memory",
        "--workload",
        "module.js",
    ]
    # The guard lies on the way to a trap. Counts would show that it never runs, and it would not
    # be tried.
    explanation = cli.json("explain", *engine, "--what-if", "index", "--no-counts", "--rounds", 1)
    (subtest,) = explanation["subtests"]
    busiest = max(subtest["functions"], key=lambda function: function["time_pct"])
    assert (busiest["name"], list(busiest["classes"])) == ("wasm-function[0]", ["index"])
    assert subtest["what_if"][0]["sites"] >= busiest["classes"]["index"]
    assert subtest["unread_pct"] < 10
    assert subtest["what_if"][0]["time_won_pct"] is not None
