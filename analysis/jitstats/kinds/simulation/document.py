"""The types of the document that `simulate` prints and stores. docs/simulate.md describes it."""

from typing import NotRequired

from typing_extensions import TypedDict

from jitstats.warnings import WarningDetail


class SimulatorAccuracy(TypedDict):
    """How far a simulator's figures were from a real CPU's."""

    cpu: str
    loss_points: float
    won_points: float
    worst_points: float


class SimulatorInfo(TypedDict):
    #: None where only traces were made.
    program: str | None
    #: None for a build of the user's.
    error: SimulatorAccuracy | None


class SimulatedWhatIf(TypedDict):
    name: str
    simulated_won_pct: float | None
    guards_per_1000: float | None
    unavailable: str | None


class SimulatedArm(TypedDict):
    name: str
    simulated_loss_pct: float | None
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
    what_if: list[SimulatedWhatIf]


class Simulation(TypedDict):
    format: int
    out: str
    baseline: str
    arm: str
    simulator: SimulatorInfo
    subtests: list[SimulatedSubtest]
    #: The geometric mean, if every subtest has a figure.
    simulated_loss_pct: float | None
    standalone: list[str]
    notes: list[str]
    warnings: list[str]
    #: Format 3 stored only the text of each warning.
    warning_details: NotRequired[list[WarningDetail]]
