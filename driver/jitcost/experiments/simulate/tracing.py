"""The instrument of `simulate`: it counts every arm, and writes the same weighted regions of each as traces."""

import io
import lzma
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from jitasm.decode.record_names import Function
from jitasm.execution import mix
from jitasm.execution import regions as _regions
from jitasm.execution.champsim import ChampSimWriter
from jitasm.execution.mix import Census
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Burst, Numbers
from jitasm.naming.scripts import Layout
from jitasm.traces import map_of
from jitcost.arms.cell import Part
from jitcost.arms.session import Session, at_once
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.experiments.capture import document
from jitcost.experiments.capture.exact import Counting, Exact
from jitcost.experiments.capture.spool import Spool
from jitcost.experiments.capture.valgrind import Instrumented, Warm
from jitcost.experiments.simulate import recording
from jitcost.experiments.simulate.recording import (
    WARM_UP_INTERVALS,
    Candidate,
    Recording,
    Surroundings,
)
from jitstats.kinds.simulation.record import ClassRate, FunctionShare, Region, Regions, RegionTrace

#: A function with a smaller percentage of both the work and the trace is not listed.
_LISTED_PCT = 1


class _Cut(NamedTuple):
    """A region with its warm-up. The region begins and ends at these places on the path."""

    burst: Burst
    begin: int
    end: int


@dataclass
class _Traced:
    """This is what one page's cell has gathered."""

    page: Instrumented
    describer: _regions.Describer
    files: dict[str, bytes] = field(default_factory=dict)


def _places_of_ticks(ticks: Numbers) -> Numbers:
    """Returns, for each tick, the place on the path of the block that has it."""
    return np.repeat(np.arange(len(ticks)), ticks)


def _between_ticks(lead: Recording, candidate: Candidate) -> Numbers:
    """Returns the part of an interval's path that would be its region."""
    path = lead.spool.path(candidate.step, candidate.number)
    places = np.flatnonzero(lead.describer.ticks(path))
    return path[places[0] : places[-1]]


class Order(NamedTuple):
    """This says what to trace in one cell."""

    #: The regions are chosen in this session.
    lead: Session
    regions: int
    #: This is the length of a region, in instructions.
    length: int
    #: These are the results folder, and the name of the folder in it for the traces.
    results: Path
    folder: str


