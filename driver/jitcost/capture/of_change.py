"""After a study of two builds, captures the code of both and stores how it differs."""

from pathlib import Path
from tempfile import TemporaryDirectory

from jitasm import CaptureError
from jitcost.arms.arm import Arm
from jitcost.capture import difference, live
from jitcost.core.errors import JitcostError
from jitcost.core.events import Listener
from jitcost.run import against
from jitcost.run.attempt import Attempt, attempts, retry
from jitcost.run.plan import Plan
from jitstats.format import CodeChange
from jitstats.store import Store


def _shown(twins: list[Arm]) -> int:
    """How many of their mitigations show in code."""
    return sum(
        bool(entry.sequence)
        for arm in twins
        for name, entry in arm.engine.mitigations.items()
        if name in arm.mitigations
    )


def _capture(plan: Plan, store: Store, tell: Listener) -> CodeChange:
    workload, twins = plan.protocol.workload, max(against.twinned(plan.arms), key=_shown)
    if not _shown(twins):
        return CodeChange(unavailable="no arm has a mitigation that shows in machine code.")
    if "paired" not in workload.protocols:
        return CodeChange(unavailable=f"{workload.title} cannot be run step by step.")
    saved: list[live.Saved] = []
    with TemporaryDirectory(prefix="jitcost-") as scratch:

        def capture(attempt: Attempt) -> None:
            saved[:] = live.capture(attempt, twins, workload, live.Native(attempt.random), Path(scratch), tell)[0]

        retry(capture, attempts("capture", store.results.manifest.seed), store.add, tell)
        after, before = ([each.file for each in saved if each.arm == arm.name] for arm in twins)
        return difference.between(twins[0].name, before, after)


def add(plan: Plan, store: Store, tell: Listener) -> None:
    """The times are measured by now, and no failure here takes them away."""
    try:
        found = _capture(plan, store, tell)
    except (JitcostError, CaptureError, OSError) as error:
        found = CodeChange(unavailable=str(error).partition("\n")[0])
    except KeyboardInterrupt:
        store.update(stopped="interrupt")
        return
    store.update(code_change=found)
