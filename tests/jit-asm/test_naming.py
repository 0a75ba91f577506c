from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.assembler import INDEX, INLINE_CHARACTERS, assemble
from jitasm import CaptureError
from jitasm.decode.jitdump import X86_64, Blob
from jitasm.decode.record_names import Function, function_of, nearest, record_name
from jitasm.live.memory import Memory
from jitasm.live.spidermonkey import Recording
from jitasm.naming.calibration import calibrate
from jitasm.naming.listing import listing
from jitasm.naming.scripts import named
from jitcost.arms import naming
from jitcost.arms.survey import Surveyor
from jitcost.engines.base import Settings
from jitcost.harness.page import Content

SCRIPT = """
var shapes = Array.from({length: 5}, (_, i) => ({["own" + i]: i, field: i}));
var Thing = {};
Thing.größe = function (object) { return object.field ^ 0x1badc0de; };
function 長さ(i) { with ({}) {} return Thing.größe(shapes[i % 5]); }
for (var i = 0; i < 1e5; i++) 長さ(i);
"""


@pytest.mark.parametrize(
    ("name", "function"),
    [
        (
            "Ion: Plan.run (http://host:80/a b.js:12:7)",
            ("Plan.run", "http://host:80/a b.js", 12, 7),
        ),
        ("Baseline: /tmp/a.js:3", ("(anonymous)", "/tmp/a.js", 3, 0)),
        ("JS:*am3 /my files/crypto.js:108:13", ("am3", "/my files/crypto.js", 108, 13)),
        ("LazyCompile:*get size a.js:4", ("get size", "a.js", 4, 0)),
        ("JS:^get /my files/a.js:4:1", ("get", "/my files/a.js", 4, 1)),
        ("JS:~ node:fs:9:2", ("(anonymous)", "node:fs", 9, 2)),
        ("Ion: unnamed", None),
        ("Builtin:LoadIC", None),
        ("RegExp: (a:1)", None),
    ],
)
def test_a_record_name_gives_its_function(name, function):
    assert function_of(name) == function


@given(
    st.text("ab ():1\n<", min_size=1),
    st.text("ab /():1", min_size=1),
    st.integers(1),
    st.integers(1),
)
def test_no_name_can_move_a_function_to_another_place(name, file, line, column):
    read_back = function_of(record_name("Ion", Function(name, file, line, column)))
    assert read_back[1:] == (file, line, column)


def test_the_nearest_names_begin_with_those_that_hold_it():
    known = ["Scheduler.prototype.schedule", "shuffle", *"abcdef"]
    assert nearest("schedule", known).startswith(
        "The closest names are 'Scheduler.prototype.schedule', 'shuffle'"
    )


def test_a_listing_marks_what_the_mitigation_added():
    found = listing(Blob("", 0x1000, assemble(f"{INDEX}; {INLINE_CHARACTERS}; lfence")), X86_64)
    marked = [(line.text.split()[0], line.mark) for line in found.lines if line.mark]
    assert marked == [("xor", "index"), ("cmovae", "index"), ("lfence", "lfence")]
    assert (len(found.lines), found.classes) == (11, {"index": 1, "lfence": 1})


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    file = tmp_path_factory.mktemp("names") / "mine (1).js"
    file.write_text(SCRIPT, encoding="utf-8")
    settings = Settings(flags=["--ion-offthread-compile=off"])
    with (
        Surveyor(install=False) as surveyor,
        closing(surveyor.engine("spidermonkey").launch(settings)) as instance,
    ):
        page = instance.open(Content())
        instance.keep_code(page)
        page.load(naming.CONTENT.scripts)
        layout = naming.find_layout(SimpleNamespace(instance=instance, page=page))
        page.load([file])
        (recording := Recording(page.pid)).snapshot(0)
        with Memory(page.pid) as memory:
            yield SimpleNamespace(
                memory=memory, layout=layout, blobs=recording.blobs, file=str(file)
            )


def test_every_tier_of_a_function_and_its_inline_caches_get_its_name(shell):
    blobs = named(shell.memory, shell.layout, shell.blobs)
    own = f"Thing.größe ({shell.file}:4:24)"
    marked = {blob.name for blob in blobs if (0x1BADC0DE).to_bytes(4, "little") in blob.code}
    assert marked == {f"Ion: {own}", f"Baseline: {own}"}
    names = {blob.name for blob in blobs}
    assert {
        f"Baseline: 長さ ({shell.file}:5:12)",
        f"Baseline: (top level) ({shell.file}:1:1)",
    } <= names
    assert "BaselineInterpreter" in names
    assert any(name.startswith("IonIC: ") and shell.file in name for name in names)


@pytest.mark.parametrize(
    "wrong", [{"line": 999}, {"name": "other"}, {"file": "other.js"}, {"marker": 0x12345678}]
)
def test_a_build_that_disagrees_with_one_landmark_gets_no_layout(shell, wrong):
    first, *rest = naming._landmarks()
    assert calibrate(shell.memory, shell.blobs, [first, *rest]) == shell.layout
    with pytest.raises(CaptureError):
        calibrate(shell.memory, shell.blobs, [first._replace(**wrong), *rest])


def test_a_chain_that_ends_at_no_code_gives_no_name(shell):
    astray = {tier: (*path[:-1], path[-1] + 8) for tier, path in shell.layout.code.items()}
    blobs = named(shell.memory, replace(shell.layout, code=astray), shell.blobs)
    assert not any(function_of(blob.name) for blob in blobs)
