"""The time to ±1 point, in whole Octane runs of the same machine; and whether repeated studies scatter as they say."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from scipy import stats

import jitstats
from jitcost.bench import commands
from jitcost.bench.rig import Finding, Rig, seconds_per_round, seconds_to_one_percent, shown
from jitstats import absolute
from jitstats.results import Results
from jitstats.tables import Table

_ARMS = ["none", "all-jit"]
#: In whole runs.
_DEFAULT_LIMIT, _TWO_ARMS_LIMIT = 8, 2.5


class Timed(NamedTuple):
    results: Results
    #: Of the whole command, from its start to its report.
    seconds: float

    @property
    def widest(self) -> float:
        losses = (self.results.score_loss(arm.name) for arm in self.results.manifest.arms)
        return max(loss.half_width if loss else math.inf for loss in losses)


def _command(rig: Rig, name: str, *options: str) -> Timed:
    seconds = commands.run(rig, name, "matrix", *options).seconds
    return Timed(jitstats.load(rig.folder / name), seconds)


def _time(whole: Results, default: Sequence[Timed], two: Timed) -> Finding:
    one_run = commands.whole_run_seconds(whole)
    rows, holds = [], True
    for each, limit in [*((each, _DEFAULT_LIMIT) for each in default), (two, _TWO_ARMS_LIMIT)]:
        results, runs = each.results, each.seconds / one_run
        holds &= results.manifest.stopped == "precision" and runs <= limit
        cells = results.samples.drop_duplicates(["round", "group", "replicate", "subtest"])
        counts = [len(results.manifest.arms), len(cells), results.rounds, round(each.seconds)]
        figures = [
            f"{runs:.1f} of {limit}",
            f"{cells['measured_seconds'].sum() / each.seconds:.0%}",
            f"±{each.widest:.2f}",
        ]
        rows.append([results.folder.name, *map(str, counts), *figures, str(results.manifest.stopped)])
    header = ["study", "arms", "cells", "launches", "seconds", "whole runs", "measured work", "widest", "stopped on"]
    return Finding(Table(f"Time to ±1 point, where a whole run takes {one_run:.1f} s", header, rows), holds)


def against_whole_runs(whole: Sequence[Results], two: Timed) -> Table:
    """`whole` has this run's whole runs first, and then those of earlier runs."""
    totals = [absolute.logs(each, arm, "score").mean(axis=1).tolist() for each in whole for arm in _ARMS]
    freedom = sum(len(values) - 1 for values in totals)
    noise = sum(statistics.variance(values) * (len(values) - 1) for values in totals if len(values) > 1) / freedom
    ratio = seconds_to_one_percent(2 * noise, seconds_per_round(whole[0])) / (two.seconds * two.widest**2)
    high, low = (ratio * freedom / stats.chi2.ppf(tail, freedom) for tail in (0.025, 0.975))
    rows = [
        ["their time to ±1 point over that of paired, with its 95% interval", f"{ratio:.0f} ({low:.0f} to {high:.0f})"],
        ["the machine's noise: spread of one whole run", f"{100 * math.sqrt(noise):.1f}%"],
    ]
    return Table("Against whole runs in fresh browsers", ["", ""], rows)


def scatter(studies: Sequence[Results]) -> Finding:
    """Cochran's Q for each arm, with the standard errors that the intervals imply, corrected for the number of arms."""
    rows, arms = [], [arm.name for arm in studies[0].manifest.arms[1:]]
    holds = True
    for arm in arms:
        losses = [loss for each in studies if (loss := each.score_loss(arm))]
        weights = [(1.96 / loss.half_width) ** 2 for loss in losses]
        centre = statistics.fmean([loss.estimate for loss in losses], weights)
        q = sum(weight * (loss.estimate - centre) ** 2 for weight, loss in zip(weights, losses, strict=True))
        p_value = stats.chi2.sf(q, len(losses) - 1)
        holds &= p_value > 0.05 / len(arms)
        rows.append([arm, *map(shown, losses), f"{math.sqrt(q / (len(losses) - 1)):.2f}", f"{p_value:.2g}"])
    header = ["arm", *(each.folder.name for each in studies), "scatter over claimed", "p"]
    return Finding(Table("Repeated default studies", header, rows), holds)


def run(rig: Rig, rounds: int, studies: int, earlier: Sequence[Path]) -> list[Finding]:
    """Whole runs go before, between and after the studies."""
    pooled = [jitstats.load(folder / "whole") for folder in earlier]
    whole, default = rig.study("whole", protocol="official", select=_ARMS), []
    for number in range(studies):
        while whole.results.rounds < math.ceil((rounds - 1) * (number + 1) / studies):
            whole.add_round()
        default.append(_command(rig, f"default-{number + 1}"))
    two = _command(rig, "two-arms", "--arms", ",".join(_ARMS))
    whole.add_round()
    found = [_time(whole.results, default, two), Finding(against_whole_runs([whole.results, *pooled], two))]
    return found + ([scatter([each.results for each in default])] if studies > 1 else [])
