"""The instrument of `explain`: the baseline and copies of the arm do equal work, while the copies change variant.

The samples of the unpatched stretches say where the cost lies, and the times of all say what each variant wins.
"""

import math
import random
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from statistics import fmean

from jitasm.naming import Function
from jitasm.patching import CMOV, LFENCE, SEQUENCE, Patcher, Selection
from jitcost.arms.cell import Instrument, Part
from jitcost.arms.session import Session, at_once
from jitcost.core import defaults
from jitcost.core.interrupts import clock
from jitcost.explain import loads
from jitcost.explain.abilities import Abilities
from jitcost.explain.places import Places
from jitcost.explain.sampled import Sampled, Stretch, Variants, watch_threads
from jitcost.harness.page import Content
from jitcost.host.cores import Cores
from jitcost.protocols.lockstep import on_one_core
from jitstats.explanation import record
from jitstats.explanation.record import CONTROL, REFERENCE, Run, Sites, variant

#: Every estimate is a difference from the reference, so that is run more often than the rest.
_REFERENCES, _FEWEST_REFERENCES = 3, 2
#: With nothing to try, a cell still needs samples.
_PLAIN_STRETCHES = 10
#: CPU seconds of each process: in one stretch, in the stretch that finds the hot code, and at most in a whole cell.
_STRETCH_SECONDS, _SURVEY_SECONDS, _CELL_SECONDS = 0.045, 0.06, 1.5
_FEWEST_RETRIES = 10
_EVERYTHING = Selection("all")
#: These are counts of samples, in the baseline and in the arm.
_InBoth = dict[str, tuple[int, int]]


