"""Round 0 of a study: each arm is verified from its machine code. It takes no samples."""

from collections.abc import Sequence

from jitasm import CaptureError
from jitcost import canary, verify
from jitcost.attempt import Attempt, Subject, at_once
from jitcost.study.arms import Arm

_AT_ONCE = 3


def _inspect(subject: Subject) -> None:
    arm = subject.arm
    subject.open(canary.CONTENT, "the canary")
    try:
        seen = canary.read(subject.launch, subject.page, arm.engine.mitigations.values())
    except CaptureError as error:
        subject.observed["canary"] = f"unavailable: {error}"
        return
    subject.observed["canary"] = seen
    known = {key: value for key, value in arm.wanted.items() if seen.get(key) is not None}
    verify.check(arm.name, arm.engine, known, seen, "in the code")


def inspect(attempt: Attempt, arms: Sequence[Arm]) -> None:
    """An engine that cannot report its options is left out: it meets the canary in every launch."""
    chosen = [
        arm.capturing()
        for arm in arms
        if arm.engine.reports_options and any(entry.sequence for entry in arm.engine.mitigations.values())
    ]
    for start in range(0, len(chosen), _AT_ONCE):
        attempt.report(start / len(chosen), "the machine code of each arm")
        with attempt.launched(chosen[start : start + _AT_ONCE]) as subjects:
            at_once(subjects, _inspect)
