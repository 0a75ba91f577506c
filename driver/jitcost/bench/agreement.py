"""Whether `paired` with six arms agrees with `turns`, and with two arms, on all of Octane."""

from collections.abc import Mapping
from dataclasses import dataclass

from jitcost.bench.rig import Finding, Rig, Running, difference, losses, shown, side_by_side
from jitstats._cells import strata_of
from jitstats._estimator import Blocks, estimate
from jitstats.tables import Table

JUDGED = ["all-jit", "all-jit+ssbd"]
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
    return Finding(
        Table(f"Agreement, which has to be within {_WITHIN_POINTS} points", header, rows, range(2, 5)), holds
    )
