"""What a protocol is: it turns one cell's launched arms into samples."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar, NamedTuple

from jitcost.arms.session import Session, at_once
from jitcost.core.readings import Reading
from jitcost.host.cores import Cores
from jitcost.workloads.base import Workload
from jitstats.format import Sample


class Cell(NamedTuple):
    """What all arms are measured on together. Without a subtest it is the whole workload."""

    subtest: str = ""
    cores: int | None = None


class Measurement(NamedTuple):
    session: Session
    subtest: str
    readings: Sequence[Reading]
    flags: Collection[str]
    iterations: int | None = None
    warm_up: int | None = None
    #: The wall time in which the cell's arms did measured work.
    seconds: float | None = None

    def rows(self) -> list[dict[str, object]]:
        """Its part of each sample."""
        own = {"launch": self.session.id, "arm": self.session.arm.name, "subtest": self.subtest}
        counts: dict[str, object] = {
            "flags": sorted(self.flags),
            "iterations": self.iterations,
            "warm_up": self.warm_up,
        }
        counts["measured_seconds"] = self.seconds
        return [{**own, **counts, **vars(reading)} for reading in self.readings]


class Protocol(ABC):
    #: Whether all arms' engines are up at once, and so have to fit into memory together.
    shares_memory: ClassVar[bool] = False

    def __init__(self, workload: Workload, cores: Cores | None = None) -> None:
        self.workload, self.cores = workload, cores or Cores.choose()
        #: The metric that score loss is computed from, and the subtests that a whole round has samples of.
        self.metric, self.sample_names = workload.whole_metric, workload.subtests
        #: What cannot be read here, with the reasons.
        self.unavailable = dict(workload.unavailable)

    def cells(self) -> list[Cell]:
        """Those of one whole round."""
        return [Cell(name, cores) for name in self.sample_names for cores in self.workload.cores]

    def begin(self, sessions: Sequence[Session]) -> None:
        """Before the first cell of a launch."""
        at_once(sessions, Session.start)

    def cell_of(self, sample: Sample) -> Cell:
        return Cell(sample.subtest, int(sample.factors.get("cores", 0)) or None)

    def launch_seconds(self, arms: int) -> float:
        """A guess."""
        return 0.1 * arms

    @abstractmethod
    def cell_seconds(self, cell: Cell, arms: int) -> float:
        """A guess."""

    def forecast(self, arms: int) -> float:
        """A guess at the seconds of one whole round."""
        return self.launch_seconds(arms) + sum(self.cell_seconds(cell, arms) for cell in self.cells())

    @abstractmethod
    def measure(self, cell: Cell, sessions: Sequence[Session]) -> list[Measurement]:
        """`sessions` come in random order."""
