"""The instrument of `explain`: the baseline and copies of the arm do equal work, while the copies change variant.

The samples of the unpatched stretches say where the cost lies, and the times of all say what each variant wins.
"""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from statistics import fmean

from jitasm.decode.tiers import OPTIMISING, tier_of
from jitasm.patching.live import Patcher
from jitasm.patching.replacements import LFENCE
from jitasm.patching.selection import FENCE, SEQUENCE, Selection
from jitcost.arms.cell import Instrument, Part
from jitcost.arms.session import Session, at_once
from jitcost.core import defaults
from jitcost.core.interrupts import clock
from jitcost.experiments.explain import loads
from jitcost.experiments.explain.abilities import Abilities
from jitcost.experiments.explain.places import Places
from jitcost.experiments.explain.sampled import Sampled, Stretch, Variants, watch_threads
from jitcost.harness.page import Content
from jitcost.neighbours.policy import CoreUse
from jitcost.neighbours.watch import PinnedWatch
from jitcost.protocols.measuring_core import MeasuringCore
from jitstats.kinds.explanation import record
from jitstats.kinds.explanation.record import CONTROL, REFERENCE, Run, Sites

#: Every estimate is a difference from the reference, so that is run more often than the rest.
_REFERENCES, _FEWEST_REFERENCES = 3, 2
#: With nothing to try, a cell still needs samples. It needs more stretches where each compiles its code anew.
_PLAIN_STRETCHES, _STRETCHES_WHEN_ANEW = 3, 8
#: CPU seconds of each process: in one stretch, in the stretch that finds the hot code, and at most in a whole cell.
#: Most variance lies between processes, so cells are short.
_STRETCH_SECONDS, _SURVEY_SECONDS, _CELL_SECONDS = 0.016, 0.03, 1.5
#: Large code takes long to read. The variants are then gone through again, once for each so many bytes.
_BYTES_FOR_A_PASS, _MOST_PASSES = 250_000, 3
_FEWEST_RETRIES = 10
_EVERYTHING = Selection("all")


