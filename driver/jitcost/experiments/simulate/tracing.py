"""The instrument of `simulate`: it counts every arm, and traces the same regions of each."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitasm.decode.record_names import Function
from jitasm.execution.mix import KINDS, Census, Mix, Values
from jitasm.execution.owners import Owners
from jitasm.execution.regions import Chosen, Describer, choose
from jitasm.execution.stream import Numbers
from jitasm.traces import map_of
from jitcost.arms.cell import Part
from jitcost.arms.session import Session, at_once
from jitcost.core.errors import BadInput
from jitcost.experiments.capture.document import file_name
from jitcost.experiments.capture.exact import ExactCounting, InstructionCounter
from jitcost.experiments.capture.instrumented import InstrumentedPage, WarmUp
from jitcost.experiments.capture.native import Layouts
from jitcost.experiments.capture.spool import Spool, scratch_file
from jitcost.experiments.simulate import cutting
from jitcost.experiments.simulate.recording import (
    Candidate,
    PageRecording,
    Surroundings,
    follow,
    gather,
)
from jitstats.kinds.simulation.record import ClassRate, FunctionShare, Region, Regions, RegionTrace

#: A function with a smaller percentage of both the work and the trace is not listed.
_LISTED_PCT = 1


class Order(NamedTuple):
    """What to trace in one cell."""

    #: The regions are chosen in this session.
    lead: Session
    regions: int
    #: The length of a region, in instructions.
    length: int
    #: The results folder, and the name of the folder in it for the traces.
    results: Path
    folder: str


class _LeadRegion(NamedTuple):
    """A region that was chosen in the lead arm, with what it takes to find it in the others."""

    #: Its number in the subtest.
    number: int
    region: Region
    candidate: Candidate
    #: The function that each of its ticks is in.
    pattern: Numbers


def _instructions_in(tallies: Values) -> Values:
    """Returns the instructions of one tally of a census, or of each of several."""
    by_function = tallies[..., len(KINDS) :]
    return np.asarray(by_function.sum(axis=-1))


def _function_shares(exact: Mix, traced: Mix) -> list[FunctionShare]:
    shares = []
    for function, exact_pct in exact.functions.items():
        traced_pct = traced.functions.get(function, 0)
        if max(exact_pct, traced_pct) >= _LISTED_PCT:
            share = FunctionShare(
                name=function.name,
                file=function.file,
                line=function.line,
                exact_pct=exact_pct,
                traced_pct=traced_pct,
            )
            shares.append(share)
    return shares


def _class_rates(exact: Mix, traced: Mix) -> dict[str, ClassRate]:
    return {
        kind: ClassRate(exact_per_1000=rate, traced_per_1000=traced.classes[kind])
        for kind, rate in exact.classes.items()
        if rate
    }


class RegionTracer(InstructionCounter):
    """Chooses weighted regions in the lead arm, and writes the same work of each arm as traces."""

    #: This is known once the cell has ended.
    result: Regions

    def __init__(
        self,
        exact: ExactCounting,
        layouts: Layouts,
        horizon: int,
        resources: ExitStack,
        order: Order,
    ) -> None:
        super().__init__(exact, layouts, horizon, resources)
        self._order = order
        #: For each part, the iterations that were traced.
        self.iterations: list[int] = []
        #: For each arm, its traces and their maps, by path below the results folder.
        self.files: dict[str, dict[str, bytes]] = defaultdict(dict)
        self._describers: dict[Session, Describer] = {}
        self._regions: list[Region] = []
        #: For each part, each arm's instructions in the whole stretch.
        self._instructions: list[dict[str, int]] = []
        #: For each region, how often each of the lead's basic blocks ran in it.
        self._times: list[Numbers] = []
        #: The functions of all pages, numbered alike.
        self._functions: dict[Function, int] = {}

    def _recording(self, session: Session, resources: ExitStack) -> PageRecording:
        page = self.pages[session]
        if session not in self._describers:
            self._describers[session] = Describer(page.blocks, 0)
        spool = Spool(scratch_file(self._order.results, resources))
        return PageRecording(page, self._describers[session], spool, self._order.length)

    def _labels(self, census: Census) -> Numbers:
        """Returns the function of each basic block, by a number that is the same in every page."""
        for function in census.functions:
            self._functions.setdefault(function, len(self._functions))
        numbers = np.array([self._functions[function] for function in census.functions])
        return numbers[census.function_numbers]

    def _write(
        self, recording: PageRecording, owners: Owners, cut: cutting.Cut, number: int
    ) -> RegionTrace:
        """Adds the trace of one region to an arm's files, and describes it."""
        arm = recording.page.session.arm.name
        name = f"{self._order.folder}/{number:02d}-{file_name(arm)}.xz"
        encoded = cutting.encode(recording, owners, cut)
        self.files[arm][name] = encoded.trace
        self.files[arm][str(map_of(Path(name)))] = encoded.map
        return RegionTrace(file=name, warm_up=encoded.warm_up, instructions=encoded.instructions)

    def _choose(
        self, lead: PageRecording, part: Part
    ) -> tuple[Owners, Census, list[tuple[Candidate, Chosen]]]:
        """Runs the lead's stretch, and returns its code, and the regions that were chosen."""
        counted_before = lead.page.counting.times()
        signatures, candidates = gather(lead, part.index, self.warm, seed=part.index)
        if not candidates:
            raise BadInput(
                "no region of this work could be found again in another arm: it is too short, or "
                "has neither loops nor stores. "
                "Give fewer --instructions, or more work in each call."
            )
        owners = lead.page.owners(part.content.scripts)
        census = Census(lead.page.blocks, owners)
        exact = census.tally(lead.page.counting.times()) - census.tally(counted_before)
        exact_shares = exact / _instructions_in(exact)
        paths = (cutting.between_ticks(lead, candidate) for candidate in candidates)
        tallies = np.array([census.tally(np.bincount(path)) for path in paths])
        candidate_shares = tallies / _instructions_in(tallies)[:, np.newaxis]
        positions = np.array([candidate.position for candidate in candidates])
        count = max(self._order.regions // part.count, 1)
        choices = choose(signatures, positions, candidate_shares, exact_shares, count, part.index)
        return owners, census, [(candidates[choice.candidate], choice) for choice in choices]

    def _trace_lead(self, lead: PageRecording, part: Part) -> list[_LeadRegion]:
        """Chooses a part's regions, and writes the lead's trace of each."""
        session = lead.page.session
        with session.naming_failures():
            owners, census, choices = self._choose(lead, part)
        labels = self._labels(census)
        chosen = []
        for candidate, choice in choices:
            number = len(self._regions)
            cut, pattern = cutting.cut_lead(lead, candidate, labels)
            region = Region(benchmark=part.index, weight=choice.weight, stratum=choice.stratum)
            region.traces[session.arm.name] = self._write(lead, owners, cut, number)
            self._regions.append(region)
            self._times.append(np.bincount(cut.burst.path[cut.begin : cut.end]))
            chosen.append(_LeadRegion(number, region, candidate, pattern))
        return chosen

    def _trace_other(
        self,
        other: PageRecording,
        part: Part,
        chosen: Sequence[_LeadRegion],
        surroundings: Sequence[Surroundings],
    ) -> None:
        """Finds each of the lead's regions in another arm, and writes that arm's trace of it."""
        arm = other.page.session.arm.name
        owners = other.page.owners(part.content.scripts)
        labels = self._labels(Census(other.page.blocks, owners))
        for lead, around in zip(chosen, surroundings, strict=True):
            cut, same = cutting.cut_other(other, around, lead.candidate, lead.pattern, labels)
            traced = self._write(other, owners, cut, lead.number)
            lead.region.traces[arm] = traced.model_copy(update={"same_work_pct": 100 * same})

    def read(self, part: Part) -> WarmUp:
        with ExitStack() as resources:
            recordings = {session: self._recording(session, resources) for session in self.pages}
            for recording in recordings.values():
                recording.begin_sampling(self.warm, 1 / part.count)
            chosen = self._trace_lead(recordings[self._order.lead], part)
            candidates = [region.candidate for region in chosen]
            surroundings = {}

            def run_other(session: Session) -> None:
                recording = recordings[session]
                surroundings[session] = follow(recording, part.index, self.warm, candidates)

            others = [session for session in recordings if session is not self._order.lead]
            if others:
                at_once(others, run_other)
            for session in others:
                with session.naming_failures():
                    self._trace_other(recordings[session], part, chosen, surroundings[session])
        self.iterations.append(self.warm.iterations)
        self._instructions.append(
            {session.arm.name: recording.instructions for session, recording in recordings.items()}
        )
        return self.warm

    def finish(self, page: InstrumentedPage, owners: Owners) -> None:
        """Weighs the parts by their instructions, and holds the lead's regions to its counts."""
        if page.session is not self._order.lead:
            return
        arm = page.session.arm.name
        part_sizes = [by_arm[arm] for by_arm in self._instructions]
        for region in self._regions:
            region.weight *= part_sizes[region.benchmark] / sum(part_sizes)
        census = Census(page.blocks, owners)
        tallies = np.array([census.tally(times) for times in self._times])
        weights = np.array([region.weight for region in self._regions])
        traced = census.mix((weights / _instructions_in(tallies)) @ tallies)
        exact = census.mix(census.tally(page.counting.times()))
        self.result = Regions(
            lead=arm,
            regions=self._regions,
            instructions=self._instructions,
            functions=_function_shares(exact, traced),
            classes=_class_rates(exact, traced),
            differences=exact.differences(traced),
        )