def latin_square(variants: Sequence[str], copies: int, affordable: int, chance: random.Random) -> list[tuple[str, ...]]:
    """Returns, for each stretch, the variant of each copy of the arm.

    These are rows of a Latin square, so every copy passes through every variant. Where one iteration is so long that
    there would be more stretches than are `affordable`, the copies share the variants out, and each keeps a reference.
    """
    if not variants:
        return [(REFERENCE,) * copies] * min(max(affordable, 1), _PLAIN_STRETCHES)
    if len(variants) + _REFERENCES <= affordable:
        order = chance.sample([*variants, *[REFERENCE] * _REFERENCES], len(variants) + _REFERENCES)
        starts = [copy * len(order) // copies for copy in range(copies)]
        return list(zip(*(order[start:] + order[:start] for start in starts), strict=True))
    order = chance.sample(variants, len(variants)) * 2
    share = min(max(math.ceil(len(variants) / copies), affordable - _FEWEST_REFERENCES), len(variants))
    starts = [copy * len(variants) // copies for copy in range(copies)]
    rows = [order[start : start + share] + [REFERENCE] * _FEWEST_REFERENCES for start in starts]
    return list(zip(*(chance.sample(row, len(row)) for row in rows), strict=True))


@dataclass
class Kept:
    """The stretches of one benchmark that count."""

    runs: list[Run] = field(default_factory=list)
    #: By process.
    unpatched: dict[int, list[Stretch]] = field(default_factory=dict)
    unread: list[float] = field(default_factory=list)
    dropped: int = 0

    def add(self, names: Sequence[str], stretches: Sequence[Stretch]) -> None:
        number = self.runs[-1].stretch + 1 if self.runs else 0
        for process, (name, stretch) in enumerate(zip([REFERENCE, *names], stretches, strict=True)):
            self.runs.append(Run(number, process, name, stretch.cpu_ns))
            if name in (REFERENCE, CONTROL):
                self.unpatched.setdefault(process, []).append(stretch)


def _run_command(pages: Sequence[Sampled], part: int, iterations: int) -> list[Stretch]:
    by_session, done = {page.session: page for page in pages}, dict[Session, Stretch]()
    for page in pages:
        with page.session.naming_failures():
            page.start(part, iterations)

    # Each is read as it finishes: one that is done would otherwise be charged for what it does when idle.
    def finish(session: Session) -> None:
        done[session] = by_session[session].finish(session.page.timeout * len(pages))

    at_once(list(by_session), finish)
    return [done[page.session] for page in pages]


def run_stretch(pages: Sequence[Sampled], part: Part, iterations: int) -> list[Stretch]:
    steps, stretches = [_run_command(pages, part.index, count) for count in part.steps(iterations)], []
    for page, own in zip(pages, zip(*steps, strict=True), strict=True):
        with page.session.naming_failures():
            stretches.append(page.joined(own))
    return stretches


def cross(
    pages: Sequence[Sampled], variants: Variants, schedule: Sequence[Sequence[str]], part: Part, iterations: int
) -> Kept:
    """The first page is the baseline's. Where the code will not hold still, only unpatched stretches are kept."""
    kept, waiting = Kept(), list(schedule)
    copies = pages[1:] if variants else []
    while waiting:
        names, coverages = waiting.pop(0), []
        for page, name in zip(copies, names, strict=False):
            with page.session.naming_failures():
                page.switch(variants, name)
        stretches = run_stretch(pages, part, iterations)
        for page, stretch in zip(copies, stretches[1:], strict=False):
            with page.session.naming_failures():
                coverages.append(page.check(stretch.samples))
        if all(coverage.sound for coverage in coverages):
            kept.add(names, stretches)
            kept.unread += [coverage.unread for coverage in coverages]
            continue
        kept.dropped += 1
        waiting.append(names)
        if kept.dropped > max(len(schedule), _FEWEST_RETRIES):
            for page in copies:
                with page.session.naming_failures():
                    page.switch(variants, REFERENCE)
            plain = cross(pages, {}, [[REFERENCE] * len(copies)] * -(len(schedule) // -3), part, iterations)
            plain.dropped = kept.dropped
            return plain
    return kept


def count_sites(patchers: Sequence[Patcher], selection: Selection) -> Sites:
    counts: Counter[str] = Counter()
    for function, removal in (site for patcher in patchers for site in patcher.sites()):
        is_site = removal.kind != LFENCE
        counts["of"] += is_site
        if selection.takes(removal, function):
            counts["fences"] += not is_site
            counts["replaced"] += bool(removal.cmov)
            counts["incomplete"] += bool(removal.cmov) and not removal.whole
            counts["left_alone"] += is_site and not removal.cmov
    return Sites(**{name: count / len(patchers) for name, count in counts.items()})


def of_function(function: record.Function) -> Selection:
    only = Function(function.name, function.file, function.line, function.column)
    return Selection(f"function:{function.name}", function=function.name, only=only)


class Crossover(Instrument[record.Part]):
    """It serves one cell, whose first session is the baseline's. Functions and loads that it meets join `subtest`."""

    #: These say whether to rank loads too, and whether to test the hottest functions, where none is known to lead.
    ranks_loads = tests_hottest = False

    def __init__(
        self,
        subtest: record.Subtest,
        selections: dict[str, Selection],
        abilities: Abilities,
        cores: Cores,
        chance: random.Random,
        resources: ExitStack,
    ) -> None:
        """`selections` are by the key of their experiment. What is opened for the pages ends with `resources`."""
        self._subtest, self._selections, self._abilities = subtest, selections, abilities
        self._cores, self._chance, self._resources = cores, chance, resources
        self._pages: dict[Session, Sampled] = {}
        self.places = Places(abilities, subtest.functions)
        self.flags: set[str] = set()
        #: This is the wall time of the stretches.
        self.seconds = 0.0

    def open(self, session: Session, content: Content, task: str) -> None:
        session.open(content, task)
        session.instance.keep_code(session.page)
        session.page.call("prime", bytes=defaults.PRIMING_BYTES)
        self._pages[session] = Sampled(session, self._abilities, content.scripts, self._resources)

    def _prepare(self, part: Part, pages: Sequence[Sampled]) -> None:
        """Starts the sampling, and reads the code that a first stretch shows to be hot."""
        iterations, threaded = part.iterations_in(_SURVEY_SECONDS), part.sessions[0].page.content.threaded
        working = [watch_threads(session.page) for session in part.sessions if threaded]
        if threaded:
            part.run(iterations)
        for number, page in enumerate(pages):
            with page.session.naming_failures():
                page.sample(working[number]() if threaded else [page.session.page.pid])
        if part.prepares:
            empty = [_run_command(pages, part.index, 0) for _ in range(defaults.EMPTY_COMMANDS)]
            for page, own in zip(pages, zip(*empty, strict=True), strict=True):
                page.overhead_ns = page.overhead_ns or min(each.cpu_ns for each in own)
        survey = run_stretch(pages, part, iterations) if self._selections else []
        for number, page in enumerate(pages):
            with page.session.naming_failures():
                page.read_code()
                if number and self._selections:
                    page.prepare_patches(survey[number].samples)
                    page.session.task = f"{self._subtest.name}, with its code patched"
        if self.tests_hottest and not part.index:
            functions, places = self._subtest.functions, self.places.count(pages[1], pages[1].code, survey[1:2])
            hottest = [key for key, _ in places.most_common() if key in functions][:2]
            self._selections |= {key: of_function(functions[key]) for key in hottest}

    def read(self, part: Part) -> record.Part:
        pages = [self._pages[session] for session in part.sessions]
        self._prepare(part, pages)
        variants = {
            variant(key, view): (each, view) for key, each in self._selections.items() for view in (CMOV, SEQUENCE)
        }
        iterations, names = part.iterations_in(_STRETCH_SECONDS), [*variants, CONTROL] if variants else []
        if part.content.compiles_anew:
            iterations = 1
        affordable = int(_CELL_SECONDS / (part.iteration_seconds * iterations))
        square = latin_square(names, len(pages) - 1, affordable, self._chance)
        with on_one_core(self._cores, part.sessions, short_turns=True) as flags_so_far:
            began = clock()
            kept = cross(pages, variants, square, part, iterations)
            seconds, flags = clock() - began, set[str]().union(*flags_so_far().values())
        cpu_seconds = fmean(run.cpu_ns for run in kept.runs) / 1e9 / iterations
        if part.is_unsteady(cpu_seconds, seconds / (len(square) + kept.dropped) / iterations):
            flags.add("unsteady")
        self.flags, self.seconds = self.flags | flags, round(self.seconds + seconds, 3)
        counts, runtime, by_load = self._count(pages, kept)
        if variants:
            self._leave_a_patched_result(self._chance.choice(pages[1:]), part.index)
        return record.Part(
            iterations=iterations,
            runs=kept.runs,
            baseline=dict(counts[0]),
            arm=dict(sum(counts[1:], Counter[str]())),
            loads=dict(by_load),
            runtime=dict(runtime),
            dropped=kept.dropped,
            unread=fmean(kept.unread or [0]),
            disturbed="disturbed" in flags,
        )

    def cell(self, parts: list[record.Part]) -> record.Cell:
        patchers = [page.patcher for page in self._pages.values() if page.patcher]
        sites = {key: count_sites(patchers, each) for key, each in self._selections.items()}
        return record.Cell(parts=parts, sites=sites)

    def _count(self, pages: Sequence[Sampled], kept: Kept) -> tuple[list[Counter[str]], _InBoth, _InBoth]:
        """Returns the samples of each process by place, and then those in the runtime and those by load."""
        counts, in_runtime, processes = [], [], []
        for process, page in enumerate(pages):
            with page.session.naming_failures():
                code = page.all_code()
            stretches = kept.unpatched[process]
            if process:
                self.places.note_code(page, code, stretches)
            counts.append(self.places.count(page, code, stretches))
            in_runtime.append(self.places.count_runtime(page, code, stretches))
            processes.append((code, [sample for stretch in stretches for sample in stretch.samples]))
        baseline, arm = in_runtime[0], sum(in_runtime[1:], Counter[str]())
        by_load = loads.sampled(processes, self._subtest.loads) if self.ranks_loads else {}
        return counts, {key: (baseline[key], arm[key]) for key in baseline | arm}, by_load

    def _leave_a_patched_result(self, page: Sampled, part: int) -> None:
        """A workload may check only its last result. So that one comes from code with the edits of all variants."""
        with page.session.naming_failures():
            page.switch({"": (_EVERYTHING, SEQUENCE)}, "")
            page.session.page.call("run", part=part, iterations=1)
