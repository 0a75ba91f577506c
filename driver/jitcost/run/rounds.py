"""A round is one launch of some arms, with the cells that the schedule gives it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jitcost.arms.arm import Arm
from jitcost.protocols.base import PlannedCell, Protocol
from jitcost.run.schedule import Schedule
from jitstats.store import cells
from jitstats.store.results import Results


@dataclass(frozen=True)
class Round:
    """One launch of these arms. Round 0 is in no estimate."""

    number: int
    arms: Sequence[Arm]
    schedule: Schedule
    #: Arms that do not fit into memory together run the round in groups.
    group: int = 0

    @property
    def protocol(self) -> Protocol:
        return self.schedule.protocol

    def under(self, protocol: Protocol) -> "Round":
        """Returns the same round under another protocol, such as that of a lane."""
        return replace(self, schedule=replace(self.schedule, protocol=protocol))

    def pending(self, results: Results) -> list[PlannedCell]:
        """Returns the cells that one of its arms has yet to run."""
        names = [arm.name for arm in self.arms]
        return self.schedule.pending(results, self.number, names, self.group)

    def share_done(self, results: Results) -> float:
        """Returns the share of its cells that are stored."""
        return 1 - len(self.pending(results)) / len(self.schedule.cells(self.number))


def finished_rounds(results: Results) -> int:
    """Counts the finished rounds. Once every arm has enough to leave, the baseline's count."""
    table = results.cell_table
    manifest = results.manifest
    if table.whole_rounds:
        return results.rounds
    of_every_arm = cells.finished(table, manifest)
    if of_every_arm < manifest.least_rounds:
        return of_every_arm
    return cells.finished(table, manifest, [manifest.baseline])
