"""What a comparison keeps of each source: small, so that hundreds fit."""

from dataclasses import dataclass, field

from jitstats.kinds.capture.overview import Overview
from jitstats.kinds.capture.pairs import Pairs
from jitstats.kinds.common.document import ArmLoss, EmulatedCounts
from jitstats.store.format import Better, Facts
from jitstats.warnings import Notice


@dataclass(frozen=True)
class Series:
    """The absolute values of one arm or command: one for each round, run or process."""

    name: str
    values: list[float]
    unit: str
    better: Better = "lower"
    failures: int = 0


@dataclass(frozen=True)
class Entry:
    """One results folder or imported file."""

    source: str
    #: What wrote it: "jitcost", "hyperfine" or "pyperf".
    kind: str
    #: Flat facts about the machine and the software.
    fields: Facts
    series: list[Series]
    #: Absolute values can be set against each other only where this is equal: the same machine
    #: and the same work.
    comparable: tuple[object, ...]
    #: The arms as in a summary, the baseline first.
    arms: list[ArmLoss] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    #: When it was measured, in ISO 8601.
    created: str = ""
    #: Emulated guests have their counts by arm, and neither series nor arms.
    counts: dict[str, EmulatedCounts] = field(default_factory=dict)
    #: The title of the workload, or of the part of it that ran.
    work: str = ""
    #: A capture has its sites by arm and class, and neither series nor arms.
    sites: dict[str, dict[str, int]] = field(default_factory=dict)
    #: One with exact counts also has these, for each subtest.
    pairs: list[Pairs] = field(default_factory=list)
    executed: list[Overview] = field(default_factory=list)
