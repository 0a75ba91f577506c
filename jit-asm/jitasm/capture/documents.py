"""The types of the document that describes a capture. docs/asm.md gives their meaning."""

from typing import NotRequired, TypedDict

Rate = TypedDict("Rate", {"estimate": float, "low": float | None, "high": float | None})
Distances = TypedDict("Distances", {"total": int, "at": dict[str, int], "uses": dict[str, int]})
Coverage = TypedDict("Coverage", {"executed_sites": int, "sites_for_pct": dict[str, int]})
_Class = TypedDict("_Class", {"class": str})


class Counts(TypedDict):
    code_objects: int
    code_bytes: int
    instructions: int
    cmov: int
    cmov_load: int
    cmov_load_adjacent: int
    lfence: int
    csdb: int
    classes: dict[str, int]


class Rates(TypedDict):
    instructions: int
    #: By what was counted, and under "classes" by class. None for code that is not read.
    per_1000: dict[str, Rate | dict[str, Rate | None] | None] | None


class Dynamic(Rates):
    windows: int
    #: "instructions", or "time" where windows were stepped.
    weighted_by: str
    by_tier: dict[str, Rates]


class ExactRates(TypedDict):
    instructions: int
    #: Both by what was counted, and under "classes" by class.
    counts: dict[str, int | dict[str, int]]
    per_1000: dict[str, float | dict[str, float]]
    #: These add up to the count "cmov_load".
    cmov_load_by_class: NotRequired[dict[str, int]]


class ExactFunction(TypedDict):
    name: str
    file: str
    line: int
    column: NotRequired[int]
    instructions: int
    cmov_load: int
    classes: dict[str, int]


class Exact(ExactRates):
    method: str
    #: For each benchmark.
    iterations: list[int]
    warm_up_iterations: list[int]
    #: The lowest of any subtest.
    same_tier_pct: float | None
    native_instructions: int
    by_tier: dict[str, ExactRates]
    functions: list[ExactFunction]
    growth_pct: NotRequired[dict[str, float]]


class Example(_Class):
    idiom: str
    subtest: str
    tier: str
    function: str
    address: str
    executions: int | None
    bytes: str
    listing: str
    sites: NotRequired[int]


class Wasm(Counts):
    mitigations: list[str]


class Part(Counts):
    truncated: bool
    workload: Counts
    shared: Counts
    #: The part of the workload that is wasm or asm.js, if there is one.
    wasm: Wasm | None
    mitigations: list[str] | str
    accounting: dict[str, int] | None
    dynamic: Dynamic | None
    exact: Exact | None


class _Subtest(Part):
    coverage: Coverage | None


class Description(Part):
    arm: str | None
    architecture: str
    window: int
    problems: list[str]
    by_tier: dict[str, Counts]
    by_subtest: dict[str, _Subtest]
    distances: dict[str, Distances | None]
    detectors: dict[str, dict[str, dict[str, float | None] | None]]
    growth_pct: dict[str, dict[str, float]]
    idioms: list[Example]
    hottest: dict[str, list[Example]]
