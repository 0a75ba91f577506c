"""Cuts a region out of the lead arm's recording, and the same work out of another arm's."""

import io
import lzma
from typing import NamedTuple

import numpy as np

from jitasm.execution import regions
from jitasm.execution.champsim import ChampSimWriter
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Burst, Numbers
from jitcost.core.errors import LaunchFailure
from jitcost.experiments.simulate.recording import (
    WARM_UP_INTERVALS,
    Candidate,
    PageRecording,
    Surroundings,
)


class Cut(NamedTuple):
    """A region with its warm-up. The region begins and ends at these places on the path."""

    burst: Burst
    begin: int
    end: int


class EncodedCut(NamedTuple):
    """The files of a cut, and its instructions before and in the region."""

    trace: bytes
    map: bytes
    warm_up: int
    instructions: int


def _places_of_ticks(recording: PageRecording, path: Numbers) -> Numbers:
    """Returns, for each tick on a path, the place of the basic block that has it."""
    ticks = recording.describer.ticks(path)
    return np.repeat(np.arange(len(ticks)), ticks)


def between_ticks(lead: PageRecording, candidate: Candidate) -> Numbers:
    """Returns the part of an interval's path that would be its region."""
    path = lead.spool.path(candidate.step, candidate.number)
    places = _places_of_ticks(lead, path)
    return path[places[0] : places[-1]]


def cut_lead(lead: PageRecording, region: Candidate, labels: Numbers) -> tuple[Cut, Numbers]:
    """Returns a region from its first tick to its last, and the function that each tick is in.

    `labels` has the function of each basic block.
    """
    numbers = range(region.number - WARM_UP_INTERVALS, region.number + 1)
    burst = lead.spool.burst(region.step, numbers, lead.page.blocks.sizes)
    start = len(burst.path) - len(lead.spool.path(region.step, region.number))
    places = start + _places_of_ticks(lead, burst.path[start:])
    return Cut(burst, int(places[0]), int(places[-1])), labels[burst.path[places]]


def cut_other(
    other: PageRecording, around: Surroundings, region: Candidate, pattern: Numbers, labels: Numbers
) -> tuple[Cut, float]:
    """Returns the same work in another arm, and the share of its ticks in the same function.

    `pattern` has the function of each of the lead's ticks, and `labels` that of each basic block.
    """
    sizes = other.page.blocks.sizes
    burst = other.spool.burst(region.step, around.numbers, sizes)
    places = _places_of_ticks(other, burst.path)
    latest = len(places) - len(pattern)
    if latest < 0:
        raise LaunchFailure("it did far less work than the arm in which the regions were chosen")
    instructions_until_tick = sizes[burst.path].cumsum()[places]
    half_a_warm_up = WARM_UP_INTERVALS * other.length / 2
    earliest = min(int(instructions_until_tick.searchsorted(half_a_warm_up)), latest)
    expected = region.first_tick - around.first_tick
    functions = labels[burst.path[places]]
    match = regions.align(pattern, functions, expected, range(earliest, latest + 1))
    begin = int(places[match.offset])
    end = int(places[match.offset + len(pattern) - 1])
    return Cut(burst, begin, end), match.same


def encode(recording: PageRecording, owners: Owners, cut: Cut) -> EncodedCut:
    """Makes a trace that ends with the region, and has at most the usual warm-up before it."""
    blocks = recording.page.blocks
    # The instructions before each place on the path.
    starts = np.append(0, blocks.sizes[cut.burst.path].cumsum())
    first = int(starts.searchsorted(starts[cut.begin] - WARM_UP_INTERVALS * recording.length))
    skipped = starts[first]
    burst = cut.burst._replace(path=cut.burst.path[first:], accesses=cut.burst.accesses[skipped:])
    trace = io.BytesIO()
    with lzma.open(trace, "wb", preset=0) as stream:
        writer = ChampSimWriter(blocks, stream)
        writer.add(burst, int(starts[cut.end] - skipped))
    text = io.StringIO()
    writer.write_map(owners, text)
    warm_up = int(starts[cut.begin] - skipped)
    return EncodedCut(trace.getvalue(), text.getvalue().encode(), warm_up, writer.written - warm_up)
