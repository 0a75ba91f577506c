"""Measures one cell: the baseline and copies of the arm do the same work on one core, while the copies change variant.

The samples of the unpatched stretches say where the cost lies, and the times of all say what each variant wins.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from statistics import fmean

from jitasm.patching import CMOV, LFENCE, SEQUENCE, Patcher, Selection
from jitcost.arms.session import Session, at_once, call_all
from jitcost.core import defaults
from jitcost.explain import design, loads, slicing, threads
from jitcost.explain.abilities import Abilities
from jitcost.explain.places import Places
from jitcost.explain.sampled import Sampled, Stretch, Variants
from jitcost.host import load
from jitcost.host.cores import Cores
from jitcost.protocols import warming
from jitcost.workloads.base import Workload
from jitstats.explanation.record import CONTROL, REFERENCE, Cell, Load, Part, Run, Sites, variant
from specctl import procs

#: CPU seconds of each process: in one stretch, in the stretch that finds the hot code, and at most in a whole cell.
_STRETCH_SECONDS, _SURVEY_SECONDS, _CELL_SECONDS = 0.045, 0.06, 1.5
_FEWEST_RETRIES = 10
_EVERYTHING = Selection("all")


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


def run_stretch(pages: Sequence[Sampled], part: int, iterations: int) -> list[Stretch]:
    by_session, done = {page.session: page for page in pages}, dict[Session, Stretch]()
    for page in pages:
        with page.session.naming_failures():
            page.start(part, iterations)

    # Each is read as it finishes: one that is done would otherwise be charged for what it does when idle.
    def finish(session: Session) -> None:
        done[session] = by_session[session].finish(session.page.timeout * len(pages))

    at_once(list(by_session), finish)
    return [done[page.session] for page in pages]


def cross(
    pages: Sequence[Sampled], variants: Variants, schedule: Sequence[Sequence[str]], part: int, iterations: int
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


@dataclass(frozen=True)
class Crossover:
    """Of one subtest."""

    workload: Workload
    subtest: str
    abilities: Abilities
    places: Places
    cores: Cores
    #: Where loads are ranked too, each that is met is added here.
    loads: dict[str, Load] | None = None

    def measure(self, sessions: Sequence[Session], selections: Mapping[str, Selection], chance: random.Random) -> Cell:
        """The first session is the baseline's. `selections` are by the key of their experiment."""
        content = self.workload.content([self.subtest])
        variants = {variant(key, view): (each, view) for key, each in selections.items() for view in (CMOV, SEQUENCE)}
        opened: dict[Session, Sampled] = {}
        with ExitStack() as resources:

            def open_page(session: Session) -> None:
                session.open(content, self.subtest)
                session.instance.keep_code(session.page)
                session.page.call("prime", bytes=defaults.PRIMING_BYTES)
                opened[session] = Sampled(session, self.abilities, content.scripts, resources)

            at_once(sessions, open_page)
            pages = [opened[session] for session in sessions]
            count = len(call_all(sessions, "parts", subtest=self.subtest)[0])
            parts = [self._part(pages, variants, part, 1 / count, chance) for part in range(count)]
            patchers = [page.patcher for page in pages if page.patcher]
            return Cell(parts=parts, sites={key: count_sites(patchers, each) for key, each in selections.items()})

    @contextmanager
    def _on_one_core(self, sessions: Sequence[Session]) -> Iterator[Callable[[], list[str]]]:
        """It gives a way to ask whether other programs were busy meanwhile."""
        tids = [tid for session in sessions for tid in session.page.threads()]
        roots = [session.page.tree.reaper_pid for session in sessions]
        with (
            self.cores.reserved_for(tids, procs.descendants(*roots)),
            slicing.short_turns(tids, self.cores.measuring),
        ):
            yield load.watch(self.cores.allowed, roots)

    def _part(
        self, pages: Sequence[Sampled], variants: Variants, part: int, share: float, chance: random.Random
    ) -> Part:
        sessions = [page.session for page in pages]
        call_all(sessions, "setup", part=part)

        def run(iterations: int) -> None:
            call_all(sessions, "run", part=part, iterations=iterations)

        each = warming.warm_up(sessions, share, run)[0]
        working = [threads.watch(session.page) for session in sessions if self.workload.threaded]
        if working:
            run(warming.iterations_in(_SURVEY_SECONDS, each))
            at_once(sessions, Session.verify)
        for number, page in enumerate(pages):
            with page.session.naming_failures():
                page.sample(working[number]() if working else [page.session.page.pid])
        survey = run_stretch(pages, part, warming.iterations_in(_SURVEY_SECONDS, each)) if variants else []
        for number, page in enumerate(pages):
            with page.session.naming_failures():
                page.read_code()
                if number and variants:
                    page.prepare_patches(survey[number].samples)
                    page.session.task = f"{self.subtest}, with its code patched"
        iterations = warming.iterations_in(_STRETCH_SECONDS, each)
        names = [*variants, CONTROL] if variants else []
        schedule = design.schedule(names, len(pages) - 1, int(_CELL_SECONDS / (each * iterations)), chance)
        with self._on_one_core(sessions) as flags:
            kept = cross(pages, variants, schedule, part, iterations)
            disturbed = bool(flags())
        counts, by_load = self._count(pages, kept)
        if variants:
            self._leave_a_patched_result(chance.choice(pages[1:]), part)
        call_all(sessions, "teardown", part=part)
        arm = sum(counts[1:], Counter[str]())
        unread = fmean(kept.unread or [0])
        return Part(
            iterations=iterations,
            runs=kept.runs,
            baseline=dict(counts[0]),
            arm=dict(arm),
            loads=dict(by_load),
            dropped=kept.dropped,
            unread=unread,
            disturbed=disturbed,
        )

    def _count(self, pages: Sequence[Sampled], kept: Kept) -> tuple[list[Counter[str]], dict[str, tuple[int, int]]]:
        """The samples of each process by place, and those of the baseline and the arm by load."""
        counts, processes = [], []
        for process, page in enumerate(pages):
            with page.session.naming_failures():
                code = page.all_code()
            samples = [sample for stretch in kept.unpatched[process] for sample in stretch.samples]
            if process:
                self.places.note_code(page, code, samples)
            counts.append(self.places.count(page, code, kept.unpatched[process]))
            processes.append((code, samples))
        return counts, {} if self.loads is None else loads.sampled(processes, self.loads)

    def _leave_a_patched_result(self, page: Sampled, part: int) -> None:
        """A workload may check only its last result. So that one comes from code with the edits of all variants."""
        with page.session.naming_failures():
            page.switch({"": (_EVERYTHING, SEQUENCE)}, "")
            page.session.page.call("run", part=part, iterations=1)
