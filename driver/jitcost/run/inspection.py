"""Before a study, each arm is verified from its machine code. It takes no samples."""

from collections.abc import Sequence

from jitasm import CaptureError
from jitcost.arms import canary, verify
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session, at_once
from jitcost.core.events import Listener, Working
from jitcost.run.attempt import Attempt

_AT_ONCE = 3


def _inspect(session: Session) -> None:
    arm = session.arm
    session.open(canary.CONTENT, "the canary")
    try:
        seen = canary.read(session.instance, session.page, arm.engine.mitigations.values())
    except CaptureError as error:
        session.observed["canary"] = f"unavailable: {error}"
        return
    session.observed["canary"] = seen
    known = {key: value for key, value in arm.wanted.items() if seen.get(key) is not None}
    verify.check(arm.name, arm.engine, known, seen, "in the code")


def inspect(attempt: Attempt, arms: Sequence[Arm], tell: Listener) -> None:
    """An engine that cannot report its options is left out: it meets the canary in every launch."""
    chosen = [
        arm.capturing()
        for arm in arms
        if arm.engine.reports_options and any(entry.sequence for entry in arm.engine.mitigations.values())
    ]
    for start in range(0, len(chosen), _AT_ONCE):
        tell(Working("canary", "the machine code of each arm", start / len(chosen)))
        with attempt.launched(chosen[start : start + _AT_ONCE]) as sessions:
            at_once(sessions, _inspect)
