"""The kernel's steps that `micro` finds by difference, and its verdicts on what a branch's training survives."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from jitstats.kinds.common.document import Difference, Survival
from jitstats.stats import estimator
from jitstats.stats.estimator import Bounds, Interval

_CONTROL, _SWITCH = "nothing", "process switch"
#: The controls separate if the untrained call surely takes this share longer.
_SEPARATE = 0.08
#: Training survives if surely more than the first share of that gap is left. It is gone below the second.
_SURVIVES, _GONE = 0.4, 0.3


class _About(NamedTuple):
    title: str
    difference: str
    also_holds: str
    #: These are core cycles on bare metal, from Behrens, Belay and Kaashoek, EuroSys 2022.
    published: str | None


STEPS = {
    "page-tables": _About(
        "a switch of page tables",
        "a switch between processes, less one between threads",
        "the misses in the TLB and the caches that follow from it",
        "191 to 206 for the write of CR3 alone, on Broadwell and Skylake",
    ),
    "barrier": _About(
        "a predictor barrier (IBPB)",
        "a switch between processes that ask for it, less one between others",
        "the mispredictions after it, STIBP where there are sibling threads, and any exit to a hypervisor",
        "340 to 7,400 for the barrier alone; 800 on Zen 3, 840 on an Ice Lake server",
    ),
    "control-register": _About(
        "a write of the speculation-control register",
        "a switch between tasks whose SSBD differs, less one between equals",
        "any exit to a hypervisor",
        None,
    ),
}


class _Finite(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Step(_Finite):
    """It has one value for each process, in TSC cycles."""

    name: str
    added: list[float] = []
    without: list[float] = []
    unavailable: str | None = None


class Training(_Finite):
    """It has each process's median time of a call that was trained to its target, and of one trained to another."""

    arm: str
    across: str
    trained: list[float] = Field(default_factory=list)
    untrained: list[float] = Field(default_factory=list)


class Measured(_Finite):
    steps: list[Step] = []
    predictor: list[Training] = []
    predictor_unavailable: str | None = None


def _mean(values: list[float]) -> Bounds | None:
    return estimator.mean(values).interval().as_json() if values else None


def differences(measured: Measured) -> list[Difference]:
    return [
        {
            "name": about.title,
            "difference": about.difference,
            "also_holds": about.also_holds,
            "tsc_cycles": _mean(step.added),
            "without_tsc_cycles": _mean(step.without),
            "published_cycles": about.published,
            "unavailable": step.unavailable,
        }
        for step in measured.steps
        if (about := STEPS.get(step.name))
    ]


def _gap(training: Training) -> Interval:
    return estimator.mean(np.subtract(training.untrained, training.trained)).interval()


def _survives(training: Training, control: Training | None) -> bool | None:
    """It is None unless the arm's two controls separate when nothing comes between the training and the call."""
    if (
        not control
        or (whole := _gap(control)).low is None
        or whole.low < _SEPARATE * np.mean(control.trained)
    ):
        return None
    left = _gap(training)
    if training is control or (left.low is not None and left.low > _SURVIVES * whole.estimate):
        return True
    return False if left.high is not None and left.high < _GONE * whole.estimate else None


def survivals(measured: Measured) -> list[Survival]:
    controls = {each.arm: each for each in measured.predictor if each.across == _CONTROL}
    return [
        {
            "arm": each.arm,
            "across": each.across,
            "survives": _survives(each, controls.get(each.arm)),
            "trained_cycles": _mean(each.trained),
            "untrained_cycles": _mean(each.untrained),
        }
        for each in measured.predictor
    ]


def barrier_acts(measured: Measured) -> tuple[bool | None, str]:
    """Tells, from the arms none and stibp, whether a switch between processes wipes the training only in the second."""
    survives = {
        each["arm"]: each["survives"] for each in survivals(measured) if each["across"] == _SWITCH
    }
    if measured.predictor_unavailable:
        return None, measured.predictor_unavailable
    if survives.get("stibp"):
        return False, "A branch's training survives a switch to another process all the same."
    if survives.get("none") is False:
        return (
            None,
            "A branch's training does not survive a switch to another process even without it.",
        )
    if survives.get("none") and survives.get("stibp") is False:
        return (
            True,
            "A branch's training survives a switch to another process without it, and not with it.",
        )
    return None, "A trained branch and an untrained one could not be told apart by their times."
