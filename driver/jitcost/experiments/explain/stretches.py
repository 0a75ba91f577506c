"""Orders the stretches of a crossover, and runs them while the arm's copies change variant."""

import math
import random
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from jitcost.arms.cell import Part
from jitcost.arms.session import Session, at_once
from jitcost.experiments.explain.sampled import Coverage, SampledPage, SampledStretch, Variants
from jitcost.neighbours.watch import PinnedWatch
from jitstats.kinds.explanation.record import CONTROL, REFERENCE, Run

#: Every estimate is a difference from the reference, so that is run more often than the rest.
_REFERENCES = 3
_FEWEST_REFERENCES = 2
_FEWEST_RETRIES = 10
#: Where the code will not hold still, one unpatched stretch is run for so many that were planned.
_PLANNED_PER_UNPATCHED = 3


def _full_orders(variants: Sequence[str], copies: int, chance: random.Random) -> list[list[str]]:
    """Gives each copy every variant, in one random order that is rotated for each."""
    names = [*variants, *[REFERENCE] * _REFERENCES]
    order = chance.sample(names, len(names))
    starts = [copy * len(order) // copies for copy in range(copies)]
    return [order[start:] + order[:start] for start in starts]


def _shared_orders(
    variants: Sequence[str], copies: int, affordable: int, chance: random.Random
) -> list[list[str]]:
    """Gives each copy some of the variants and its own references, so that every variant is run."""
    shuffled = chance.sample(variants, len(variants))
    fewest = math.ceil(len(variants) / copies)
    share = max(fewest, affordable - _FEWEST_REFERENCES)
    orders = []
    for copy in range(copies):
        start = copy * len(variants) // copies
        rotated = shuffled[start:] + shuffled[:start]
        names = rotated[:share] + [REFERENCE] * _FEWEST_REFERENCES
        orders.append(chance.sample(names, len(names)))
    return orders


def latin_square(
    variants: Sequence[str], copies: int, affordable: int, chance: random.Random
) -> list[tuple[str, ...]]:
    """Returns, for each stretch, the variant of each copy of the arm.

    These are rows of a Latin square, so every copy passes through every variant. Where one
    iteration is so long that there would be more stretches than are `affordable`, the copies share
    the variants out, and each keeps a reference.
    """
    if not variants:
        return [(REFERENCE,) * copies] * max(affordable, 1)
    if len(variants) + _REFERENCES <= affordable:
        orders = _full_orders(variants, copies, chance)
    else:
        orders = _shared_orders(variants, copies, affordable, chance)
    return list(zip(*orders, strict=True))


def with_repeats(
    rows: Sequence[tuple[str, ...]], leading: Sequence[str], spare: int, chance: random.Random
) -> list[tuple[str, ...]]:
    """Adds as many whole squares of the `leading` variants as fit into the `spare` stretches.

    All rows are then shuffled, since code still warms up during a cell, and no variant may come
    later than the others.
    """
    copies = len(rows[0])
    square_length = len(leading) + _REFERENCES
    repeated = list(rows)
    for _ in range(spare // square_length):
        repeated += latin_square(leading, copies, square_length, chance)
    return chance.sample(repeated, len(repeated))


class KeptRow(NamedTuple):
    """One stretch: the variant of each copy, and what every process did."""

    variants: Sequence[str]
    stretches: Sequence[SampledStretch]

    def variant_of(self, process: int) -> str:
        is_copy = 1 <= process <= len(self.variants)
        return self.variants[process - 1] if is_copy else REFERENCE


@dataclass
class Kept:
    """The stretches of one part that count.

    The baseline's process comes first, then the copies, and then the others.
    """

    rows: list[KeptRow] = field(default_factory=list)
    unread: list[float] = field(default_factory=list)
    dropped: int = 0

    def runs(self) -> list[Run]:
        """Returns the times of the baseline and of the copies."""
        runs = []
        for number, row in enumerate(self.rows):
            for process, name in enumerate([REFERENCE, *row.variants]):
                runs.append(Run(number, process, name, row.stretches[process].cpu_ns))
        return runs

    def unpatched(self, process: int) -> list[SampledStretch]:
        """Returns the stretches in which a process ran the engine's own bytes."""
        rows = [row for row in self.rows if row.variant_of(process) in (REFERENCE, CONTROL)]
        return [row.stretches[process] for row in rows]


def run_command(pages: Sequence[SampledPage], part: int, iterations: int) -> list[SampledStretch]:
    """Has all pages run those iterations at once, in one command."""
    by_session = {page.session: page for page in pages}
    done: dict[Session, SampledStretch] = {}
    for page in pages:
        with page.session.naming_failures():
            page.start(part, iterations)

    def finish(session: Session) -> None:
        done[session] = by_session[session].finish(session.page.timeout * len(pages))

    # Each page is read as it finishes, or it would be charged for what it does when idle.
    at_once(list(by_session), finish)
    return [done[page.session] for page in pages]


def run_stretch(
    pages: Sequence[SampledPage], part: Part, iterations: int, watch: PinnedWatch | None = None
) -> list[SampledStretch]:
    """Runs equal work in all pages. With a watch, that work is kept to one state of the core."""
    processes = [page.session.page.pid for page in pages]
    steps = []
    for count in part.steps(iterations):
        with watch.running(processes) if watch else nullcontext():
            steps.append(run_command(pages, part.index, count))
    stretches = []
    for process, page in enumerate(pages):
        with page.session.naming_failures():
            stretches.append(page.joined([step[process] for step in steps]))
    return stretches


def _switch(copies: Sequence[SampledPage], variants: Variants, names: Sequence[str]) -> None:
    for page, name in zip(copies, names, strict=False):
        with page.session.naming_failures():
            page.switch(variants.get(name))


def _check(copies: Sequence[SampledPage], stretches: Sequence[SampledStretch]) -> list[Coverage]:
    coverages = []
    for page, stretch in zip(copies, stretches, strict=False):
        with page.session.naming_failures():
            coverages.append(page.check(stretch.samples))
    return coverages


def cross(
    watch: PinnedWatch,
    pages: Sequence[SampledPage],
    variants: Variants,
    schedule: Sequence[Sequence[str]],
    part: Part,
    iterations: int,
) -> Kept:
    """Runs a schedule in the pages, of which the copies follow the baseline's.

    A stretch is run again if its code changed, or if too much of it ran in the wrong state of the
    core. Where the code will not hold still, only unpatched stretches are kept.
    """
    copies = pages[1 : 1 + len(schedule[0])] if variants else []

    def run_in_wanted_state(names: Sequence[str]) -> list[SampledStretch]:
        while True:
            _switch(copies, variants, names)
            stretches = run_stretch(pages, part, iterations, watch)
            if watch.keep_or_discard():
                return stretches

    most_dropped = max(len(schedule), _FEWEST_RETRIES)
    kept = Kept()
    waiting = list(schedule)
    while waiting and kept.dropped <= most_dropped:
        names = waiting.pop(0)
        stretches = run_in_wanted_state(names)
        coverages = _check(copies, stretches[1:])
        if all(coverage.sound for coverage in coverages):
            kept.rows.append(KeptRow(names, stretches))
            kept.unread += [coverage.unread for coverage in coverages]
        else:
            kept.dropped += 1
            waiting.append(names)
    if not waiting:
        return kept
    references = [REFERENCE] * len(copies)
    unpatched = Kept(dropped=kept.dropped)
    for _ in range(math.ceil(len(schedule) / _PLANNED_PER_UNPATCHED)):
        unpatched.rows.append(KeptRow(references, run_in_wanted_state(references)))
    return unpatched
