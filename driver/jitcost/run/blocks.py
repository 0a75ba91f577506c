"""A block is one launch of some arms, with the cells that the schedule gives it."""

from collections.abc import Sequence
from dataclasses import dataclass

from jitcost.arms.arm import Arm
from jitcost.protocols.base import PlannedCell
from jitcost.run.schedule import Schedule
from jitstats.store import cells
from jitstats.store.results import Results


@dataclass(frozen=True)
class Block:
    """One launch of these arms. Flags and JSON keys call it a round, and number 0 is in no estimate."""

    number: int
    arms: Sequence[Arm]
    schedule: Schedule
    #: Arms that do not fit into memory together run the block in groups.
    group: int = 0

    def pending(self, results: Results) -> list[PlannedCell]:
        return self.schedule.pending(
            results, self.number, [arm.name for arm in self.arms], self.group
        )

    def share_done(self, results: Results) -> float:
        return 1 - len(self.pending(results)) / len(self.schedule.cells(self.number))


def finished_blocks(results: Results) -> int:
    """Counts the finished blocks. Once every arm has enough of them to leave, those of the baseline count."""
    blocks, manifest = results.cell_table, results.manifest
    if blocks.whole_rounds:
        return results.rounds
    fewest = cells.finished(blocks, manifest)
    return (
        fewest
        if fewest < manifest.least_rounds
        else cells.finished(blocks, manifest, [manifest.baseline])
    )
