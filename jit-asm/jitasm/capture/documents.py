"""The types of the document that describes a capture. docs/asm.md gives their meaning."""

from typing import NotRequired

# On Python 3.11, pydantic can validate only this TypedDict.
from typing_extensions import TypedDict

_WithClass = TypedDict("_WithClass", {"class": str})


class Counts(TypedDict):
    """What some code holds, whether it is hot or cold."""

    code_objects: int
    code_bytes: int
    instructions: int
    cmov: int
    cmov_load: int
    cmov_load_adjacent: int
    lfence: int
    csdb: int
    classes: dict[str, int]


class Rate(TypedDict):
    """Executions per 1,000 instructions, with their 95% interval."""

    estimate: float
    low: float | None
    high: float | None


class RatesByKey(TypedDict):
    cmov: Rate | None
    cmov_load: Rate | None
    cmov_load_adjacent: Rate | None
    lfence: Rate | None
    csdb: Rate | None
    classes: dict[str, Rate | None]


class Rates(TypedDict):
    instructions: int
    #: None for code that is not read.
    per_1000: RatesByKey | None


class Dynamic(Rates):
    windows: int
    #: "instructions", or "time" where windows were stepped.
    weighted_by: str
    by_tier: dict[str, Rates]


class ExactCountsByKey(TypedDict):
    cmov: int
    cmov_load: int
    cmov_load_adjacent: int
    lfence: int
    csdb: int
    classes: dict[str, int]


class ExactRatesByKey(TypedDict):
    cmov: float
    cmov_load: float
    cmov_load_adjacent: float
    lfence: float
    csdb: float
    classes: dict[str, float]


class ExactRates(TypedDict):
    instructions: int
    counts: ExactCountsByKey
    per_1000: ExactRatesByKey
    #: The count "cmov_load", split by class. None in a folder from before that was counted.
    cmov_load_by_class: dict[str, int] | None


class ExactFunction(TypedDict):
    name: str
    file: str
    line: int
    #: 0 where it is not known.
    column: int
    instructions: int
    cmov_load: int
    classes: dict[str, int]


class InFlight(TypedDict):
    window: int
    mean: float
    p99: int
    max: int


class Repeated(TypedDict):
    window: int
    #: None where no guard's object or element is known.
    pct: float | None


class TableHits(TypedDict):
    entries: int
    ways: int
    hit_pct: float


class Cache(TypedDict):
    bytes: int
    ways: int
    line_bytes: int


class GadgetStatistics(TypedDict):
    """What a hardware detector would meet, for one class of guards or for all."""

    sampled_guards: int
    sampled_per_1000: float
    in_flight: list[InFlight]
    loads_per_guard: float
    loads_pct: dict[str, float]
    condition_from_load_pct: float
    #: Of the guards whose condition comes from a load. None if there are none.
    condition_missed_l1_pct: float | None
    subject_known_pct: float
    repeated: list[Repeated]
    pc_table: list[TableHits]


class Gadgets(GadgetStatistics):
    source: str
    regions: int
    sampled_instructions: int
    l1: Cache
    by_class: dict[str, GadgetStatistics]


class Exact(ExactRates):
    method: str
    #: One number for each benchmark.
    iterations: list[int]
    warm_up_iterations: list[int]
    #: The lowest of any subtest.
    same_tier_pct: float | None
    native_instructions: int
    by_tier: dict[str, ExactRates]
    functions: list[ExactFunction]
    #: By class. None in a folder from before that was counted.
    growth_pct: dict[str, float] | None
    #: None where no guard was sampled. A folder from before they were sampled lacks the key.
    gadgets: NotRequired[Gadgets | None]


class Example(_WithClass):
    idiom: str
    subtest: str
    tier: str
    function: str
    address: str
    executions: int | None
    bytes: str
    listing: str
    #: Only the example of an idiom has this: the number of sites with that idiom.
    sites: NotRequired[int]


class Wasm(Counts):
    mitigations: list[str]


class Accounting(TypedDict):
    """How much of a live engine's code the snapshots missed."""

    snapshots: int
    freed_bytes: int
    freed_unseen_bytes: int
    unattributed_bytes: int


class CodeSummary(Counts):
    """What is said both of a whole capture and of each subtest."""

    truncated: bool
    workload: Counts
    shared: Counts
    #: The part of the workload that is wasm or asm.js, if there is one.
    wasm: Wasm | None
    #: The classes that were seen, or "unknown".
    mitigations: list[str] | str
    accounting: Accounting | None
    dynamic: Dynamic | None
    exact: Exact | None


class HotSiteCoverage(TypedDict):
    executed_sites: int
    sites_for_pct: dict[str, int]


class CapturedSubtest(CodeSummary):
    coverage: HotSiteCoverage | None


class Distances(TypedDict):
    total: int
    at: dict[str, int]
    uses: dict[str, int]


class DistancesByView(TypedDict):
    #: The static view counts each site once, and the dynamic one as often as it was executed.
    static: Distances
    dynamic: Distances | None


class Quality(TypedDict):
    precision: float | None
    recall: float | None


class QualityByView(TypedDict):
    static: Quality
    dynamic: Quality | None


class CodeGrowth(TypedDict):
    code_bytes: float
    instructions: float


class Description(CodeSummary):
    arm: str | None
    architecture: str
    window: int
    problems: list[str]
    by_tier: dict[str, Counts]
    by_subtest: dict[str, CapturedSubtest]
    distances: DistancesByView
    detectors: dict[str, QualityByView]
    growth_pct: dict[str, CodeGrowth]
    idioms: list[Example]
    hottest: dict[str, list[Example]]
