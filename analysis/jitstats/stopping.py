"""When a study ends: on the width of its intervals, and never on significance."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jitstats import core
from jitstats._cells import LEAST_BLOCKS
from jitstats.format import Manifest
from jitstats.intervals import Interval

#: Where only whole rounds count, this many are needed. With fewer, stopping on width no longer covers 95%.
MIN_ROUNDS = 10


def least_rounds(attribution: bool) -> int:
    """In an attribution, two rounds make one unit."""
    return MIN_ROUNDS * (2 if attribution else 1)


def least_rounds_by_cells(replicates: Mapping[str, float], least_cells: int) -> int:
    """Returns the rounds that give each subtest so many cells, and that show what a round's cells share."""
    return max(LEAST_BLOCKS, math.ceil(least_cells / min(replicates.values())))


def enough_rounds(manifest: Manifest) -> dict[str, int]:
    """Returns the rounds that each arm needs before its interval is believed. With fewer, a result is rough.

    Unless the core is the study's own, SSBD's cost moves with the neighbours from launch to launch.
    Such an arm needs as many rounds as a study of whole rounds does: fewer agree by chance too often.
    """
    least = manifest.least_rounds
    if manifest.schedule == "rounds":
        least = least_rounds(bool(manifest.attribution))
    needed = {arm.name: least for arm in manifest.arms}
    if manifest.kind == "study" and core.state_of(manifest) != "own":
        for arm in manifest.arms:
            if arm.wanted.get("ssbd") != manifest.arms[0].wanted.get("ssbd"):
                needed[arm.name] = max(least, MIN_ROUNDS)
    return needed


def _widest(losses: Sequence[Interval]) -> float:
    return max((loss.half_width for loss in losses), default=0.0)


@dataclass(frozen=True)
class StoppingRule:
    precision_pct: float
    budget_seconds: float | None = None
    #: Run exactly this many, whatever the precision.
    rounds: int | None = None
    least: int = MIN_ROUNDS

    def decide(self, rounds: int, losses: Sequence[Interval]) -> str | None:
        """Returns why to stop now, or None to go on. The runner keeps to the budget."""
        if self.rounds is not None:
            return "rounds" if rounds >= self.rounds else None
        if rounds >= self.least and _widest(losses) <= self.precision_pct:
            return "precision"
        return None
