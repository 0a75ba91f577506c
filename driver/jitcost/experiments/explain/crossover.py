"""The instrument of `explain`: a crossover design, in which copies of the arm change variant.

The baseline and the copies do equal work. The samples of the unpatched stretches say where the cost
lies, and the times of all stretches say how much time each variant saves.
"""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from statistics import fmean

from jitasm.decode.tiers import OPTIMISING, tier_of
from jitasm.patching.live import Patcher
from jitasm.patching.replacements import LFENCE
from jitasm.patching.selection import FENCE, SEQUENCE, Selection
from jitcost.arms.cell import Instrument, Part
from jitcost.arms.session import Session
from jitcost.core import defaults
from jitcost.core.interrupts import clock
from jitcost.experiments.explain import loads
from jitcost.experiments.explain.abilities import Abilities
from jitcost.experiments.explain.places import Places
from jitcost.experiments.explain.sampled import SampledPage, ThreadWatch, Variant, Variants
from jitcost.experiments.explain.stretches import (
    Kept,
    cross,
    latin_square,
    run_command,
    run_stretch,
    with_repeats,
)
from jitcost.harness.page import Content
from jitcost.neighbours.policy import CoreUse
from jitcost.protocols.measuring_core import MeasuringCore
from jitstats.kinds.explanation import record
from jitstats.kinds.explanation.record import CONTROL, Sites

#: With nothing to try, a cell still needs samples. It needs more where code is compiled anew.
_PLAIN_STRETCHES = 3
_STRETCHES_WHEN_ANEW = 8
#: The CPU time of each process in one stretch, and in the stretch that finds the hot code.
_STRETCH_SECONDS = 0.016
_SURVEY_SECONDS = 0.03
#: The most CPU time of a process in a cell. Most variance lies between processes, so it is short.
_CELL_SECONDS = 1.5
#: Large code takes long to read, so a cell gets one more stretch for so many bytes of it.
_BYTES_FOR_A_STRETCH = 10_000
_MOST_MORE_STRETCHES = 28


def _count_sites(patchers: Sequence[Patcher], selection: Selection) -> Sites:
    """Counts what a selection does to the sites, as the mean over the copies of the arm."""
    counts: Counter[str] = Counter()
    for guard, site in chain.from_iterable(patcher.guards() for patcher in patchers):
        is_fence = guard.kind == LFENCE
        if not is_fence:
            counts["of"] += 1
        if not selection.matches(guard):
            continue
        if is_fence:
            counts["fences"] += 1
        replacement = site.fence if selection.fenced else site.removal.cmov
        if replacement:
            counts["replaced"] += 1
            if not site.removal.whole:
                counts["incomplete"] += 1
        elif not is_fence:
            counts["left_alone"] += 1
    return Sites(**{name: count / len(patchers) for name, count in counts.items()})


@dataclass(frozen=True)
class Cast:
    """The sessions of one cell, by their roles."""

    baseline: Session
    #: The processes of the arm, whose code is patched.
    copies: Sequence[Session]
    #: Those that run unpatched beside them: the baseline again, and the arm without each class, by
    #: the name of that class.
    others: Mapping[str, Session]

    def in_order(self) -> list[Session]:
        return [self.baseline, *self.copies, *self.others.values()]


