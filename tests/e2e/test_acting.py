"""A mitigation at work. Removing a bounds check's branch stands in for mispredicting it."""

from contextlib import closing

import pytest

from jitasm.classify import sites
from jitasm.decode import ops, tiers
from jitasm.decode.jitdump import X86_64
from jitcost.arms.resolving import Resolver
from jitcost.arms.session import Session
from jitcost.harness.page import Content
from jitcost.study.model import ArmSpec, Study

SCRIPT = """
const view = Int32Array.from({ length: 16 }, (_, i) => 100 + i).subarray(0, 8);
const element = (array, i) => array[i] ^ 0x1c057101;
jitcost.operations.read = function ({ at, times }) {
  with ({}) {}
  let last;
  for (let i = 0; i < times; i++) last = element(view, at);
  return last ^ 0x1c057101;
};
"""


@pytest.mark.parametrize(("mitigations", "value"), [([], 112), (["index"], 100)])
def test_past_its_bounds_check_a_masked_index_reads_element_zero(
    tmp_path, shared_surveyor, mitigations, value
):
    (tmp_path / "read.js").write_text(SCRIPT)
    study = Study(browser="spidermonkey", flags=["--ion-offthread-compile=off"])
    arm = Resolver(study, shared_surveyor).arm(ArmSpec(name="arm", mitigations=mitigations))
    session = Session(arm)
    with closing(session.instance):
        session.start()
        session.open(Content([tmp_path / "read.js"]), "")
        assert session.page.call("read", at=3, times=50_000) == 103
        recorder = session.instance.recorder(session.page)
        recorder.snapshot(0)
        optimised = [blob for blob in recorder.collect() if tiers.tier_of(blob.name) == "Ion"]
        (blob,) = (blob for blob in optimised if bytes.fromhex("0171051c") in blob.code)
        code = sites.decode(blob, X86_64)
        with open(f"/proc/{session.page.pid}/mem", "r+b", buffering=0) as memory:
            for position in range(code.length):
                op = code.op(position)
                is_bounds_check = op.condition in (ops.ABOVE_OR_EQUAL, ops.BELOW_OR_EQUAL)
                if op.kind == ops.BRANCH and is_bounds_check:
                    memory.seek(blob.address + code.offset(position))
                    memory.write(b"\x90" * op.size)
        assert session.page.call("read", at=12, times=1) == value
