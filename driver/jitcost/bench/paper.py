"""What differs between jitcost's figure and that of a whole Octane run in 2021, one thing at a time."""

import math

from jitcost.bench import variants
from jitcost.bench.agreement import JUDGED, Studies
from jitcost.bench.rig import Finding, Rig, Running, difference, shown, side_by_side
from jitstats import _cells, intervals
from jitstats._estimator import estimate
from jitstats.intervals import Interval
from jitstats.tables import Table

_WITH_LATENCY = ["Splay", "Mandreel"]
_ARMS = ["none", *JUDGED]


def variations(rig: Rig) -> dict[str, Running]:
    terms = {"select": _ARMS, "schedule": "cells"}
    return {
        "the collector as shipped": rig.study("shipped", None, collector="shipped", **terms),
        "one process for all subtests": rig.study("one-process", variants.OneProcess, **terms),
        "a second of warm-up": rig.study("long-warm-up", variants.LongWarmUp, **terms),
        "Firefox 93": rig.study("firefox-93", None, browser="firefox@93", **terms),
    }


def latency_runs(rig: Rig) -> Running:
    return rig.study("latency", protocol="official", select=_ARMS, subtests=_WITH_LATENCY)


def _latency(paired: Running, official: Running, arm: str) -> Interval | None:
    """The change in the total from counting 17 scores.

    Whole runs are noisy. A latency's cost is therefore that of its subtest under `paired`, plus how far it lay from
    that subtest in the same whole run.
    """
    blocks = paired.results.blocks
    total, own = estimate(blocks, {arm: 1}), estimate(blocks, {arm: 1}, list(map(_cells.Stratum, _WITH_LATENCY)))
    if not (total and own):
        return None
    costs = official.results.subtest_costs.query("arm == @arm").pivot_table("cost", "round", "subtest")
    apart = sum(costs[f"{name}Latency"] - costs[name] for name in _WITH_LATENCY)
    moved = intervals.mean(apart + 2 * (own.value - total.value))
    return moved.map(lambda cost: 100 * math.exp(-total.value) * cost / (len(blocks.strata) + 2))


def judge(studies: Studies, varied: dict[str, Running], official: Running) -> Finding:
    columns: dict[str, dict[str, Interval | None]] = {}
    for arm, paired in studies.two.items():
        results = paired.results
        others = {name: study.results.blocks for name, study in varied.items()}
        others["each arm alone on the core (turns)"] = studies.turns.results.blocks
        of_process = _cells.paired(results.verified_rows, "process_cpu_time", "none")
        others["work on other threads"] = _cells.blocks(of_process, results.manifest)
        changes = {name: difference(side_by_side(results.blocks, blocks, arm)) for name, blocks in others.items()}
        columns[arm] = {
            "jitcost, two arms": paired.loss(arm),
            **changes,
            "the two latency scores": _latency(paired, official, arm),
        }
    rows = [[name, *(shown(column[name]) for column in columns.values())] for name in columns[JUDGED[0]]]
    return Finding(
        Table("Score loss, and the points that each difference adds (± is the 95% interval)", ["", *columns], rows)
    )
