"""Whether `paired` agrees with `turns` on all of Octane, and what sets its figure apart from a whole run in 2021."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from jitcost.bench import validation
from jitcost.bench.rig import (
    Finding,
    Rig,
    Running,
    difference,
    interleave,
    losses,
    shown,
    side_by_side,
)
from jitstats.render.sections import Table
from jitstats.stats import intervals
from jitstats.stats.estimator import CellTable, Interval, estimate
from jitstats.stats.stopping import MIN_ROUNDS_BY_CELLS
from jitstats.store import cells
from jitstats.store.cells import strata_of
from jitstats.store.results import Results

_WITHIN_POINTS = 1.5
_WITH_LATENCY = ["Splay", "Mandreel"]
#: One long pause sets a latency score, so a few rounds can look far tighter than they are.
_LEAST_LATENCY_ROUNDS, _MOST_LATENCY_ROUNDS = 10, 30
#: Each of these studies changes one thing towards the paper's method. They are listed by the name of their folder.
VARIATIONS = {
    "shipped": "the collector as shipped",
    "one-process": "one process for all subtests",
    "long-warm-up": "a second of warm-up",
    "firefox-93": "Firefox 93",
    "turns": "each arm alone on the core (turns)",
}


@dataclass(frozen=True)
class Studies:
    #: These have two arms. Each goes by the arm that is set against the baseline.
    two: Mapping[str, Running]
    #: These go by the name of their folder: `turns`, any other variation, and `all-arms`, the default study.
    others: Mapping[str, Running]

    @classmethod
    def of(cls, rig: Rig, *, with_all_arms: bool, with_variations: bool) -> "Studies":
        terms = {"select": ["none", *rig.judged], "schedule": "cells"}
        two = {
            arm: rig.study(f"two-arms-{arm}", select=["none", arm], schedule="cells")
            for arm in rig.judged
        }
        others = [rig.study("turns", None, protocol="turns", **terms)]
        if with_all_arms:
            arms = ["none", "index", "index+object", *rig.judged, "control"]
            others.append(rig.study("all-arms", select=arms, schedule="cells"))
        if with_variations:
            others += [
                rig.study("shipped", None, collector="shipped", **terms),
                rig.study("one-process", validation.OneProcess, **terms),
                rig.study("long-warm-up", validation.LongWarmUp, **terms),
                rig.study("firefox-93", None, browser="firefox@93", **terms),
            ]
        return cls(two, {each.results.folder.name: each for each in others})

    def _is_settled(self, other: Running) -> bool:
        if other.results.rounds < MIN_ROUNDS_BY_CELLS:
            return False
        return _are_narrow(
            _change(two.results, other.results, arm) for arm, two in self.two.items()
        )

    def run(self, most_rounds: int) -> None:
        """A study leaves once its difference from those of two arms is known to within the limit."""
        going_on = list(self.others.values())
        for _ in range(most_rounds):
            if going_on := [each for each in going_on if not self._is_settled(each)]:
                interleave([*self.two.values(), *going_on])


def _are_narrow(found: Iterable[Interval | None]) -> bool:
    return all(each and each.half_width <= _WITHIN_POINTS for each in found)


def _change(first: Results, second: Results, arm: str) -> Interval | None:
    return difference(side_by_side(first.cell_table, second.cell_table, arm))


def _differing(both: CellTable) -> str:
    """Names the subtests whose difference lies outside its own interval, in points of log time."""
    found = {
        each.subtest: estimate(both, {"second": 100, "first": -100}, [each])
        for each in strata_of(both)
    }
    intervals = {name: each.interval() for name, each in found.items() if each}
    return ", ".join(
        f"{name} {shown(each)}" for name, each in intervals.items() if not each.contains(0)
    )


def judge(studies: Studies) -> Finding:
    rows, holds = [], True
    turns = studies.others["turns"]
    for arm, two in studies.two.items():
        pairs = {"two arms, for turns": (turns, two)}
        if whole := studies.others.get("all-arms"):
            pairs |= {"all arms, for turns": (turns, whole), "all arms, for two": (two, whole)}
        for name, (first, second) in pairs.items():
            change = difference(
                both := side_by_side(first.results.cell_table, second.results.cell_table, arm)
            )
            holds &= bool(change and abs(change.estimate) <= _WITHIN_POINTS)
            rows.append([arm, name, *losses(both), shown(change), _differing(both) or "none"])
    header = ["arm", "change", "without", "with", "difference", "subtests that differ"]
    title = f"Agreement, which has to be within {_WITHIN_POINTS} points"
    return Finding(Table(title, header, rows, range(2, 5)), holds)


def latency_runs(rig: Rig, two: Mapping[str, Results]) -> Results:
    """Runs the subtests that have a latency score, until what those add to each study of two arms is known."""
    study = rig.study(
        "latency", protocol="official", select=["none", *rig.judged], subtests=_WITH_LATENCY
    )
    for number in range(1, _MOST_LATENCY_ROUNDS + 1):
        study.add_round()
        added = (_latency(paired, study.results, arm) for arm, paired in two.items())
        if number >= _LEAST_LATENCY_ROUNDS and _are_narrow(added):
            break
    return study.results


def _latency(paired: Results, official: Results, arm: str) -> Interval | None:
    """The change in the total from counting 17 scores.

    Whole runs are noisy. A latency's cost is therefore that of its subtest under `paired`, plus how far it lay from
    that subtest in the same whole run.
    """
    blocks = paired.cell_table
    total, own = (
        estimate(blocks, {arm: 1}),
        estimate(blocks, {arm: 1}, list(map(cells.Stratum, _WITH_LATENCY))),
    )
    if not (total and own):
        return None
    costs = official.subtest_costs.query("arm == @arm").pivot_table("cost", "round", "subtest")
    apart = sum(costs[f"{name}Latency"] - costs[name] for name in _WITH_LATENCY)
    moved = intervals.mean(apart + 2 * (own.value - total.value))
    return moved.map(lambda cost: 100 * math.exp(-total.value) * cost / (len(blocks.strata) + 2))


def towards_paper(
    two: Results, varied: Mapping[str, Results], official: Results, arm: str
) -> dict[str, Interval | None]:
    """Returns the points of score loss that each difference from the paper's method adds to a study of two arms."""
    found = {words: _change(two, varied[name], arm) for name, words in VARIATIONS.items()}
    of_process = cells.cell_table(
        cells.paired(two.verified_rows, "process_cpu_time", "none"), two.manifest
    )
    found["work on other threads"] = difference(side_by_side(two.cell_table, of_process, arm))
    found["the two latency scores"] = _latency(two, official, arm)
    return found


def against_paper(studies: Studies, official: Results) -> Finding:
    varied = {name: study.results for name, study in studies.others.items()}
    columns = [
        {"jitcost, two arms": two.loss(arm), **towards_paper(two.results, varied, official, arm)}
        for arm, two in studies.two.items()
    ]
    rows = [[name, *(shown(column[name]) for column in columns)] for name in columns[0]]
    title = "Score loss, and the points that each difference adds (± is the 95% interval)"
    return Finding(Table(title, ["", *studies.two], rows))
