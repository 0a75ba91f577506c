"""Keeps a study with a gate going, within its budget, until the gate can tell.

The verdict is of the 95% interval. Stopping as soon as that one is clear of the limit would give
chance a try after every round, and pass a cost at the limit far more often than one time in forty.
So a study ends early only when a stricter interval is clear, which grows stricter with each look.
"""

import math
from collections.abc import Iterator

from jitcost.run.schedule import Watched
from jitstats import gate
from jitstats.kinds.common import parents
from jitstats.kinds.guards import judging
from jitstats.kinds.guards.stored import guards_of
from jitstats.stats.estimator import Interval
from jitstats.store import scrutiny
from jitstats.store.results import Results
from jitstats.warnings import samples

#: After n rounds, the stricter interval misses the truth with this chance, over the root of n.
_MISSES = 0.01


def confidence(rounds: int) -> float:
    """Returns the confidence of the stricter interval after that number of rounds."""
    return 1 - _MISSES / math.sqrt(max(rounds, 1))


def _confidence_for(results: Results, arm: str) -> float:
    return confidence(len(results.cell_table.having([arm]).counts))


def _strict_intervals(results: Results) -> Iterator[tuple[str, Interval | None, float]]:
    """Gives the arm, the stricter interval and the limit of each gate."""
    limits = results.manifest.limits
    for arm, limit in limits.cost.items():
        yield arm, results.score_loss(arm, _confidence_for(results, arm)), limit
    for arm, limit in limits.change.items():
        yield arm, parents.change(results, arm, confidence=_confidence_for(results, arm)), limit


def _guards_decide(results: Results) -> bool:
    """Tells whether the guards keep the gate from passing, whatever the costs are."""
    manifest = results.manifest
    guards = guards_of(manifest)
    if not guards:
        return "guards" in manifest.unavailable
    verdict = gate.judge(judging.evidence_of(guards, manifest.limits), manifest.limits)
    return verdict["outcome"] != "pass"


def _undecided(results: Results) -> set[str]:
    """Returns the arms of which more rounds could let the gate tell."""
    unfit = [notice for notice in scrutiny.notices(results) if notice.unfit]
    controls = [
        str(notice.values["arm"]) for notice in unfit if notice.type is samples.CONTROL_MISSES
    ]
    is_unfit_for_good = len(unfit) > len(controls)  # More rounds can mend only a control.
    if is_unfit_for_good or _guards_decide(results):
        return set()
    undecided = set()
    for arm, interval, limit in _strict_intervals(results):
        if not interval or interval.contains(limit):
            undecided.add(arm)
        elif interval.estimate > limit:  # One failure decides, whatever the other arms cost.
            return set(controls)
    return undecided.union(controls)


def with_gate(watched: Watched, results: Results) -> Watched:
    """Returns the intervals to narrow, with none for an undecided arm, so that it goes on."""
    if not results.manifest.limits.has_arms:
        return watched
    return {**watched, **dict.fromkeys(_undecided(results))}
