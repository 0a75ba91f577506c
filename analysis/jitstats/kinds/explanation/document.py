"""The types of the document that `explain --json` prints. Its tables and page are made from it."""

from typing import NotRequired, TypedDict

from jitstats.stats.estimator import Bounds
from jitstats.store.core import Core
from jitstats.store.format import Facts, Observed, State
from jitstats.warnings import WarningDetail

#: How often one class of guard runs in one tier.
TierRate = TypedDict("TierRate", {"tier": str, "class": str, "executed_per_1000": float})
#: The sites of one class that belong to one line of source.
LineSites = TypedDict(
    "LineSites", {"class": str, "file": str, "line": int, "callee": str | None, "sites": int}
)
#: Both are set if a what-if takes exactly one class, in all tiers or in one.
_ClassAndTier = TypedDict("_ClassAndTier", {"class": str | None, "tier": str | None})


class ExplainedArm(TypedDict):
    name: str
    launches: int
    wanted: State
    observed: Observed
    engine: dict[str, str]


class CostShare(TypedDict):
    """The part of a subtest's cost that one place costs."""

    name: str
    cost_pct: Bounds
    #: The place's share of the arm's samples.
    time_pct: float


class FunctionCost(CostShare):
    key: str
    file: str
    line: int
    column: int
    classes: dict[str, int] | None
    #: What gave the function its rank: "cost", "executed guards" or "estimate".
    ranked_by: str
    #: Its guards by class, per 1,000 instructions of the whole subtest. None without counts.
    executed_per_1000: dict[str, float] | None
    guarded_lines: list[LineSites] | None


class RuntimeShare(TypedDict):
    library: str
    #: Why the library ran. None where stacks were not walked.
    origin: str | None
    cost_pct: Bounds
    time_pct: float


class EarlierStores(TypedDict):
    """What a trace shows of the stores that lie before a load."""

    #: How often the load ran in the trace.
    executions: int
    behind_unknown_store_pct: float
    #: Means over the executions behind such a store.
    instructions_between: float | None
    stores_between: float | None
    dependent_pct: float


class LoadCost(TypedDict):
    function: str
    file: str
    line: int
    offset: int
    text: str
    cost_pct: Bounds
    #: None if the trace did not meet the load.
    stores: EarlierStores | None


class TraceFigures(EarlierStores):
    """The same figures over every load of a trace."""

    method: str
    instructions: int
    #: The score loss of the ideal core, if its loads wait for the addresses of all earlier stores.
    modelled_cost_pct: float


class Saving(_ClassAndTier):
    """The time that a what-if saves, in one subtest or in the mean of all."""

    name: str
    #: The figure of `view`, which is the one that answers its question. `views` has both.
    time_won_pct: Bounds | None
    view: str | None
    views: dict[str, Bounds | None]
    #: What the engine saves when it is told not to emit the class.
    compiler_won_pct: Bounds | None
    #: The arm's cost with fences in place of the sequences.
    cost_with_fences_pct: Bounds | None
    #: The guards that it takes, per 1,000 instructions and as a share of all executed guards.
    executed_per_1000: float | None
    executed_pct: float | None


class WhatIf(Saving):
    """A what-if in one subtest, with what was patched for it."""

    not_won_pct: Bounds | None
    cells: int
    sites: int | None
    sites_pct: float | None
    incomplete: int | None
    left_alone: int | None
    fences: int | None
    unavailable: str | None


class SubtestCost(TypedDict):
    name: str
    cost_pct: Bounds
    cells: int
    #: Whether it has too few rounds for its intervals to be trusted.
    rough: bool
    stopped: str
    samples: int
    unnamed_pct: float | None
    functions: list[FunctionCost]
    rest: list[CostShare]
    #: Both are None without counts. The most executed class and tier comes first.
    counted_instructions: int | None
    by_tier: list[TierRate] | None
    #: The parts of the share "runtime" in `rest`. The one with the most time comes first.
    runtime: list[RuntimeShare]
    #: Only an arm with SSBD has loads and a trace.
    loads: list[LoadCost]
    trace: TraceFigures | None
    what_if: list[WhatIf]
    dropped_stretches: int
    unread_pct: float | None


class Total(TypedDict):
    cost_pct: Bounds | None
    what_if: list[Saving]
    #: The mean of the subtests' rates.
    by_tier: list[TierRate] | None


#: The work that a figure or a table is about: one subtest, or the mean of all.
SubtestOrTotal = SubtestCost | Total


class ExplanationDocument(TypedDict):
    format: int
    out: str
    arm: str
    baseline: str
    workload: str
    #: Whether the workload has subtests that were left out.
    partial: bool
    arms: list[ExplainedArm]
    sampler: str | None
    top: int
    subtests: list[SubtestCost]
    #: None unless every subtest was measured, and there are several.
    total: Total | None
    unavailable: dict[str, str]
    machine: Facts
    core: Core
    command: list[str]
    notes: list[str]
    warnings: list[str]
    warning_details: list[WarningDetail]
    #: The files that the command wrote, if it wrote any.
    written: NotRequired[list[str]]
