"""The types of the documents that `--json` prints. docs/results.md gives their meaning.

Nothing here needs pandas.
"""

from typing import NotRequired, TypedDict

from jitstats.gate import Gate, Verdict
from jitstats.stats.estimator import Bounds
from jitstats.store.core import Core
from jitstats.store.format import Better, Facts, Layer, Observed, SetByUser, State
from jitstats.warnings import WarningDetail


class FailedAttempt(TypedDict):
    round: int
    attempt: int
    arm: str
    error: str | None


class SkippedArm(TypedDict):
    name: str
    reason: str


class WorkloadSummary(TypedDict):
    name: str
    subtests: list[str]
    sha256: str | None
    groups: dict[str, list[str]]


class SubtestLoss(Bounds):
    differs_from_zero: bool


class Absolute(TypedDict):
    """An arm's measured values of one metric, as geometric means."""

    unit: str
    better: Better
    total: float
    subtests: dict[str, float]
    intervals: dict[str, Bounds]


class ArmLoss(TypedDict):
    """An arm's score loss, and its place on the ladder."""

    name: str
    mitigations: list[str]
    control: bool
    layer: Layer
    score_loss_pct: Bounds | None
    step_from: str | None
    added_pct: Bounds | None
    #: Only against the build as shipped: the mitigations that the arm switches back on.
    reenables: NotRequired[list[str]]
    #: Only for an arm of `exec` with its user's own settings.
    set_by_user: NotRequired[SetByUser]


class EmulatedCounts(TypedDict):
    """The instructions that an arm executed in emulated guests."""

    #: For one operation, by subtest. None where nothing was counted.
    instructions: dict[str, float] | None
    #: For each count that varies between runs, how far the furthest run lay from it.
    instructions_spread: dict[str, float]


class ArmSummary(ArmLoss, EmulatedCounts):
    verified: bool
    launches: int
    wanted: State
    observed: Observed
    engine: dict[str, str]
    notes: list[str]
    absolute: Absolute | None
    other_metrics: dict[str, Absolute | None]
    subtests: dict[str, SubtestLoss]
    overhead_pct: dict[str, Bounds]
    by_factor: dict[str, Bounds]
    #: The score loss by the CPU time of all threads, where `score_loss_pct` is by one thread's.
    process_loss_pct: Bounds | None


class EnergyPoint(TypedDict):
    arm: str
    subtest: str
    time_pct: Bounds
    energy_pct: Bounds
    diverges: bool


class CostChange(TypedDict):
    arm: str
    #: Each build's score loss against its own baseline, and the points from the one to the other.
    before: Bounds | None
    after: Bounds | None
    change_pct: Bounds | None
    subtests: dict[str, Bounds | None]
    #: The change by the CPU time of all threads, where `change_pct` is by one thread's.
    process_change_pct: NotRequired[Bounds | None]


class ComparedBuild(TypedDict):
    engine: dict[str, str]
    #: The settings and mitigations that set it apart from the other, in words.
    differences: list[str]


class Change(TypedDict):
    """The two builds of a change, and what sets them apart besides the costs."""

    #: The stored results that are "before". None where both builds ran in the same cells.
    stored: str | None
    before: ComparedBuild
    after: ComparedBuild
    #: The change in the baseline's speed. Positive is faster.
    baseline_speed_pct: Bounds | None
    #: Why the change cannot be put down to the build.
    unsound: list[str]
    #: The fields of a CodeChange.
    code: Facts | None


class Difference(TypedDict):
    """One step of the kernel's, found as the difference between two kinds of switch."""

    name: str
    difference: str
    also_holds: str
    tsc_cycles: Bounds | None
    #: The whole switch that lacks the step.
    without_tsc_cycles: Bounds | None
    published_cycles: str | None
    unavailable: str | None


class Survival(TypedDict):
    """Whether an indirect branch's training survives one event, such as a system call."""

    arm: str
    across: str
    survives: bool | None
    trained_cycles: Bounds | None
    untrained_cycles: Bounds | None


class PooledFigures(TypedDict):
    """By arm, the score loss, and its change where there is a parent build."""

    score_loss_pct: dict[str, Bounds | None]
    change_pct: dict[str, Bounds | None]


class PooledRunSummary(PooledFigures):
    folder: str
    machine: int
    rounds: int
    command: list[str]


class Pool(TypedDict):
    """The runs that a pooled study joins."""

    machines: int
    runs: list[PooledRunSummary]
    #: The mean of just these machines, whose interval does not allow for others like them.
    of_these_machines: PooledFigures


class Summary(TypedDict):
    """What every kind of folder says of its study and its arms."""

    format: int
    out: str
    rounds: int
    cells: int
    seconds: float | None
    measured_pct: float | None
    off_thread_pct: float | None
    schedule: str
    collector: str
    partial: bool
    rough: bool
    #: Whether the costs are null because a warning says that they may be wrong.
    withheld: bool
    rounds_needed: int
    stopped: str
    baseline: str
    protocol: str
    #: One of "study", "explanation" and "capture".
    kind: str
    metric: str
    precision_pct: float
    seed: int
    workload: WorkloadSummary
    machine: Facts
    core: Core
    command: list[str]
    arms: list[ArmSummary]
    attribution: dict[str, Bounds]
    layers: dict[str, Layer]
    energy: list[EnergyPoint]
    skipped: list[SkippedArm]
    unavailable: dict[str, str]
    failures: list[FailedAttempt]
    notes: list[str]
    warnings: list[str]
    warning_details: list[WarningDetail]
    cost_change: NotRequired[list[CostChange]]
    change: NotRequired[Change]
    #: The parent's arms, each against the parent's own baseline.
    parent_arms: NotRequired[list[ArmSummary]]
    pool: NotRequired[Pool]
    accelerator: NotRequired[str]
    differences: NotRequired[list[Difference]]
    predictor: NotRequired[list[Survival]]
    verdict: NotRequired[Verdict]
    gates: NotRequired[list[Gate]]
    written: NotRequired[list[str]]
