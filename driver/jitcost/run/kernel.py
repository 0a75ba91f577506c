"""What `micro` measures besides its benchmarks: the kernel's steps, and the branch predictor.

A step's cost is the difference between runs with and without it. The predictor test shows which
events an indirect branch's training survives.
"""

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
_ONLY_X86 = "This measurement reads the time-stamp counter (TSC), so it works only on x86-64."


def why_no_barrier(surveyor: Surveyor, root: Path = Path("/")) -> str | None:
    """Says why a task cannot choose a predictor barrier at its switches, if it cannot."""
    stibp = surveyor.controls["stibp"]
    if not stibp.controllable:
        return stibp.reason
    said = host.vulnerabilities(root).get("spectre_v2", "")
    if "IBPB: conditional" not in said:
        return (
            "This kernel does not let a task ask for a branch predictor barrier (IBPB) at context "
            f'switches. It reports "{said}".'
        )
    return None


def _why_unavailable(step: str, surveyor: Surveyor, baseline: Arm) -> str | None:
    if platform.machine() != "x86_64":
        return _ONLY_X86
    if baseline.wanted.get("stibp") or baseline.mitigations:
        return "This measurement needs a baseline arm without any mitigations."
    if step == "barrier":
        return why_no_barrier(surveyor)
    if step == "control-register" and not surveyor.controls["ssbd"].controllable:
        return surveyor.controls["ssbd"].reason
    return None


def _printed(micro: Micro, session: Session, *arguments: str) -> Iterator[list[str]]:
    """Runs the program in fresh processes of a verified launch, and gives each line's words."""
    with session.naming_failures():
        session.open(Content(), " ".join(arguments))
        for _ in range(_PROCESSES):
            output = micro.execute(session.page, [micro.binary, *arguments], capture=True)["stdout"]
            for line in output.splitlines():
                yield line.split(maxsplit=2)


def _time_steps(attempt: Attempt, micro: Micro, baseline: Arm, steps: Sequence[KernelStep]) -> None:
    with attempt.launched([baseline]) as (session,):
        for step in steps:
            lines = list(_printed(micro, session, "--step", step.name))
            step.added = [float(words[0]) for words in lines]
            step.without = [float(words[1]) for words in lines]


def _time_predictor(
    attempt: Attempt, micro: Micro, arm: Arm, by_arm: dict[str, list[Training]]
) -> None:
    """Puts the arm's trainings into `by_arm`, once its launch has ended in order."""
    by_event: dict[str, Training] = {}
    with attempt.launched([arm]) as (session,):
        for trained, untrained, event in _printed(micro, session, "--predictor"):
            training = by_event.setdefault(event, Training(arm=arm.name, across=event))
            training.trained.append(float(trained))
            training.untrained.append(float(untrained))
    by_arm[arm.name] = list(by_event.values())


def measure(
    micro: Micro,
    arms: Sequence[Arm],
    surveyor: Surveyor,
    tell: Listener,
    *,
    steps: bool,
    predictor: bool,
) -> tuple[Measured, list[Launch]]:
    """Returns what was asked for, and the launches that measured it. The baseline comes first."""
    launches: list[Launch] = []
    attempts = launching.attempts("canary", 0)
    retry = partial(launching.retry, attempts=attempts, keep=launches.extend, tell=tell)
    measured = Measured()
    if steps:
        measured.steps = [
            KernelStep(name=name, unavailable=_why_unavailable(name, surveyor, arms[0]))
            for name in kernel.STEPS
        ]
        if possible := [step for step in measured.steps if not step.unavailable]:
            retry(partial(_time_steps, micro=micro, baseline=arms[0], steps=possible))
    if predictor and platform.machine() != "x86_64":
        measured.predictor_unavailable = _ONLY_X86
    elif predictor:
        by_arm: dict[str, list[Training]] = {}
        for arm in arms:
            retry(partial(_time_predictor, micro=micro, arm=arm, by_arm=by_arm))
        measured.predictor = [training for of_arm in by_arm.values() for training in of_arm]
    return measured, launches
