"""The types of the document of `guards`: which checks carry their guard, and what has changed."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from jitstats.warnings import WarningDetail

_WithClass = TypedDict("_WithClass", {"class": str})


class Count(TypedDict):
    """The checks of one class in some code, and how many of them carry their guard."""

    #: None for a class whose checks cannot be seen without their guard.
    checks: int | None
    guarded: int
    #: Only a workload has this: the guards whose result reaches the address of a load.
    guarded_loads: NotRequired[int]
    #: Only a workload that was counted exactly has these.
    executed_checks: NotRequired[int | None]
    executed_guarded: NotRequired[int]
    executed_guarded_loads: NotRequired[int]


#: Counts by tier and class.
Tiers = dict[str, dict[str, Count]]


class Code(TypedDict):
    """An operation's code in one tier."""

    branches: int
    classes: dict[str, Count]


class Probed(TypedDict):
    """What the probes found in one build."""

    engine: dict[str, str]
    #: By operation and tier. None is a tier that the probe did not reach.
    operations: dict[str, dict[str, Code | None]]
    #: Mitigations that were asked for, but that the build's options or its canary show to be off.
    seen_off: list[str]
    #: Operations that the build is known not to have, as Firefox 157 has no asm.js.
    absent: list[str]


class Shares(TypedDict):
    """The checks and the loads in a workload's code."""

    name: str
    tiers: Tiers
    loads: int
    executed_loads: int | None


class GuardDifference(_WithClass):
    """How the guards of one class in one tier changed from the parent to the patched build."""

    tier: str
    before: int
    after: int
    before_pct: float
    after_pct: float
    operations: list[str]
    #: Only a loss that is allowed has this.
    because: NotRequired[str]


class Unreached(TypedDict):
    """A probe that did not reach its tier in a build."""

    operation: str
    tier: str
    build: Literal["parent", "patched", "both"]


class ProbedBuild(Probed):
    #: The workload's counts if there is one, and else the sums over the probes.
    tiers: Tiers
    workload: Shares | None


class Guards(ProbedBuild):
    format: int
    arm: str
    parent: ProbedBuild | None
    lost: list[GuardDifference]
    gained: list[GuardDifference]
    #: Guards that went together with the checks that they followed.
    removed: list[GuardDifference]
    #: Losses that are meant.
    allowed: list[GuardDifference]
    #: Probes that may have lost a guard unseen.
    unknown: list[Unreached]
    warnings: list[str]
    warning_details: list[WarningDetail]
    #: The results folder with the workload's code.
    out: str | None
