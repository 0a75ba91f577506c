"""What a protocol is: it turns one cell's launched arms into samples."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from pydantic import BaseModel

from jitcost.arms.arm import Arm
from jitcost.arms.session import Session, at_once
from jitcost.core.readings import Reading
from jitcost.host.cores import Cores
from jitcost.neighbours.policy import CoreUse
from jitcost.protocols.measuring_core import MeasuringCore
from jitcost.workloads.base import Workload
from jitstats.store.format import FolderKind, Purpose, Sample

if TYPE_CHECKING:  # It brings pandas, which a guest's worker does without.
    from jitstats.store.writing import Store


class PlannedCell(NamedTuple):
    """Names what all arms are measured on together: one subtest, or else the whole workload."""

    subtest: str = ""
    cores: int | None = None


class Measurement(NamedTuple):
    """Holds what one arm gave in one cell."""

    session: Session
    subtest: str
    readings: Sequence[Reading]
    flags: Collection[str]
    iterations: int | None = None
    warm_up: int | None = None
    #: The wall time in which the cell's arms did measured work.
    seconds: float | None = None
    #: What an instrument attaches, by path below the results folder.
    files: dict[str, bytes] | None = None
    core: CoreUse | None = None

    def rows(self) -> list[dict[str, object]]:
        """Returns the measurement's columns of one sample for each reading."""
        shared: dict[str, object] = {
            "launch": self.session.id,
            "arm": self.session.arm.name,
            "subtest": self.subtest,
            "iterations": self.iterations,
            "warm_up": self.warm_up,
            "measured_seconds": self.seconds,
        }
        if self.core:
            shared |= asdict(self.core)
        return [
            {**shared, "flags": sorted(self.flags), **vars(reading)} for reading in self.readings
        ]


class Protocol(ABC):
    """Decides how the arms of a cell share the machine, and measures that cell."""

    #: Whether all arms' engines run concurrently, and so have to fit into memory together.
    shares_memory: ClassVar[bool] = False
    purpose: ClassVar[Purpose] = "samples"
    #: The kind of folder that its cells make.
    folder_kind: FolderKind = "costs"
    #: Whether it times work on this machine's cores, so that their state matters.
    watches_the_core: ClassVar[bool] = False
    #: Why it cannot keep its work to one state of the core.
    why_any_state: ClassVar[str | None] = None
    #: Whether arms that differ little may run in one browser.
    shares_browsers = False
    #: Whether the next cell's pages may be opened and warmed up while a cell is measured.
    may_prepare_ahead = False
    #: Unless all rounds are alike, few subtests are repeated until a round has this many cells.
    least_in_round = 5
    #: By cells, a study goes on until each subtest has this many.
    least_cells = 1
    #: What was asked of its instrument. The manifest keeps it, so that a resume means the same.
    options: BaseModel | None = None
    #: The runner sets this, for an instrument that builds on its earlier cells.
    store: "Store"

    def __init__(self, workload: Workload, cores: Cores | None = None) -> None:
        self.workload = workload
        self.cores = cores or Cores.choose()
        self.core = MeasuringCore(self.cores)
        #: The metric that score loss is computed from.
        self.metric = workload.whole_metric
        #: The subtests that a whole round has samples of.
        self.sample_names = workload.subtests
        #: What cannot be read here, with the reasons.
        self.unavailable = dict(workload.unavailable)

    def cells(self) -> list[PlannedCell]:
        """Returns each different cell once."""
        return [
            PlannedCell(name, cores) for name in self.sample_names for cores in self.workload.cores
        ]

    def replicates(self, subtest: str) -> float:
        """Returns how many cells that subtest gets for each one of a usual subtest."""
        return 1

    def cell_of(self, sample: Sample) -> PlannedCell:
        """Returns the cell that gave a stored sample."""
        cores = int(sample.factors.get("cores", 0))
        return PlannedCell(sample.subtest, cores or None)

    def to_launch(self, arms: Sequence[Arm]) -> list[Arm]:
        """Returns a round's arms with whatever the instrument needs of their launches."""
        return list(arms)

    def begin(self, sessions: Sequence[Session]) -> None:
        """Starts the sessions of a launch, before its first cell."""
        at_once(sessions, Session.start)

    def launch_seconds(self, arms: int) -> float:
        """Guesses the time of a launch, for the forecast."""
        seconds_for_one = 1.5 if self.shares_memory else 0.1
        return arms * seconds_for_one

    @abstractmethod
    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        """Guesses the time of a cell, for the forecast."""

    @abstractmethod
    def measure(self, cell: PlannedCell, sessions: Sequence[Session], /) -> list[Measurement]:
        """Measures one cell. The sessions come in random order."""