class Crossover(Instrument[record.ExplainedPart]):
    """Samples and patches the pages of one cell.

    The functions and loads that it meets join `subtest`. What it opens for the pages ends with
    `resources`.
    """

    def __init__(
        self,
        subtest: record.Subtest,
        cast: Cast,
        variants: Variants,
        abilities: Abilities,
        core: MeasuringCore,
        chance: random.Random,
        resources: ExitStack,
        *,
        ranks_loads: bool,
    ) -> None:
        self._subtest = subtest
        self._cast = cast
        self._variants = variants
        self._abilities = abilities
        self._core = core
        self._chance = chance
        self._resources = resources
        self._ranks_loads = ranks_loads
        self._pages: dict[Session, SampledPage] = {}
        self.places = Places(abilities, subtest.functions)
        self.flags: set[str] = set()
        #: The wall time of the stretches.
        self.seconds = 0.0
        self.core_uses: list[CoreUse] = []

    def open(self, session: Session, content: Content, task: str) -> None:
        """Opens a page to be sampled.

        Every page is sampled, since that takes time. The code of the others is never read.
        """
        session.open(content, task)
        session.instance.keep_code(session.page)
        session.page.call("prime", bytes=defaults.PRIMING_BYTES)
        abilities = self._abilities
        if session in self._cast.others.values():
            abilities = replace(abilities, reads_code=False)
        self._pages[session] = SampledPage(session, abilities, content.scripts, self._resources)

    def _start_sampling(self, part: Part, pages: Sequence[SampledPage]) -> None:
        """Samples each page's own thread, or else the threads that a first run shows to be busy."""
        watches = {}
        if part.content.threaded:
            watches = {page: ThreadWatch(page.session.page) for page in pages}
            part.run(part.iterations_in(_SURVEY_SECONDS))
        for page in pages:
            with page.session.naming_failures():
                page.sample(watches[page].busy() if watches else [page.session.page.pid])

    def _measure_overhead(self, part: Part, pages: Sequence[SampledPage]) -> None:
        """Gives each page the least time of a command that does no work, unless it has one."""
        commands = [run_command(pages, part.index, 0) for _ in range(defaults.EMPTY_COMMANDS)]
        for process, page in enumerate(pages):
            if not page.overhead_ns:
                page.overhead_ns = min(command[process].cpu_ns for command in commands)

    def _read_code(self, part: Part, pages: Sequence[SampledPage]) -> None:
        """Reads each page's code, and prepares patches where a first stretch shows it to be hot."""
        survey = []
        if self._variants:
            survey = run_stretch(pages, part, part.iterations_in(_SURVEY_SECONDS))
        for process, page in enumerate(pages):
            with page.session.naming_failures():
                page.read_code()
                if self._variants and page.session in self._cast.copies:
                    page.prepare_patches(survey[process].samples)
                    page.session.task = f"{self._subtest.name}, with its code patched"

    def _stretches_for_reading(self) -> int:
        """Returns how many more stretches make it worth having read the optimised code."""
        blobs = self._pages[self._cast.copies[0]].code.blobs()
        optimised = sum(len(blob.code) for blob in blobs if tier_of(blob.name) in OPTIMISING)
        return min(optimised // _BYTES_FOR_A_STRETCH, _MOST_MORE_STRETCHES)

    def _schedule(self, part: Part, iterations: int) -> list[tuple[str, ...]]:
        """Returns, for each stretch of iterations, the variant of each copy."""
        affordable = int(_CELL_SECONDS / (part.iteration_seconds * iterations))
        copies = len(self._cast.copies)
        if not self._variants:
            needed = _STRETCHES_WHEN_ANEW if part.content.compiles_anew else _PLAIN_STRETCHES
            return latin_square([], copies, min(affordable, needed), self._chance)
        rows = latin_square([*self._variants, CONTROL], copies, affordable, self._chance)
        leading = [name for name, variant in self._variants.items() if variant.leads]
        spare = min(self._stretches_for_reading(), affordable - len(rows))
        return with_repeats(rows, leading or list(self._variants), spare, self._chance)

    def _run_schedule(
        self, part: Part, pages: Sequence[SampledPage], iterations: int
    ) -> tuple[Kept, set[str]]:
        """Runs a part's stretches on the measuring core, and returns them with their flags."""
        schedule = self._schedule(part, iterations)
        with self._core.occupied_by(part.sessions, short_turns=True) as occupancy:
            began = clock()
            kept = cross(occupancy.watch, pages, self._variants, schedule, part, iterations)
            seconds = clock() - began - occupancy.watch.waited_seconds()
        self.core_uses.append(occupancy.watch.use())
        self.seconds = round(self.seconds + seconds, 3)
        flags = set(chain(*occupancy.flags.values()))
        cpu_seconds = fmean(run.cpu_ns for run in kept.runs()) / 1e9 / iterations
        wall_seconds = seconds / (len(schedule) + kept.dropped) / iterations
        if part.is_unsteady(cpu_seconds, wall_seconds):
            flags.add("unsteady")
        return kept, flags

    def _times(self, kept: Kept, iterations: int, *, disturbed: bool) -> record.ExplainedPart:
        """Returns the record of a part, as yet without its samples."""
        runs = kept.runs()
        paused_ns = [kept.rows[run.stretch].stretches[run.process].paused_ns for run in runs]
        other_runs = {}
        for process, name in enumerate(self._cast.others, start=1 + len(self._cast.copies)):
            stretches = kept.unpatched(process)
            other_runs[name] = [stretch.cpu_ns for stretch in stretches]
            paused_ns += [stretch.paused_ns for stretch in stretches]
        return record.ExplainedPart(
            iterations=iterations,
            runs=runs,
            other_runs=other_runs,
            paused_ns=paused_ns,
            dropped=kept.dropped,
            unread=fmean(kept.unread or [0]),
            disturbed=disturbed,
        )

    def read(self, part: Part) -> record.ExplainedPart:
        pages = [self._pages[session] for session in part.sessions]
        self._start_sampling(part, pages)
        if part.prepares:
            self._measure_overhead(part, pages)
        self._read_code(part, pages)
        iterations = 1 if part.content.compiles_anew else part.iterations_in(_STRETCH_SECONDS)
        kept, flags = self._run_schedule(part, pages, iterations)
        self.flags |= flags
        measured = self._times(kept, iterations, disturbed="disturbed" in flags)
        self._add_samples(measured, pages[: 1 + len(self._cast.copies)], kept)
        if self._variants:
            self._leave_patched_results(part.index)
        return measured

    def sites(self, selections: Mapping[str, Selection]) -> dict[str, Sites]:
        """Counts the sites that each of those selections changes in the code that ran."""
        patchers = [page.patcher for page in self._pages.values() if page.patcher]
        return {key: _count_sites(patchers, selection) for key, selection in selections.items()}

    def _add_samples(
        self, measured: record.ExplainedPart, pages: Sequence[SampledPage], kept: Kept
    ) -> None:
        """Sorts the samples of the baseline and copies by place, in the runtime, and by load."""
        baseline: Counter[str] = Counter()
        baseline_runtime: Counter[str] = Counter()
        arm: Counter[str] = Counter()
        arm_runtime: Counter[str] = Counter()
        in_guards: Counter[str] = Counter()
        profiles = []
        for process, page in enumerate(pages):
            with page.session.naming_failures():
                code = page.all_code()
            stretches = kept.unpatched(process)
            if page.session is self._cast.baseline:
                baseline += self.places.count(page, code, stretches)
                baseline_runtime += self.places.count_runtime(page, code, stretches)
            else:
                self.places.note_code(page, code, stretches)
                in_guards += self.places.count_in_guards(page, code, stretches)
                arm += self.places.count(page, code, stretches)
                arm_runtime += self.places.count_runtime(page, code, stretches)
            samples = [sample for stretch in stretches for sample in stretch.samples]
            profiles.append((code, samples))
        measured.baseline = dict(baseline)
        measured.arm = dict(arm)
        measured.runtime = {
            key: (baseline_runtime[key], arm_runtime[key]) for key in baseline_runtime | arm_runtime
        }
        measured.in_guards = dict(in_guards)
        if self._ranks_loads:
            measured.loads = dict(loads.sampled(profiles, self._subtest.loads))

    def _leave_patched_results(self, part: int) -> None:
        """Runs a last iteration with every edit of a view in place.

        A workload may check only its last result, which should then come from patched code.
        """
        views = [SEQUENCE]
        if any(variant.view == FENCE for variant in self._variants.values()):
            views.append(FENCE)
        shuffled = self._chance.sample(views, len(views))
        for session, view in zip(self._cast.copies, shuffled, strict=False):
            everything = Selection("all", fenced=view == FENCE)
            with session.naming_failures():
                self._pages[session].switch(Variant(everything, view))
                session.page.call("run", part=part, iterations=1)
