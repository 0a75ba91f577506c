"""Before its first cell, each arm is verified from its machine code."""

from collections.abc import Sequence

from jitasm import CaptureError
from jitcost.arms import canary, verify
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session, at_once
from jitcost.core.events import Listener, Working
from jitcost.protocols.base import Protocol
from jitcost.run.attempt import Attempt
from jitstats.format import Launch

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


def _needs_it(arm: Arm) -> bool:
    """An engine that cannot report its options is left out: it meets the canary in every launch."""
    return arm.engine.reports_options and any(entry.sequence for entry in arm.engine.mitigations.values())


def in_place(arm: Arm, protocol: Protocol) -> bool:
    """Whether a launch that measures can show its code too, which saves a launch."""
    return protocol.shares_memory and arm.capturing() is arm


def inspect_new(sessions: Sequence[Session], protocol: Protocol, earlier: Sequence[Launch]) -> None:
    """Those that can be inspected in place, and have not been."""
    chosen = [each for each in sessions if _needs_it(each.arm) and in_place(each.arm, protocol)]
    chosen = [
        each
        for each in chosen
        if not any(row.arm == each.arm.name and "canary" in row.observed and row.verified for row in earlier)
    ]
    if chosen:
        at_once(chosen, _inspect)


def inspect(attempt: Attempt, arms: Sequence[Arm], tell: Listener) -> None:
    """In launches of their own."""
    chosen = [arm.capturing() for arm in arms if _needs_it(arm)]
    for start in range(0, len(chosen), _AT_ONCE):
        tell(Working("canary", "the machine code of each arm", start / len(chosen)))
        with attempt.launched(chosen[start : start + _AT_ONCE]) as sessions:
            at_once(sessions, _inspect)
