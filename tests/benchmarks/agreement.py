"""Whether `paired` agrees with `turns` on Octane, and what sets it apart from the 2021 paper."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from benchmarks import validation
from benchmarks.rig import (
    Finding,
    Rig,
    SteppedStudy,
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
_LEAST_LATENCY_ROUNDS = 10
_MOST_LATENCY_ROUNDS = 30
#: The studies that each change one thing towards the paper's method, by the name of their folder.
VARIATIONS = {
    "shipped": "the garbage collector as shipped",
    "one-process": "one process for all subtests",
    "long-warm-up": "a second of warm-up",
    "firefox-93": "Firefox 93",
    "turns": "each arm alone on the core (turns)",
}


def _are_narrow(changes: Iterable[Interval | None]) -> bool:
    return all(change and change.half_width <= _WITHIN_POINTS for change in changes)


def _change(first: Results, second: Results, arm: str) -> Interval | None:
    return difference(side_by_side(first.cell_table, second.cell_table, arm))


@dataclass(frozen=True)
class Studies:
    """The studies of all of Octane that are interleaved and compared."""

    #: The studies of two arms, by the arm that is set against the baseline.
    two_arms: Mapping[str, SteppedStudy]
    #: By the name of their folder: `turns`, any other variation, and `all-arms`, the default study.
    others: Mapping[str, SteppedStudy]

    @classmethod
    def of(cls, rig: Rig, *, with_all_arms: bool, with_variations: bool) -> "Studies":
        two_arms = {
            arm: rig.study(f"two-arms-{arm}", select=["none", arm], schedule="cells")
            for arm in rig.judged
        }
        terms = {"select": ["none", *rig.judged], "schedule": "cells"}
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
        return cls(two_arms, {study.results.folder.name: study for study in others})

    def _is_settled(self, other: SteppedStudy) -> bool:
        if other.results.rounds < MIN_ROUNDS_BY_CELLS:
            return False
        return _are_narrow(
            _change(study.results, other.results, arm) for arm, study in self.two_arms.items()
        )

    def run(self, most_rounds: int) -> None:
        """Adds rounds. A study leaves once its difference from those of two arms is narrow."""
        going_on = list(self.others.values())
        for _ in range(most_rounds):
            going_on = [study for study in going_on if not self._is_settled(study)]
            if not going_on:
                return
            interleave([*self.two_arms.values(), *going_on])


def _differing_subtests(both: CellTable) -> str:
    """Names the subtests whose difference is outside its own interval, in points of log time."""
    named = []
    for stratum in strata_of(both):
        change = estimate(both, {"second": 100, "first": -100}, [stratum])
        if change and not change.interval().contains(0):
            named.append(f"{stratum.subtest} {shown(change.interval())}")
    return ", ".join(named) or "none"


def judge(studies: Studies) -> Finding:
    """Holds each difference between the protocols, and between two arms and all, to the limit."""
    rows = []
    holds = True
    turns = studies.others["turns"]
    all_arms = studies.others.get("all-arms")
    for arm, two_arms in studies.two_arms.items():
        pairs = {"from turns to paired with two arms": (turns, two_arms)}
        if all_arms:
            pairs["from turns to paired with six arms"] = (turns, all_arms)
            pairs["from two arms to six"] = (two_arms, all_arms)
        for name, (first, second) in pairs.items():
            both = side_by_side(first.results.cell_table, second.results.cell_table, arm)
            change = difference(both)
            if not change or abs(change.estimate) > _WITHIN_POINTS:
                holds = False
            rows.append([arm, name, *losses(both), shown(change), _differing_subtests(both)])
    header = ["arm", "change", "loss before, %", "loss after, %", "difference, points"]
    header.append("subtests that differ")
    title = f"Agreement, which has to be within {_WITHIN_POINTS} points"
    return Finding(Table(title, header, rows, range(2, 5)), holds)


def _latency(paired: Results, official: Results, arm: str) -> Interval | None:
    """Returns the change in the total from counting 17 scores, and not 15.

    Whole runs are noisy. A latency's cost is therefore that of its subtest under `paired`, plus how
    far it lay from that subtest in the same whole run.
    """
    table = paired.cell_table
    total = estimate(table, {arm: 1})
    with_latency = estimate(table, {arm: 1}, list(map(cells.Stratum, _WITH_LATENCY)))
    if not (total and with_latency):
        return None
    costs = official.subtest_costs.query("arm == @arm").pivot_table("cost", "round", "subtest")
    apart = sum(costs[f"{name}Latency"] - costs[name] for name in _WITH_LATENCY)
    added_scores = len(_WITH_LATENCY)
    above_total = intervals.mean(apart + added_scores * (with_latency.value - total.value))
    all_scores = len(table.strata) + added_scores
    return above_total.map(lambda cost: 100 * math.exp(-total.value) * cost / all_scores)


def latency_runs(rig: Rig, two_arms: Mapping[str, Results]) -> Results:
    """Runs the subtests that have a latency score, until what those add to each study is known."""
    arms = ["none", *rig.judged]
    study = rig.study("latency", protocol="official", select=arms, subtests=_WITH_LATENCY)
    for number in range(1, _MOST_LATENCY_ROUNDS + 1):
        study.add_round()
        added = (_latency(paired, study.results, arm) for arm, paired in two_arms.items())
        if number >= _LEAST_LATENCY_ROUNDS and _are_narrow(added):
            break
    return study.results


def towards_paper(
    two_arms: Results, varied: Mapping[str, Results], official: Results, arm: str
) -> dict[str, Interval | None]:
    """Returns the points of score loss that each difference from the paper's method adds."""
    added = {words: _change(two_arms, varied[name], arm) for name, words in VARIATIONS.items()}
    process_cells = cells.paired(two_arms.verified_rows, "process_cpu_time", "none")
    of_process = cells.cell_table(process_cells, two_arms.manifest)
    added["work on other threads"] = difference(side_by_side(two_arms.cell_table, of_process, arm))
    added["the two latency scores"] = _latency(two_arms, official, arm)
    return added


def against_paper(studies: Studies, official: Results) -> Finding:
    """Lists each arm's loss, and what each difference from the paper's method adds to it."""
    varied = {name: study.results for name, study in studies.others.items()}
    columns = []
    for arm, study in studies.two_arms.items():
        added = towards_paper(study.results, varied, official, arm)
        columns.append({"jitcost, two arms": study.loss(arm), **added})
    rows = [[name, *(shown(column[name]) for column in columns)] for name in columns[0]]
    title = "Score loss, and the points that each difference adds (± is the 95% interval)"
    return Finding(Table(title, ["", *studies.two_arms], rows))