def latin_square(
    variants: Sequence[str], copies: int, affordable: int, chance: random.Random
) -> list[tuple[str, ...]]:
    """Returns, for each stretch, the variant of each copy of the arm.

    These are rows of a Latin square, so every copy passes through every variant. Where one iteration is so long that
    there would be more stretches than are `affordable`, the copies share the variants out, and each keeps a reference.
    """
    if not variants:
        return [(REFERENCE,) * copies] * max(affordable, 1)
    if len(variants) + _REFERENCES <= affordable:
        order = chance.sample([*variants, *[REFERENCE] * _REFERENCES], len(variants) + _REFERENCES)
        starts = [copy * len(order) // copies for copy in range(copies)]
        return list(zip(*(order[start:] + order[:start] for start in starts), strict=True))
    order = chance.sample(variants, len(variants)) * 2
    share = min(
        max(math.ceil(len(variants) / copies), affordable - _FEWEST_REFERENCES), len(variants)
    )
    starts = [copy * len(variants) // copies for copy in range(copies)]
    rows = [order[start : start + share] + [REFERENCE] * _FEWEST_REFERENCES for start in starts]
    return list(zip(*(chance.sample(row, len(row)) for row in rows), strict=True))


@dataclass
class Kept:
    """The stretches of one benchmark that count. The baseline's process comes first, then the copies, then others."""

    #: For each stretch, these are the copies' variants and what every process did.
    rows: list[tuple[Sequence[str], Sequence[Stretch]]] = field(default_factory=list)
    unread: list[float] = field(default_factory=list)
    dropped: int = 0

    def runs(self) -> list[Run]:
        """Returns those of the baseline and of the copies."""
        return [
            Run(number, process, name, stretches[process].cpu_ns)
            for number, (names, stretches) in enumerate(self.rows)
            for process, name in enumerate([REFERENCE, *names])
        ]

    def unpatched(self, process: int) -> list[Stretch]:
        return [
            stretches[process]
            for names, stretches in self.rows
            if not 1 <= process <= len(names) or names[process - 1] in (REFERENCE, CONTROL)
        ]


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


def run_stretch(
    pages: Sequence[Sampled], part: Part, iterations: int, watch: PinnedWatch | None = None
) -> list[Stretch]:
    """Runs equal work in all pages. With a watch, that work is kept to one state of the core."""
    processes = [page.session.page.pid for page in pages]
    steps = []
    for count in part.steps(iterations):
        with watch.running(processes) if watch else nullcontext():
            steps.append(_run_command(pages, part.index, count))
    stretches = []
    for page, own in zip(pages, zip(*steps, strict=True), strict=True):
        with page.session.naming_failures():
            stretches.append(page.joined(own))
    return stretches


def cross(
    watch: PinnedWatch,
    pages: Sequence[Sampled],
    variants: Variants,
    schedule: Sequence[Sequence[str]],
    part: Part,
    iterations: int,
) -> Kept:
    """The copies follow the baseline's page. Where the code will not hold still, only unpatched stretches are kept."""
    kept, waiting = Kept(), list(schedule)
    copies = pages[1 : 1 + len(schedule[0])] if variants else []
    while waiting:
        names, coverages = waiting.pop(0), []
        for page, name in zip(copies, names, strict=False):
            with page.session.naming_failures():
                page.switch(variants, name)
        stretches = run_stretch(pages, part, iterations, watch)
        for page, stretch in zip(copies, stretches[1:], strict=False):
            with page.session.naming_failures():
                coverages.append(page.check(stretch.samples))
        if all(coverage.sound for coverage in coverages):
            kept.rows.append((names, stretches))
            kept.unread += [coverage.unread for coverage in coverages]
            continue
        kept.dropped += 1
        waiting.append(names)
        if kept.dropped > max(len(schedule), _FEWEST_RETRIES):
            for page in copies:
                with page.session.naming_failures():
                    page.switch(variants, REFERENCE)
            plain = cross(
                watch,
                pages,
                {},
                [[REFERENCE] * len(copies)] * -(len(schedule) // -3),
                part,
                iterations,
            )
            plain.dropped = kept.dropped
            return plain
    return kept


def count_sites(patchers: Sequence[Patcher], selection: Selection) -> Sites:
    counts: Counter[str] = Counter()
    for guard, site in (each for patcher in patchers for each in patcher.guards()):
        is_site = guard.kind != LFENCE
        counts["of"] += is_site
        if selection.matches(guard):
            is_replaced = bool(site.fence if selection.fenced else site.removal.cmov)
            counts["fences"] += not is_site
            counts["replaced"] += is_replaced
            counts["incomplete"] += is_replaced and not site.removal.whole
            counts["left_alone"] += is_site and not is_replaced
    return Sites(**{name: count / len(patchers) for name, count in counts.items()})


@dataclass(frozen=True)
class Cast:
    """These are the sessions of one cell, by their roles."""

    baseline: Session
    #: These are the processes of the arm, whose code is patched.
    copies: Sequence[Session]
    #: These run unpatched beside them: the baseline again, and the arm without a class, by the name of that class.
    others: Mapping[str, Session]

    def in_order(self) -> list[Session]:
        return [self.baseline, *self.copies, *self.others.values()]


class Crossover(Instrument[record.ExplainedPart]):
    """It serves one cell. Functions and loads that it meets join `subtest`."""

    ranks_loads = False

    def __init__(
        self,
        subtest: record.Subtest,
        cast: Cast,
        variants: Variants,
        abilities: Abilities,
        core: MeasuringCore,
        chance: random.Random,
        resources: ExitStack,
    ) -> None:
        """What is opened for the pages ends with `resources`."""
        self._subtest, self._cast, self._variants, self._abilities = (
            subtest,
            cast,
            variants,
            abilities,
        )
        self._core, self._chance, self._resources = core, chance, resources
        self._pages: dict[Session, Sampled] = {}
        self.places = Places(abilities, subtest.functions)
        self.flags: set[str] = set()
        #: This is the wall time of the stretches.
        self.seconds = 0.0
        self.core_uses: list[CoreUse] = []

    def open(self, session: Session, content: Content, task: str) -> None:
        """Every page is sampled, since that takes time. The code of the others is never read."""
        session.open(content, task)
        session.instance.keep_code(session.page)
        session.page.call("prime", bytes=defaults.PRIMING_BYTES)
        is_other = session in self._cast.others.values()
        abilities = replace(self._abilities, reads_code=False) if is_other else self._abilities
        self._pages[session] = Sampled(session, abilities, content.scripts, self._resources)

    def _prepare(self, part: Part, pages: Sequence[Sampled]) -> None:
        """Starts the sampling, and reads the code that a first stretch shows to be hot."""
        iterations, threaded = (
            part.iterations_in(_SURVEY_SECONDS),
            part.sessions[0].page.content.threaded,
        )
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
        survey = run_stretch(pages, part, iterations) if self._variants else []
        for number, page in enumerate(pages):
            with page.session.naming_failures():
                page.read_code()
                if self._variants and page.session in self._cast.copies:
                    page.prepare_patches(survey[number].samples)
                    page.session.task = f"{self._subtest.name}, with its code patched"

    def _passes(self, page: Sampled) -> int:
        optimised = sum(
            len(blob.code) for blob in page.code.blobs() if tier_of(blob.name) in OPTIMISING
        )
        return min(1 + optimised // _BYTES_FOR_A_PASS, _MOST_PASSES)

    def _schedule(self, part: Part, iterations: int) -> list[tuple[str, ...]]:
        affordable = int(_CELL_SECONDS / (part.iteration_seconds * iterations))
        if not self._variants:
            affordable = min(
                affordable, _STRETCHES_WHEN_ANEW if part.content.compiles_anew else _PLAIN_STRETCHES
            )
        names, copies = [*self._variants, CONTROL] if self._variants else [], self._cast.copies
        rows = latin_square(names, len(copies), affordable, self._chance)
        for _ in range(min(self._passes(self._pages[copies[0]]), affordable // len(rows)) - 1):
            rows += latin_square(names, len(copies), affordable, self._chance)
        return rows

    def read(self, part: Part) -> record.ExplainedPart:
        pages = [self._pages[session] for session in part.sessions]
        self._prepare(part, pages)
        iterations = 1 if part.content.compiles_anew else part.iterations_in(_STRETCH_SECONDS)
        square = self._schedule(part, iterations)
        with self._core.occupied_by(part.sessions, short_turns=True) as occupancy:
            began = clock()
            kept = cross(occupancy.watch, pages, self._variants, square, part, iterations)
            seconds = clock() - began - occupancy.watch.waited_seconds()
        flags = set[str]().union(*occupancy.flags.values())
        self.core_uses.append(occupancy.watch.use())
        runs = kept.runs()
        cpu_seconds = fmean(run.cpu_ns for run in runs) / 1e9 / iterations
        if part.is_unsteady(cpu_seconds, seconds / (len(square) + kept.dropped) / iterations):
            flags.add("unsteady")
        self.flags, self.seconds = self.flags | flags, round(self.seconds + seconds, 3)
        others = {
            name: kept.unpatched(process)
            for process, name in enumerate(self._cast.others, 1 + len(self._cast.copies))
        }
        stretches = [
            *(kept.rows[run.stretch][1][run.process] for run in runs),
            *chain(*others.values()),
        ]
        measured = record.ExplainedPart(
            iterations=iterations,
            runs=runs,
            other_runs={name: [each.cpu_ns for each in own] for name, own in others.items()},
            paused_ns=[each.paused_ns for each in stretches],
            dropped=kept.dropped,
            unread=fmean(kept.unread or [0]),
            disturbed="disturbed" in flags,
        )
        self._add_samples(measured, pages[: 1 + len(self._cast.copies)], kept)
        if self._variants:
            self._leave_patched_results(part.index)
        return measured

    def sites(self, selections: Mapping[str, Selection]) -> dict[str, Sites]:
        patchers = [page.patcher for page in self._pages.values() if page.patcher]
        return {key: count_sites(patchers, each) for key, each in selections.items()}

    def _add_samples(
        self, measured: record.ExplainedPart, pages: Sequence[Sampled], kept: Kept
    ) -> None:
        """Sorts the samples of the baseline and of the copies by place, within the runtime, and by load."""
        counts, in_runtime, processes, in_guards = [], [], [], Counter[str]()
        for process, page in enumerate(pages):
            with page.session.naming_failures():
                code = page.all_code()
            stretches = kept.unpatched(process)
            if process:
                self.places.note_code(page, code, stretches)
                in_guards += self.places.count_in_guards(page, code, stretches)
            counts.append(self.places.count(page, code, stretches))
            in_runtime.append(self.places.count_runtime(page, code, stretches))
            processes.append(
                (code, [sample for stretch in stretches for sample in stretch.samples])
            )
        measured.baseline, measured.arm = dict(counts[0]), dict(sum(counts[1:], Counter[str]()))
        baseline, arm = in_runtime[0], sum(in_runtime[1:], Counter[str]())
        measured.runtime = {key: (baseline[key], arm[key]) for key in baseline | arm}
        measured.in_guards = dict(in_guards)
        if self.ranks_loads:
            measured.loads = dict(loads.sampled(processes, self._subtest.loads))

    def _leave_patched_results(self, part: int) -> None:
        """A workload may check only its last result. So that comes from code with every edit of a view in place."""
        is_fenced = any(view == FENCE for _, view in self._variants.values())
        views = [SEQUENCE, FENCE] if is_fenced else [SEQUENCE]
        for session, view in zip(
            self._cast.copies, self._chance.sample(views, len(views)), strict=False
        ):
            with session.naming_failures():
                self._pages[session].switch(
                    {"": (replace(_EVERYTHING, fenced=view == FENCE), view)}, ""
                )
                session.page.call("run", part=part, iterations=1)
