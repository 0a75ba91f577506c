"""The time to ±1 point, in whole Octane runs; and whether repeated studies scatter as they say."""

import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from scipy import stats

import jitstats
from benchmarks.rig import (
    ALPHA,
    Z_95,
    Finding,
    Rig,
    run_command,
    seconds_per_round,
    seconds_to_one_percent,
    shown,
)
from jitstats.kinds.common import absolute
from jitstats.render.sections import Table
from jitstats.stats.estimator import Interval
from jitstats.store import core
from jitstats.store.results import Results

_ARMS = ["none", "all-jit"]
_WITHOUT_SSBD = "none,index,index+object,all-jit,control"
#: The median study may take this many whole runs.
_LIMITS = {"default": 6, "no-ssbd": 4.5}
_TIME_HEADER = [
    "study",
    "arms",
    "cells",
    "launches",
    "seconds",
    "whole runs",
    "measured work",
    "widest",
    "stopped on",
    "core was free",
]


class Timed(NamedTuple):
    """A study, with the time of its whole command from its start to its report."""

    results: Results
    seconds: float

    @property
    def widest(self) -> float:
        """The half-width of the widest interval of any arm."""
        losses = (self.results.score_loss(arm.name) for arm in self.results.manifest.arms)
        return max(loss.half_width if loss else math.inf for loss in losses)


def whole_run_seconds(whole: Results) -> float:
    """Returns the time of one run of Octane alone, without the launch of its browser."""
    baselines = whole.samples[whole.samples["arm"] == whole.manifest.baseline]
    return float(baselines["measured_seconds"].sum() / whole.rounds / len(whole.manifest.arms))


def _matrix(rig: Rig, name: str, *options: str) -> Timed:
    seconds = run_command(rig, name, "matrix", *options).seconds
    return Timed(jitstats.load(rig.folder / name), seconds)


def _time_row(study: Timed, one_run: float) -> list[str]:
    results = study.results
    cells = results.samples.drop_duplicates(["round", "group", "replicate", "subtest"])
    free_pct = core.describe(results.manifest, results.verified_rows)["own_pct_of_all_time"]
    return [
        results.folder.name,
        str(len(results.manifest.arms)),
        str(len(cells)),
        str(results.rounds),
        str(round(study.seconds)),
        f"{study.seconds / one_run:.1f}",
        f"{cells['measured_seconds'].sum() / study.seconds:.0%}",
        f"±{study.widest:.2f}",
        str(results.manifest.stopped),
        "unknown" if free_pct is None else f"{free_pct:.0f}%",
    ]


def _time_to_precision(whole: Results, studies: Mapping[str, Sequence[Timed]]) -> Finding:
    one_run = whole_run_seconds(whole)
    rows = []
    holds = True
    for name, repeats in studies.items():
        rows += [_time_row(study, one_run) for study in repeats]
        median = statistics.median(study.seconds for study in repeats)
        ratio = f"{median / one_run:.1f} of {_LIMITS[name]}"
        rows.append([f"median of {name}", "", "", "", f"{median:.0f}", ratio, "", "", "", ""])
        are_precise = all(study.results.manifest.stopped == "precision" for study in repeats)
        if not are_precise or median / one_run > _LIMITS[name]:
            holds = False
    title = f"Time to ±1 point, where a whole run takes {one_run:.1f} s"
    return Finding(Table(title, _TIME_HEADER, rows), holds)


def _pooled_variance(whole: Sequence[Results]) -> tuple[float, int]:
    """Returns the pooled variance of one whole run's log score, and its degrees of freedom."""
    squares = 0.0
    degrees = 0
    for results in whole:
        for arm in _ARMS:
            totals = absolute.logs(results, arm, "score").mean(axis=1).tolist()
            if len(totals) > 1:
                squares += statistics.variance(totals) * (len(totals) - 1)
                degrees += len(totals) - 1
    return squares / degrees, degrees


def against_whole_runs(whole: Sequence[Results], study: Timed) -> Table:
    """Compares the time that one arm takes to reach ±1 point, by whole runs and by `paired`.

    `whole` has this benchmark's whole runs first, and then those of earlier ones. The interval is
    the chi-squared interval of their variance.
    """
    variance, degrees = _pooled_variance(whole)
    theirs = seconds_to_one_percent(2 * variance, seconds_per_round(whole[0]) / len(_ARMS))
    ours = study.seconds * study.widest**2 / len(study.results.manifest.arms)
    ratio = theirs / ours
    low = ratio * degrees / stats.chi2.ppf(1 - ALPHA / 2, degrees)
    high = ratio * degrees / stats.chi2.ppf(ALPHA / 2, degrees)
    rows = [
        [
            "their time to ±1 point over that of paired, with its 95% interval",
            f"{ratio:.0f} ({low:.0f} to {high:.0f})",
        ],
        ["the machine's noise: spread of one whole run", f"{100 * math.sqrt(variance):.1f}%"],
    ]
    return Table("Against whole runs in fresh browsers", ["", ""], rows)


def _cochrans_q(losses: Sequence[Interval]) -> float:
    """Returns Cochran's Q, with the standard errors that the intervals imply."""
    estimates = [loss.estimate for loss in losses]
    weights = [(Z_95 / loss.half_width) ** 2 for loss in losses]
    centre = statistics.fmean(estimates, weights)
    weighted = zip(weights, estimates, strict=True)
    return sum(weight * (estimate - centre) ** 2 for weight, estimate in weighted)


def scatter(studies: Sequence[Results]) -> Finding:
    """Tests each arm's repeated losses by Cochran's Q, with Bonferroni's correction."""
    arms = [arm.name for arm in studies[0].manifest.arms[1:]]
    rows = []
    holds = True
    for arm in arms:
        losses = list(filter(None, (study.score_loss(arm) for study in studies)))
        degrees = len(losses) - 1
        q = _cochrans_q(losses)
        p_value = stats.chi2.sf(q, degrees)
        holds = holds and bool(p_value > ALPHA / len(arms))
        rows.append([arm, *map(shown, losses), f"{math.sqrt(q / degrees):.2f}", f"{p_value:.2g}"])
    header = ["arm", *(study.folder.name for study in studies), "scatter over claimed", "p"]
    return Finding(Table("Repeated default studies", header, rows), holds)


def run(rig: Rig, whole_runs: int, studies: int, earlier: Sequence[Path]) -> list[Finding]:
    """Times the default studies, with whole runs before, between and after them."""
    pooled = [jitstats.load(folder / "whole") for folder in earlier]
    whole = rig.study("whole", protocol="official", select=_ARMS)
    default = []
    without_ssbd = []
    for number in range(1, studies + 1):
        while whole.results.rounds < math.ceil((whole_runs - 1) * number / studies):
            whole.add_round()
        default.append(_matrix(rig, f"default-{number}"))
        without_ssbd.append(_matrix(rig, f"no-ssbd-{number}", "--arms", _WITHOUT_SSBD))
    whole.add_round()
    findings = [
        _time_to_precision(whole.results, {"default": default, "no-ssbd": without_ssbd}),
        Finding(against_whole_runs([whole.results, *pooled], without_ssbd[0])),
    ]
    if studies > 1:
        findings.append(scatter([study.results for study in default]))
    return findings
