"""Whether `paired` agrees with `turns` on all of Octane, and what sets its figure apart from a whole run in 2021."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from jitcost.bench import validation
from jitcost.bench.rig import JUDGED, Finding, Rig, Running, difference, losses, shown, side_by_side
from jitstats import _cells, intervals
from jitstats._cells import strata_of
from jitstats._estimator import Blocks, estimate
from jitstats.intervals import Interval
from jitstats.tables import Table

_WITHIN_POINTS = 1.5


@dataclass(frozen=True)
class Studies:
    six: Running
    turns: Running
    #: By the arm that is set against the baseline.
    two: Mapping[str, Running]

    @classmethod
    def of(cls, rig: Rig) -> "Studies":
        two = {arm: rig.study(f"two-arms-{arm}", select=["none", arm], schedule="cells") for arm in JUDGED}
        turns = rig.study("turns", protocol="turns", select=["none", *JUDGED], schedule="cells")
        return cls(rig.study("six-arms", schedule="cells"), turns, two)

    def all(self) -> list[Running]:
        return [self.six, self.turns, *self.two.values()]


def _differing(both: Blocks) -> str:
    """Names the subtests whose difference lies outside its own interval, in points of log time."""
    found = {each.subtest: estimate(both, {"second": 100, "first": -100}, [each]) for each in strata_of(both)}
    intervals = {name: each.interval() for name, each in found.items() if each}
    return ", ".join(f"{name} {shown(each)}" for name, each in intervals.items() if not each.contains(0))


def judge(studies: Studies) -> Finding:
    rows, holds = [], True
    for arm in JUDGED:
        pairs = {
            "six arms, for turns": (studies.turns, studies.six),
            "two arms, for turns": (studies.turns, studies.two[arm]),
            "six arms, for two": (studies.two[arm], studies.six),
        }
        for name, (first, second) in pairs.items():
            change = difference(both := side_by_side(first.results.blocks, second.results.blocks, arm))
            holds &= bool(change and abs(change.estimate) <= _WITHIN_POINTS)
            rows.append([arm, name, *losses(both), shown(change), _differing(both) or "none"])
    header = ["arm", "change", "without", "with", "difference", "subtests that differ"]
    title = f"Agreement, which has to be within {_WITHIN_POINTS} points"
    return Finding(Table(title, header, rows, range(2, 5)), holds)


_WITH_LATENCY = ["Splay", "Mandreel"]
_ARMS = ["none", *JUDGED]


def variations(rig: Rig) -> dict[str, Running]:
    terms = {"select": _ARMS, "schedule": "cells"}
    return {
        "the collector as shipped": rig.study("shipped", None, collector="shipped", **terms),
        "one process for all subtests": rig.study("one-process", validation.OneProcess, **terms),
        "a second of warm-up": rig.study("long-warm-up", validation.LongWarmUp, **terms),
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


def against_paper(studies: Studies, varied: dict[str, Running], official: Running) -> Finding:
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
    title = "Score loss, and the points that each difference adds (± is the 95% interval)"
    return Finding(Table(title, ["", *columns], rows))
