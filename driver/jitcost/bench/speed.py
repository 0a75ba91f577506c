"""The time to ±1 point, in whole Octane runs of the same machine; and whether repeated studies scatter as they say."""

import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from scipy import stats

import jitstats
from jitcost.bench.rig import (
    Finding,
    Rig,
    run_command,
    seconds_per_round,
    seconds_to_one_percent,
    shown,
)
from jitstats.kinds.common import absolute
from jitstats.render.sections import Table
from jitstats.store import core
from jitstats.store.results import Results

_ARMS = ["none", "all-jit"]
_WITHOUT_SSBD = "none,index,index+object,all-jit,control"
#: The median study may take this many whole runs.
_LIMITS = {"default": 6, "no-ssbd": 4.5}


class Timed(NamedTuple):
    results: Results
    #: Of the whole command, from its start to its report.
    seconds: float

    @property
    def widest(self) -> float:
        losses = (self.results.score_loss(arm.name) for arm in self.results.manifest.arms)
        return max(loss.half_width if loss else math.inf for loss in losses)


def whole_run_seconds(whole: Results) -> float:
    """A whole run is Octane alone, without the launch of its browser."""
    own = whole.samples[whole.samples["arm"] == whole.manifest.baseline]
    return float(own["measured_seconds"].sum() / whole.rounds / len(whole.manifest.arms))


def _command(rig: Rig, name: str, *options: str) -> Timed:
    seconds = run_command(rig, name, "matrix", *options).seconds
    return Timed(jitstats.load(rig.folder / name), seconds)


def _time(whole: Results, studies: Mapping[str, Sequence[Timed]]) -> Finding:
    one_run = whole_run_seconds(whole)
    rows, holds = [], True
    for kind, own in studies.items():
        for results, seconds in own:
            cells = results.samples.drop_duplicates(["round", "group", "replicate", "subtest"])
            counts = [len(results.manifest.arms), len(cells), results.rounds, round(seconds)]
            figures = [
                f"{seconds / one_run:.1f}",
                f"{cells['measured_seconds'].sum() / seconds:.0%}",
            ]
            ending = [f"±{Timed(results, seconds).widest:.2f}", str(results.manifest.stopped)]
            own_pct = core.describe(results.manifest, results.verified_rows)["own_pct_of_all_time"]
            ending.append("unknown" if own_pct is None else f"{own_pct:.0f}%")
            rows.append([results.folder.name, *map(str, counts), *figures, *ending])
        median = statistics.median(each.seconds for each in own)
        holds &= median / one_run <= _LIMITS[kind] and all(
            each.results.manifest.stopped == "precision" for each in own
        )
        ratio = f"{median / one_run:.1f} of {_LIMITS[kind]}"
        rows.append([f"median of {kind}", "", "", "", f"{median:.0f}", ratio, "", "", "", ""])
    header = [
        "study",
        "arms",
        "cells",
        "launches",
        "seconds",
        "whole runs",
        "measured work",
        "widest",
        "stopped on",
    ]
    header.append("core was free")
    return Finding(
        Table(f"Time to ±1 point, where a whole run takes {one_run:.1f} s", header, rows), holds
    )


def against_whole_runs(whole: Sequence[Results], study: Timed) -> Table:
    """`whole` has this run's whole runs first, and then those of earlier runs. Both methods' times are for one arm."""
    totals = [
        absolute.logs(each, arm, "score").mean(axis=1).tolist() for each in whole for arm in _ARMS
    ]
    degrees = sum(len(values) - 1 for values in totals)
    noise = (
        sum(statistics.variance(values) * (len(values) - 1) for values in totals if len(values) > 1)
        / degrees
    )
    ours = study.seconds * study.widest**2 / len(study.results.manifest.arms)
    ratio = seconds_to_one_percent(2 * noise, seconds_per_round(whole[0]) / len(_ARMS)) / ours
    high, low = (ratio * degrees / stats.chi2.ppf(tail, degrees) for tail in (0.025, 0.975))
    rows = [
        [
            "their time to ±1 point over that of paired, with its 95% interval",
            f"{ratio:.0f} ({low:.0f} to {high:.0f})",
        ],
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
        q = sum(
            weight * (loss.estimate - centre) ** 2
            for weight, loss in zip(weights, losses, strict=True)
        )
        p_value = stats.chi2.sf(q, len(losses) - 1)
        holds &= p_value > 0.05 / len(arms)
        rows.append(
            [arm, *map(shown, losses), f"{math.sqrt(q / (len(losses) - 1)):.2f}", f"{p_value:.2g}"]
        )
    header = ["arm", *(each.folder.name for each in studies), "scatter over claimed", "p"]
    return Finding(Table("Repeated default studies", header, rows), holds)


def run(rig: Rig, rounds: int, studies: int, earlier: Sequence[Path]) -> list[Finding]:
    """Whole runs go before, between and after the studies."""
    pooled = [jitstats.load(folder / "whole") for folder in earlier]
    whole, timed = (
        rig.study("whole", protocol="official", select=_ARMS),
        {kind: list[Timed]() for kind in _LIMITS},
    )
    for number in range(1, studies + 1):
        while whole.results.rounds < math.ceil((rounds - 1) * number / studies):
            whole.add_round()
        timed["default"].append(_command(rig, f"default-{number}"))
        timed["no-ssbd"].append(_command(rig, f"no-ssbd-{number}", "--arms", _WITHOUT_SSBD))
    whole.add_round()
    found = [
        _time(whole.results, timed),
        Finding(against_whole_runs([whole.results, *pooled], timed["no-ssbd"][0])),
    ]
    return [*found, scatter([each.results for each in timed["default"]])] if studies > 1 else found
