"""Keeps a random sample of short regions of a run, from which the gadget statistics are made.

Which instructions are guards is known only when the run has ended. So a region holds all that any
guard in it could need.
"""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitasm.capture.gadgets import L1, REACH, WINDOWS
from jitasm.execution import lru
from jitasm.execution.stream import Blocks, Burst, Numbers

#: The tool notes the addresses of so many instructions of a burst. The region lies at their end,
#: and the others warm the L1.
SAMPLE_INSTRUCTIONS = 100_000
_REGION_INSTRUCTIONS = 10_000
#: No region is kept until so many instructions have warmed the L1.
_LEAST_WARM_UP = 50_000
#: A subtest gets about this many regions at most.
_MOST_REGIONS = 300
#: The instructions that are kept before a region: a window, and the checks of its first guards.
_LEAD_IN = max(WINDOWS) + REACH
_L1_SETS = L1["bytes"] // L1["line_bytes"] // L1["ways"]
#: Enough of the most recent lines to fill every set.
_KEPT_LINES = 16 * _L1_SETS * L1["ways"]
_NOTHING = np.empty(0, np.int64)


class Region(NamedTuple):
    #: The blocks that ran since the last region's path, each once, in the order of last use.
    skipped: Numbers
    #: The blocks of the region, with some before and after it.
    path: Numbers
    #: The region's own instructions among those of the path.
    measured: range
    #: For each instruction of the path, the address that it read or else wrote, or 0.
    addresses: NDArray[np.uint64]
    #: For each instruction of the path, whether it read a line that was not in the L1.
    missed_l1: NDArray[np.bool_]
    #: This is inversely proportional to an instruction's chance of lying in a region.
    weight: int


class RegionSampler:
    """Is offered every burst of one process, in order."""

    def __init__(self, blocks: Blocks) -> None:
        self.regions: list[Region] = []
        self._blocks = blocks
        self._random = random.Random(0)
        self._chance = 1.0
        self._weight = 1
        self._burst_length = 0
        self._skipped = _NOTHING
        #: The lines of earlier samples, with which the next one's warm-up begins.
        self._lines = _NOTHING
        self._warmed = 0

    def begin_stretch(self, instructions: int, burst_length: int, share: float) -> None:
        """Prepares for about so many instructions, which get that share of the regions."""
        self._burst_length = burst_length
        self._chance = min(_MOST_REGIONS * share * burst_length / instructions, 1.0)
        self._weight = round((burst_length + SAMPLE_INSTRUCTIONS) / self._chance)

    def _skip(self, path: Numbers) -> None:
        self._skipped = lru.last_uses(np.append(self._skipped, path))

    def _missed_l1(self, accesses: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Runs loads and stores through the L1, and tells which instructions' loads missed."""
        addresses = accesses.ravel()
        used = np.flatnonzero(addresses)
        new_lines = (addresses[used] // L1["line_bytes"]).astype(np.int64)
        lines = np.append(self._lines, new_lines)
        depths = lru.stack_depths(lines, _L1_SETS, L1["ways"])
        missed = np.zeros(len(addresses), bool)
        missed[used] = depths[len(self._lines) :] == L1["ways"]
        self._lines = lru.last_uses(lines)[-_KEPT_LINES:]
        return missed.reshape(accesses.shape)[:, 0]

    def offer(self, burst: Burst) -> None:
        if self._random.random() < self._chance:
            self._keep_region(burst)
        else:
            self._skip(burst.path)

    def offer_pieces(self, pieces: Sequence[Burst]) -> None:
        """Takes consecutive short bursts, which have all their accesses, for one burst."""
        path = np.concatenate([piece.path for piece in pieces])
        if self._random.random() >= self._chance:
            self._skip(path)
            return
        sample_end = self._random.randrange(self._burst_length + SAMPLE_INSTRUCTIONS)
        bounds = np.cumsum([0, *(len(piece.accesses) for piece in pieces)])
        first = int(bounds[1:-1].searchsorted(sample_end - SAMPLE_INSTRUCTIONS, "right"))
        end = int(bounds[1:-1].searchsorted(sample_end)) + 1
        burst = pieces[-1]._replace(
            path=path,
            accesses=np.concatenate([piece.accesses for piece in pieces[first:end]]),
            sample_end=sample_end,
            first_noted=int(bounds[first]),
        )
        self._keep_region(burst)

    def _keep_region(self, burst: Burst) -> None:
        """Keeps the region at the end of a burst's sample, if the burst has room for one there."""
        starts = np.append(0, self._blocks.sizes[burst.path].cumsum())
        begin = max(burst.sample_end - REACH - _REGION_INSTRUCTIONS, _LEAD_IN)
        end = min(burst.sample_end, int(starts[-1])) - REACH
        if begin >= end:
            self._skip(burst.path)
            return

        first_block = int(starts.searchsorted(begin - _LEAD_IN, "right")) - 1
        end_block = int(starts.searchsorted(end + REACH))
        first = int(starts[first_block])
        length = int(starts[end_block]) - first
        noted = burst.accesses[: first + length - burst.first_noted][-SAMPLE_INSTRUCTIONS:]
        missed_l1 = self._missed_l1(noted)
        self._warmed += len(noted)
        if self._warmed - length < _LEAST_WARM_UP:
            self._skip(burst.path)
            return

        read, written = noted[-length:].T
        self._skip(burst.path[:first_block])
        region = Region(
            skipped=self._skipped,
            path=burst.path[first_block:end_block].copy(),
            measured=range(begin - first, end - first),
            addresses=np.where(read, read, written),
            missed_l1=missed_l1[-length:].copy(),
            weight=self._weight,
        )
        self.regions.append(region)
        self._skipped = lru.last_uses(burst.path[end_block:])
