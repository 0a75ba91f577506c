"""The types of the document of `guards`: which checks carry their guard, and what has changed."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from jitstats.warnings import WarningDetail

#: The protocol of a folder in which no workload ran.
PROBES_ALONE = "probes"
#: The tiers that get a column in a table of operations. Guards in the others are few, and show in
#: the sums.
JAVASCRIPT_TIERS = ("BaselineIC", "IonIC", "Ion", "Turbofan")
WASM_TIERS = ("WasmBaseline", "Wasm")
MAIN_TIERS = JAVASCRIPT_TIERS + WASM_TIERS

#: What became of some checks, with the worst first. docs/guards.md says what each means.
ChangeSort = Literal["unguarded", "new", "gone", "share", "ineffective", "removed", "gained"]
#: Why a check's cmov protects nothing.
Flaw = Literal["unzeroed", "trap"]

_WithClass = TypedDict("_WithClass", {"class": str})


class Count(TypedDict):
    """The checks of one class in some code, and how many of them carry their guard."""

    #: None for a class whose checks cannot be seen without their guard.
    checks: int | None
    guarded: int
    #: The unguarded checks that have a cmov, which protects nothing. Absent where there are none.
    ineffective: NotRequired[int]
    #: Only a workload has this: the guards whose result reaches the address of a load.
    guarded_loads: NotRequired[int]
    #: Only a workload that was counted exactly has these.
    executed_checks: NotRequired[int | None]
    executed_guarded: NotRequired[int]
    executed_guarded_loads: NotRequired[int]


#: Counts by tier and class.
Tiers = dict[str, dict[str, Count]]


class OperationCode(TypedDict):
    """An operation's code in one tier."""

    branches: int
    classes: dict[str, Count]


class Probed(TypedDict):
    """What the probes found in one build."""

    engine: dict[str, str]
    #: By operation and tier. None is a tier that the probe did not reach.
    operations: dict[str, dict[str, OperationCode | None]]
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


class Listings(TypedDict):
    """The same place in an operation's code in both builds, as assembly."""

    operation: str
    before: str
    after: str


class GuardDifference(_WithClass):
    """How the guards of one class in one tier changed, from one cause."""

    #: The name that the rows with that cause share. None for a change that is harmless.
    finding: str | None
    change: ChangeSort
    flaw: Flaw | None
    tier: str
    #: The guards in those operations, and all of their checks.
    before: int
    after: int
    checks_before: int | None
    checks_after: int | None
    before_pct: float | None
    after_pct: float | None
    operations: list[str]
    #: The operations that had a guard of this class, and now have checks and none.
    left_without_guard: list[str]
    evidence: list[Listings]
    #: Only a finding that is accepted has this.
    because: NotRequired[str]
    #: Only one that a waiver or --allow-lost accepts has this.
    by_limits: NotRequired[bool]


class Unreached(TypedDict):
    """A probe that did not reach its tier in a build."""

    operation: str
    tier: str
    build: Literal["parent", "patched", "both"]
    #: The name that all probes share which that build did not compile.
    finding: str
    #: Only one that a waiver accepts has this.
    because: NotRequired[str]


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
    #: Those that a waiver accepts.
    allowed_unknown: list[Unreached]
    #: The findings that waivers name, and that these builds do not have.
    unused_waivers: list[str]
    warnings: list[str]
    warning_details: list[WarningDetail]
    #: The results folder.
    out: str | None
