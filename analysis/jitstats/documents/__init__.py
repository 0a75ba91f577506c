"""The types of the documents that `--json` prints. docs/results.md gives their meaning. Nothing here needs pandas."""

from typing import NotRequired, TypedDict

from jitstats.format import Better, Facts, Layer, Observed, State

__all__ = ["Absolute", "Arm", "ArmLoss", "Bounds", "Caution", "EnergyPoint", "SubtestLoss", "Summary"]

Bounds = TypedDict("Bounds", {"estimate": float, "low": float | None, "high": float | None})
_Failure = TypedDict("_Failure", {"round": int, "attempt": int, "arm": str, "error": str | None})
_Skipped = TypedDict("_Skipped", {"name": str, "reason": str})
_Workload = TypedDict(
    "_Workload", {"name": str, "subtests": list[str], "sha256": str | None, "groups": dict[str, list[str]]}
)


class Caution(str):
    """A remark that is a warning. Whatever shows remarks tells it by this type, and not by its words."""

    def __new__(cls, warning: str) -> "Caution":
        return super().__new__(cls, f"Warning: {warning}")


class SubtestLoss(Bounds):
    differs_from_zero: bool


class Absolute(TypedDict):
    unit: str
    better: Better
    total: float
    subtests: dict[str, float]
    intervals: dict[str, Bounds]


class ArmLoss(TypedDict):
    name: str
    mitigations: list[str]
    control: bool
    layer: Layer
    score_loss_pct: Bounds | None
    step_from: str | None
    added_pct: Bounds | None


class Arm(ArmLoss):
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


class EnergyPoint(TypedDict):
    arm: str
    subtest: str
    time_pct: Bounds
    energy_pct: Bounds
    diverges: bool


class Summary(TypedDict):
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
    rounds_needed: int
    stopped: str
    baseline: str
    protocol: str
    metric: str
    precision_pct: float
    seed: int
    workload: _Workload
    machine: Facts
    command: list[str]
    arms: list[Arm]
    attribution: dict[str, Bounds]
    layers: dict[str, Layer]
    energy: list[EnergyPoint]
    skipped: list[_Skipped]
    unavailable: dict[str, str]
    failures: list[_Failure]
    notes: list[str]
    warnings: list[str]
    written: NotRequired[list[str]]