class Tracing(Counting):
    #: This is known once the cell has ended.
    result: Regions

    def __init__(
        self,
        exact: Exact,
        layouts: Mapping[Session, Layout | None],
        horizon: int,
        resources: ExitStack,
        order: Order,
    ) -> None:
        super().__init__(exact, layouts, horizon, resources)
        self._lead, self._count, self._length, self._results, self._folder = order
        #: For each benchmark, these are the iterations that were traced.
        self.iterations: list[int] = []
        self.traced: dict[Session, _Traced] = {}
        self.regions: list[Region] = []
        #: For each benchmark, these are each arm's instructions in the whole stretch.
        self._instructions: list[dict[str, int]] = []
        #: For each region, this is how often each of the lead's blocks ran in it.
        self._times: list[Numbers] = []
        #: These are the functions of all pages, numbered alike.
        self._functions: dict[Function, int] = {}

    def _recording(self, session: Session, resources: ExitStack) -> Recording:
        page = self.pages[session]
        own = self.traced.setdefault(session, _Traced(page, _regions.Describer(page.blocks, 0)))
        spool = Spool(resources.enter_context(TemporaryFile(dir=self._results)))  # noqa: SIM115
        return Recording(page, own.describer, spool, self._length)

    def _labels(self, census: Census) -> Numbers:
        """Returns the function of each block, by a number that is the same in every page."""
        numbers = [
            self._functions.setdefault(each, len(self._functions)) for each in census.functions
        ]
        return np.array(numbers)[census.function_numbers]

    def _write(self, own: Recording, owners: Owners, cut: _Cut, number: int) -> RegionTrace:
        """Writes a region's trace, which ends with the region and has at most the usual warm-up before it."""
        session, path = own.page.session, cut.burst.path
        starts = np.append(0, own.page.blocks.sizes[path].cumsum())
        first = int(starts.searchsorted(starts[cut.begin] - WARM_UP_INTERVALS * self._length))
        burst = cut.burst._replace(path=path[first:], accesses=cut.burst.accesses[starts[first] :])
        with lzma.open(content := io.BytesIO(), "wb", preset=0) as stream:
            writer = ChampSimWriter(own.page.blocks, stream)
            writer.add(burst, int(starts[cut.end] - starts[first]))
        writer.write_map(owners, text := io.StringIO())
        name = f"{self._folder}/{number:02d}-{document.arm_folder(Path(), session.arm.name)}.xz"
        self.traced[session].files |= {
            name: content.getvalue(),
            str(map_of(Path(name))): text.getvalue().encode(),
        }
        warm_up = int(starts[cut.begin] - starts[first])
        return RegionTrace(file=name, warm_up=warm_up, instructions=writer.written - warm_up)

    def _choose(
        self, lead: Recording, part: Part
    ) -> tuple[Owners, Census, list[tuple[Candidate, float]]]:
        counted_before = lead.page.counting.times()
        signatures, candidates = recording.gather(lead, part.index, self.warm, part.index)
        if not candidates:
            raise BadInput(
                "no region of this work could be found again in another arm: it is too short, or has neither loops "
                "nor stores. Give fewer --instructions, or more work in each call."
            )
        owners = lead.page.owners(part.content.scripts)
        census = Census(lead.page.blocks, owners)
        exact = census.tally(lead.page.counting.times()) - census.tally(counted_before)
        tallies = np.array(
            [census.tally(np.bincount(_between_ticks(lead, each))) for each in candidates]
        )
        kinds, count = len(mix.KINDS), max(self._count // part.count, 1)
        shares = (
            tallies / tallies[:, kinds:].sum(axis=1, keepdims=True),
            exact / exact[kinds:].sum(),
        )
        positions = np.array([each.position for each in candidates])
        chosen = _regions.choose(signatures, positions, *shares, count, part.index)
        return owners, census, [(candidates[each.candidate], each.weight) for each in chosen]

    def _cut_lead(
        self, lead: Recording, region: Candidate, labels: Numbers
    ) -> tuple[_Cut, Numbers]:
        """Returns the region from its first tick to its last, and the function that each of its ticks is in."""
        numbers = range(region.number - WARM_UP_INTERVALS, region.number + 1)
        burst = lead.spool.burst(region.step, numbers, lead.page.blocks.sizes)
        start = len(burst.path) - len(lead.spool.path(region.step, region.number))
        places = start + _places_of_ticks(lead.describer.ticks(burst.path[start:]))
        return _Cut(burst, int(places[0]), int(places[-1])), labels[burst.path[places]]

    def _cut_other(
        self,
        own: Recording,
        around: Surroundings,
        region: Candidate,
        pattern: Numbers,
        labels: Numbers,
    ) -> tuple[_Cut, float]:
        """Returns the same work in another arm, and the share of its ticks that are in the same function there."""
        burst = own.spool.burst(region.step, around.numbers, own.page.blocks.sizes)
        places = _places_of_ticks(own.describer.ticks(burst.path))
        if (last := len(places) - len(pattern)) < 0:
            raise LaunchFailure(
                "it did far less work than the arm in which the regions were chosen"
            )
        before = own.page.blocks.sizes[burst.path].cumsum()[places]
        first = min(int(before.searchsorted(WARM_UP_INTERVALS * self._length / 2)), last)
        expected = region.first_tick - around.first_tick
        match = _regions.align(
            pattern, labels[burst.path[places]], expected, range(first, last + 1)
        )
        return _Cut(
            burst, int(places[match.offset]), int(places[match.offset + len(pattern) - 1])
        ), match.same

    def read(self, part: Part) -> Warm:
        with ExitStack() as resources:
            recordings = {session: self._recording(session, resources) for session in self.pages}
            lead, others = (
                recordings[self._lead],
                [each for each in recordings if each is not self._lead],
            )
            with self._lead.naming_failures():
                owners, census, chosen = self._choose(lead, part)
            regions = [Region(benchmark=part.index, weight=weight) for _, weight in chosen]
            labels, patterns, found = self._labels(census), [], {}
            for number, ((candidate, _), region) in enumerate(
                zip(chosen, regions, strict=True), len(self.regions)
            ):
                cut, pattern = self._cut_lead(lead, candidate, labels)
                region.traces[self._lead.arm.name] = self._write(lead, owners, cut, number)
                patterns.append(pattern)
                self._times.append(np.bincount(cut.burst.path[cut.begin : cut.end]))

            def follow(session: Session) -> None:
                found[session] = recording.follow(
                    recordings[session], part.index, self.warm, [c for c, _ in chosen]
                )

            if others:
                at_once(others, follow)
            for session in others:
                with session.naming_failures():
                    self._add_other(
                        recordings[session], part, found[session], chosen, patterns, regions
                    )
        self.regions += regions
        self.iterations.append(self.warm.iterations)
        self._instructions.append(
            {session.arm.name: each.instructions for session, each in recordings.items()}
        )
        return self.warm

    def _add_other(
        self,
        own: Recording,
        part: Part,
        surroundings: Sequence[Surroundings],
        chosen: Sequence[tuple[Candidate, float]],
        patterns: Sequence[Numbers],
        regions: Sequence[Region],
    ) -> None:
        owners = own.page.owners(part.content.scripts)
        labels = self._labels(Census(own.page.blocks, owners))
        for at, region in enumerate(regions):
            cut, same = self._cut_other(own, surroundings[at], chosen[at][0], patterns[at], labels)
            stretch = self._write(own, owners, cut, len(self.regions) + at)
            region.traces[own.page.session.arm.name] = stretch.model_copy(
                update={"same_work_pct": 100 * same}
            )

    def finish(self, page: Instrumented, owners: Owners) -> None:
        """Weighs the benchmarks by their instructions, and holds the lead's regions against its exact counts."""
        if page.session is not self._lead:
            return
        census, arm = Census(page.blocks, owners), page.session.arm.name
        sizes = np.array([each[arm] for each in self._instructions])
        for region in self.regions:
            region.weight *= float(sizes[region.benchmark] / sizes.sum())
        tallies = np.array([census.tally(times) for times in self._times])
        weights = np.array([each.weight for each in self.regions]) / tallies[
            :, len(mix.KINDS) :
        ].sum(axis=1)
        exact, traced = (
            census.mix(census.tally(page.counting.times())),
            census.mix(weights @ tallies),
        )
        shares = [
            (each, pct, traced.functions.get(each, 0)) for each, pct in exact.functions.items()
        ]
        self.result = Regions(
            lead=arm,
            regions=self.regions,
            instructions=self._instructions,
            functions=[
                FunctionShare(
                    name=each.name, file=each.file, line=each.line, exact_pct=pct, traced_pct=own
                )
                for each, pct, own in shares
                if max(pct, own) >= _LISTED_PCT
            ],
            classes={
                kind: ClassRate(exact_per_1000=rate, traced_per_1000=traced.classes[kind])
                for kind, rate in exact.classes.items()
                if rate
            },
            differences=exact.differences(traced),
        )
