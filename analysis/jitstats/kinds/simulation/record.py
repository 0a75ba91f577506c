"""What `simulate` traced and what the simulator made of it, as both are stored."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import BaseModel, NonNegativeInt, PositiveFloat, PositiveInt

#: The file that holds one subtest's Regions.
REGIONS = "regions.json"
#: The end of the name of a what-if whose checks run beside the loads.
AFTER_LOAD = "=after-load"


class RegionTrace(BaseModel):
    """One arm's trace of a region."""

    file: str
    warm_up: NonNegativeInt
    instructions: PositiveInt
    #: The share of its work that lies in the same functions, step by step, as the lead's.
    same_work_pct: float = 100


class Region(BaseModel):
    benchmark: NonNegativeInt
    #: The share of the lead's instructions that the region stands for.
    weight: PositiveFloat
    #: The stratum of its benchmark that it was drawn from. Format 3 did not draw at random.
    stratum: NonNegativeInt | None = None
    traces: dict[str, RegionTrace] = {}


class FunctionShare(BaseModel):
    """A function's share of all the work, and of the weighted regions."""

    name: str
    file: str
    line: int
    exact_pct: float
    traced_pct: float


class ClassRate(BaseModel):
    """How often a class of guard runs in all the work, and in the weighted regions."""

    exact_per_1000: float
    traced_per_1000: float


class Regions(BaseModel):
    """The regions of one subtest, and how well they stand for its work."""

    #: The arm in which the regions were chosen, and which the functions and classes describe.
    lead: str
    regions: list[Region]
    #: For each benchmark, each arm's instructions in all of the work that was counted.
    instructions: list[dict[str, PositiveInt]]
    functions: list[FunctionShare]
    classes: dict[str, ClassRate]
    differences: list[str]


class Selected(BaseModel):
    """What a what-if chose among the executed instructions of one region."""

    chosen: NonNegativeInt
    #: Of those, the ones that have a proved replacement, and so were changed.
    taken: NonNegativeInt
    #: Of those chosen, the ones that the classifier calls guards.
    chosen_guards: NonNegativeInt
    #: The guards of the whole region.
    all_guards: NonNegativeInt


class Outcome(BaseModel):
    """The result of simulating one trace."""

    #: None where only the trace was made.
    cycles: PositiveFloat | None
    warm_up: NonNegativeInt
    instructions: PositiveInt
    #: The settings in which its core differs from the one that the simulator was built with.
    core: dict[str, int] = {}
    #: Only a what-if has selected anything, and then perhaps has a file.
    selected: Selected | None = None
    file: str | None = None


#: Outcomes by the file of a trace, and by the name of a what-if or None.
Outcomes = Mapping[tuple[str, str | None], Outcome]


class SweptCore(NamedTuple):
    """One core of a sweep: what --set gave it, and the outcomes on it."""

    settings: dict[str, int]
    outcomes: Outcomes
