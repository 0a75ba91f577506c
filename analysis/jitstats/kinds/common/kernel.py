"""The kernel's steps that `micro` finds by difference, and what a branch's training survives."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from jitstats.kinds.common.document import Difference, Survival
from jitstats.stats import estimator
from jitstats.stats.estimator import Bounds, Interval

#: What comes between the training and the call: in the control, and in the test of the barrier.
_CONTROL = "nothing"
_SWITCH = "process switch"
#: The controls separate if the untrained call surely takes this share longer.
_SEPARATE = 0.08
#: Training survives if surely more than this share of that gap is left.
_SURVIVES = 0.4
#: It is gone if surely less than this share is left.
_GONE = 0.3


class _About(NamedTuple):
    title: str
    difference: str
    also_holds: str
    #: Core cycles on bare metal, from Behrens, Belay and Kaashoek, EuroSys 2022.
    published: str | None


STEPS = {
    "page-tables": _About(
        "a switch of page tables",
        "a process switch minus a thread switch",
        "the resulting TLB and cache misses",
        "191 to 206 for the write of CR3 alone, on Broadwell and Skylake",
    ),
    "barrier": _About(
        "a predictor barrier (IBPB)",
        "a process switch with IBPB minus one without",
        "the mispredictions after it, STIBP where there are sibling threads, "
        "and any exit to a hypervisor",
        "340 to 7,400 for the barrier alone; 800 on Zen 3, 840 on an Ice Lake server",
    ),
    "control-register": _About(
        "a write of the speculation-control register",
        "a task switch that changes SSBD minus one that does not",
        "any exit to a hypervisor",
        None,
    ),
}


class _Finite(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class KernelStep(_Finite):
    """The TSC cycles of a switch without one step, and those that it adds, for each process."""

    name: str
    added: list[float] = []
    without: list[float] = []
    unavailable: str | None = None


class Training(_Finite):
    """Each process's median time of a call trained to its own target, and trained to another."""

    arm: str
    across: str
    trained: list[float] = []
    untrained: list[float] = []


class Measured(_Finite):
    """What a manifest holds under `kernel`."""

    steps: list[KernelStep] = []
    predictor: list[Training] = []
    predictor_unavailable: str | None = None


def _mean(values: list[float]) -> Bounds | None:
    return estimator.mean(values).interval().as_json() if values else None


def differences(measured: Measured) -> list[Difference]:
    """Returns each step that this release knows, with its mean over the processes."""
    described = []
    for step in measured.steps:
        if step.name not in STEPS:
            continue
        about = STEPS[step.name]
        difference = Difference(
            name=about.title,
            difference=about.difference,
            also_holds=about.also_holds,
            tsc_cycles=_mean(step.added),
            without_tsc_cycles=_mean(step.without),
            published_cycles=about.published,
            unavailable=step.unavailable,
        )
        described.append(difference)
    return described


def _gap(training: Training) -> Interval:
    return estimator.mean(np.subtract(training.untrained, training.trained)).interval()


def _survives(training: Training, control: Training | None) -> bool | None:
    """Tells whether enough of the control's gap is left.

    It returns None unless the two calls separate when nothing comes between training and call.
    """
    if not control:
        return None
    whole = _gap(control)
    if whole.low is None or whole.low < _SEPARATE * np.mean(control.trained):
        return None
    if training is control:
        return True
    left = _gap(training)
    if left.low is not None and left.low > _SURVIVES * whole.estimate:
        return True
    if left.high is not None and left.high < _GONE * whole.estimate:
        return False
    return None


def survivals(measured: Measured) -> list[Survival]:
    """Returns whether the training survives each event in each arm."""
    controls = {test.arm: test for test in measured.predictor if test.across == _CONTROL}
    return [
        Survival(
            arm=test.arm,
            across=test.across,
            survives=_survives(test, controls.get(test.arm)),
            trained_cycles=_mean(test.trained),
            untrained_cycles=_mean(test.untrained),
        )
        for test in measured.predictor
    ]


def barrier_acts(measured: Measured) -> tuple[bool | None, str]:
    """Tells whether a process switch wipes the training under stibp and not under none, and why."""
    if measured.predictor_unavailable:
        return None, measured.predictor_unavailable
    switches = [test for test in survivals(measured) if test["across"] == _SWITCH]
    survives = {test["arm"]: test["survives"] for test in switches}
    switch = "a switch to another process"
    if survives.get("stibp"):
        return False, f"A branch's training survives {switch} all the same."
    if survives.get("none") is False:
        return None, f"A branch's training does not survive {switch} even without it."
    if survives.get("none") and survives.get("stibp") is False:
        return True, f"A branch's training survives {switch} without it, and not with it."
    return None, "A trained branch and an untrained one could not be told apart by their times."
