"""What `micro` finds out beside its times: the kernel's steps by difference, and what a branch's training survives."""

import platform
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.arms.survey import Surveyor
from jitcost.core.events import Listener
from jitcost.harness.page import Content
from jitcost.run import launching
from jitcost.run.launching import Attempt
from jitcost.workloads.micro import Micro
from jitstats.kinds.common import kernel
from jitstats.kinds.common.kernel import KernelStep, Measured, Training
from jitstats.store.format import Launch
from specctl import host

#: Each figure is the mean over this many processes.
_PROCESSES = 12
_ONLY_X86 = "It is timed by the TSC, and so only on x86-64."


def why_no_barrier(surveyor: Surveyor, root: Path = Path("/")) -> str | None:
    said = host.vulnerabilities(root).get("spectre_v2", "")
    if not surveyor.controls["stibp"].controllable:
        return surveyor.controls["stibp"].reason
    if "IBPB: conditional" not in said:
        return (
            f'This kernel does not let a task choose a barrier at its switches: it says "{said}".'
        )
    return None


def _why_not(step: str, surveyor: Surveyor, baseline: Arm) -> str | None:
    if platform.machine() != "x86_64":
        return _ONLY_X86
    if baseline.wanted.get("stibp") or baseline.mitigations:
        return "It needs a baseline without mitigations, to which it adds one."
    if step == "barrier":
        return why_no_barrier(surveyor)
    if step == "control-register":
        return None if surveyor.controls["ssbd"].controllable else surveyor.controls["ssbd"].reason
    return None


def _printed(micro: Micro, session: Session, *arguments: str) -> Iterator[list[str]]:
    """Runs the program in fresh processes of a verified launch, and gives the words of each line."""
    with session.naming_failures():
        session.open(Content(), " ".join(arguments))
        for _ in range(_PROCESSES):
            output = micro.execute(session.page, [micro.binary, *arguments], capture=True)["stdout"]
            yield from (line.split(maxsplit=2) for line in output.splitlines())


def _time_steps(attempt: Attempt, micro: Micro, baseline: Arm, steps: Sequence[KernelStep]) -> None:
    with attempt.launched([baseline]) as (session,):
        for step in steps:
            lines = list(_printed(micro, session, "--step", step.name))
            step.added, step.without = ([float(line[at]) for line in lines] for at in (0, 1))


def _time_predictor(
    attempt: Attempt, micro: Micro, arm: Arm, found: dict[str, list[Training]]
) -> None:
    by_event: dict[str, Training] = {}
    with attempt.launched([arm]) as (session,):
        for trained, untrained, event in _printed(micro, session, "--predictor"):
            own = by_event.setdefault(event, Training(arm=arm.name, across=event))
            own.trained.append(float(trained))
            own.untrained.append(float(untrained))
    found[arm.name] = list(by_event.values())


def measure(
    micro: Micro,
    arms: Sequence[Arm],
    surveyor: Surveyor,
    tell: Listener,
    *,
    steps: bool,
    predictor: bool,
) -> tuple[Measured, list[Launch]]:
    """Returns what was asked for, and the launches in which it was measured. The first arm is the baseline."""
    launches: list[Launch] = []
    attempts, measured = launching.attempts("canary", 0), Measured()
    if steps:
        measured.steps = [
            KernelStep(name=name, unavailable=_why_not(name, surveyor, arms[0]))
            for name in kernel.STEPS
        ]
        if possible := [step for step in measured.steps if not step.unavailable]:
            work = partial(_time_steps, micro=micro, baseline=arms[0], steps=possible)
            launching.retry(work, attempts, launches.extend, tell)
    if predictor and platform.machine() != "x86_64":
        measured.predictor_unavailable = _ONLY_X86
    elif predictor:
        found: dict[str, list[Training]] = {}
        for arm in arms:
            launching.retry(
                partial(_time_predictor, micro=micro, arm=arm, found=found),
                attempts,
                launches.extend,
                tell,
            )
        measured.predictor = [each for own in found.values() for each in own]
    return measured, launches
