"""The time to a ±1% interval: `paired` against whole runs in fresh browsers, in alternating rounds."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path

from scipy import stats

import jitstats
from jitcost.bench.rig import Rig, seconds_per_round, seconds_to_one_percent
from jitstats import absolute
from jitstats.results import Results
from jitstats.tables import Table

_ARMS = ["none", "all-jit"]
_PAIRED_PER_WHOLE = 2


def _pooled(series: Sequence[Sequence[float]]) -> tuple[float, int]:
    """The variance about each series' own mean, and its degrees of freedom."""
    usable = [values for values in series if len(values) > 1]
    freedom = sum(len(values) - 1 for values in usable)
    return sum(statistics.variance(values) * (len(values) - 1) for values in usable) / freedom, freedom


def judge(whole: Sequence[Results], paired: Results) -> list[Table]:
    """`whole` has this run's whole runs first, and then those of earlier runs."""
    totals = [absolute.logs(each, arm, "score").mean(axis=1).tolist() for each in whole for arm in _ARMS]
    noise, whole_freedom = _pooled(totals)
    variance, paired_freedom = _pooled([paired.round_costs[_ARMS[1]].dropna().tolist()])
    methods = {
        "whole runs, unpaired": (sum(each.rounds for each in whole), 2 * noise, seconds_per_round(whole[0])),
        "paired": (paired.rounds, variance, seconds_per_round(paired)),
    }
    slow, fast = (seconds_to_one_percent(spread, seconds) for _, spread, seconds in methods.values())
    high, low = (slow / fast / stats.f.ppf(tail, whole_freedom, paired_freedom) for tail in (0.025, 0.975))
    one_run = seconds_per_round(whole[0]) / len(_ARMS)
    rows = [
        [
            name,
            str(rounds),
            f"{100 * math.sqrt(spread):.2f}%",
            f"{seconds:.1f}",
            f"{seconds_to_one_percent(spread, seconds):,.0f}",
        ]
        for name, (rounds, spread, seconds) in methods.items()
    ]
    figures = [
        ["ratio of the times, with its 95% interval", f"{slow / fast:.0f} ({low:.0f} to {high:.0f})"],
        ["the machine's noise: spread of one whole run", f"{100 * math.sqrt(noise):.1f}%"],
        ["paired reaches ±1% in the time of this many whole runs", f"{fast / one_run:.1f}"],
        ["a paired round of two arms, over one whole run", f"{seconds_per_round(paired) / one_run:.2f}"],
    ]
    header = ["method", "rounds", "spread of a comparison", "seconds per round", "seconds to ±1%"]
    return [Table("Time to a ±1% interval, none against all-jit", header, rows), Table("Result", ["", ""], figures)]


def run(rig: Rig, rounds: int, earlier: Sequence[Path]) -> list[Table]:
    pooled = [jitstats.load(folder / "whole") for folder in earlier]
    whole, paired = (
        rig.study("whole", protocol="official", select=_ARMS),
        rig.study("paired", protocol="paired", select=_ARMS),
    )
    for _ in range(rounds):
        for study in (whole, *[paired] * _PAIRED_PER_WHOLE):
            study.add_round()
    return judge([whole.results, *pooled], paired.results)
