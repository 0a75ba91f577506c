"""Cells of `explain` from a machine whose truth is known."""

import math
import random

from jitcost.experiments.explain.stretches import latin_square
from jitstats.kinds.explanation.record import (
    CONTROL,
    REFERENCE,
    ExecutedCounts,
    ExecutedSites,
    ExplainedCell,
    ExplainedPart,
    ProfiledFunction,
    Run,
    Sites,
)

#: In the baseline, and in the arm.
TIMES = {"pays": (20, 30), "slow": (60, 60), "collector": (8, 8), "unnamed": (2, 2)}
#: In percent of the arm's time.
WON = {"cmov all": 6, "sequence all": 8, "cmov adjacent": 2, "sequence adjacent": 3, CONTROL: 0}


def cell(chance: random.Random, noise=0.0, affordable=99, times=TIMES, won=WON):
    """The core's speed changes by up to 60% between stretches, whatever the noise."""
    in_baseline = sum(before for before, _ in times.values())
    in_arm = sum(after for _, after in times.values())
    process_effects = [chance.gauss(0, 2 * noise) for _ in range(4)]
    runs = []
    for stretch, names in enumerate(latin_square(list(won), 3, affordable, chance)):
        speed = chance.uniform(1, 1.6)
        for process, name in enumerate([REFERENCE, *names]):
            total = in_arm if process else in_baseline
            time = total * (1 - won.get(name, 0) / 100) * speed
            error = math.exp(process_effects[process] + chance.gauss(0, noise))
            runs.append(Run(stretch, process, name, round(1e6 * time * error)))
    baseline = {key: 10 * before for key, (before, _) in times.items()}
    arm = {key: 10 * after for key, (_, after) in times.items()}
    sites = {
        name.partition(" ")[2]: Sites(replaced=value, of=8) for name, value in won.items() if value
    }
    part = ExplainedPart(iterations=1, runs=runs, baseline=baseline, arm=arm)
    return ExplainedCell(parts=[part], sites=sites)


def counted(subtest, guards):
    """Counts 10,000 instructions in a subtest. A row has class, tier, function and executions."""
    rows = [
        ExecutedSites(
            kind=kind,
            idiom="",
            tier=tier,
            function=function,
            load_distance=1,
            executions=executions,
        )
        for kind, tier, function, executions in guards
    ]
    for name in filter(None, (each.function for each in rows)):
        subtest.functions.setdefault(
            name, ProfiledFunction(name=name, file="a.js", line=1, column=1)
        )
    subtest.counts = ExecutedCounts(
        instructions=10_000, by_function=dict.fromkeys(subtest.functions, 1000), guards=rows
    )
    return subtest
