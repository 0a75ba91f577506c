"""The types of the document that `simulate` prints and stores. docs/simulate.md describes it.

The keys that are not required are missing from the documents of earlier releases.
"""

from typing import NotRequired

from typing_extensions import TypedDict

from jitstats.stats.estimator import Bounds
from jitstats.warnings import WarningDetail


class SimulatorAccuracy(TypedDict):
    """How far a simulator's figures were from a real CPU's."""

    cpu: str
    loss_points: float
    won_points: float
    worst_points: float
    #: The errors of guessing a subtest's figure to be the mean of the other subtests' on that CPU.
    loss_guess_points: NotRequired[float]
    won_guess_points: NotRequired[float]


class SimulatorInfo(TypedDict):
    #: None where only traces were made.
    program: str | None
    #: None unless this very core was checked against a real CPU.
    error: SimulatorAccuracy | None
    #: A digest of the source and the core, or of the program if it is a build of the user's.
    id: NotRequired[str | None]
    #: The configuration that it was built with. None for a build of the user's.
    core: NotRequired[dict[str, object] | None]
    #: The values in that configuration of the keys that --set takes.
    settings: NotRequired[dict[str, int]]


class SimulatedWhatIf(TypedDict):
    name: str
    simulated_won_pct: float | None
    simulated_won: NotRequired[Bounds | None]
    guards_per_1000: float | None
    #: Of the executed instructions that it chose, those that could be changed.
    taken_pct: NotRequired[float | None]
    #: Against the classifier's guards.
    precision_pct: NotRequired[float | None]
    recall_pct: NotRequired[float | None]
    unavailable: str | None


class SweepPoint(TypedDict):
    """The figures on one core of a sweep."""

    #: What --set gave it. All else is as in the simulator's core.
    core: dict[str, int]
    simulated_loss: Bounds | None
    what_if: list[SimulatedWhatIf]


class SimulatedArm(TypedDict):
    name: str
    simulated_loss_pct: float | None
    simulated_loss: NotRequired[Bounds | None]
    simulated_ipc: float | None
    #: The arm's instructions above the baseline's, in all the work and in the weighted regions.
    exact_growth_pct: float
    traced_growth_pct: float
    same_work_pct: float


class WhatIfRun(TypedDict):
    """One region of the last arm, without the guards that a what-if removes."""

    trace: str | None
    warm_up: int
    instructions: int
    simulated_cycles: float | None


class SimulatedRegion(TypedDict):
    benchmark: int
    weight: float
    stratum: NotRequired[int | None]
    #: Whether the region was not found again in every arm.
    left_out: bool
    #: These four are by arm.
    traces: dict[str, str]
    warm_up: dict[str, int]
    instructions: dict[str, int]
    simulated_cycles: dict[str, float | None]
    what_if: dict[str, WhatIfRun]


class TracedFunction(TypedDict):
    name: str
    file: str
    line: int
    exact_pct: float
    traced_pct: float


class TracedClass(TypedDict):
    exact_per_1000: float
    traced_per_1000: float


class SimulatedSubtest(TypedDict):
    name: str
    regions: list[SimulatedRegion]
    functions: list[TracedFunction]
    classes: dict[str, TracedClass]
    arms: list[SimulatedArm]
    #: The loss of the last arm.
    simulated_loss_pct: float | None
    simulated_loss: NotRequired[Bounds | None]
    what_if: list[SimulatedWhatIf]
    sweep: NotRequired[list[SweepPoint]]


class Simulation(TypedDict):
    format: int
    out: str
    baseline: str
    arm: str
    simulator: SimulatorInfo
    subtests: list[SimulatedSubtest]
    #: These four are of the geometric mean. Each figure needs every subtest to have one.
    simulated_loss_pct: float | None
    simulated_loss: NotRequired[Bounds | None]
    what_if: NotRequired[list[SimulatedWhatIf]]
    sweep: NotRequired[list[SweepPoint]]
    #: For each detector's what-if, the folder's copy of its file.
    detectors: NotRequired[dict[str, str]]
    #: The documents of earlier runs in this folder, which have figures that this one lacks.
    earlier: NotRequired[list[str]]
    standalone: list[str]
    notes: list[str]
    warnings: list[str]
    #: Format 3 stored only the text of each warning.
    warning_details: NotRequired[list[WarningDetail]]
