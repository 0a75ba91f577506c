"""Two builds in the same cells. The change is a difference of two differences, and has an interval of its own."""

import math
from collections.abc import Sequence

from jitstats._estimator import Weights
from jitstats.change import builds
from jitstats.documents import Change, CostChange
from jitstats.format import Manifest
from jitstats.intervals import Interval, as_json
from jitstats.results import Results
from jitstats.strata import Strata

__all__ = ["change", "cost_changes", "describe", "of_parent", "scatter", "watched"]


def of_parent(results: Results) -> Results:
    """Returns the same samples, with the parent build's baseline as the baseline."""
    arms = sorted(results.manifest.arms, key=lambda arm: not arm.parent_of)
    manifest = results.manifest.model_copy(update={"arms": arms})
    return results.seen_as(manifest)


def _sides(manifest: Manifest, arm: str) -> tuple[Weights, Weights]:
    """Returns the arm's cost in the parent and in the patched build, each against that build's own baseline."""
    return {manifest.parents[arm]: 1, manifest.parents[manifest.baseline]: -1}, {arm: 1}


def change(results: Results, arm: str, subtest: str | None = None, confidence: float = 0.95) -> Interval | None:
    """Returns points of score loss. Positive means that the mitigation costs more in the patched build."""
    return results._points_between(*_sides(results.manifest, arm), subtest, confidence)


def scatter(results: Results, subtests: Sequence[str] = ()) -> Strata:
    """Returns strata of how far each cell moves each arm's change. Only programs of earlier releases call it."""
    baseline, *arms = (arm.name for arm in results.manifest.own_arms)
    strata, cells = results.strata_of(results.cells), [cell._replace(costs={baseline: 0.0}) for cell in results.cells]
    for arm in arms:
        before, after = _sides(results.manifest, arm)
        first, second = strata.estimate(before, subtests), strata.estimate(after, subtests)
        for cell, (_, _, costs, _) in zip(cells, results.cells, strict=True):
            if first and second and {*before, *after} <= costs.keys():
                earlier = sum(weight * costs[name] for name, weight in before.items()) - first.value
                later = costs[arm] - second.value
                cell.costs[arm] = math.exp(-second.value) * later - math.exp(-first.value) * earlier
    return Strata(cells, results.manifest.workload.subtests, [baseline, *arms])


def watched(results: Results) -> dict[str, Interval | None]:
    """Returns what a study is run to narrow: the changes where it has any, and else the losses."""
    manifest = results.manifest
    if manifest.has_changes:
        return {f"change of {arm.name}": change(results, arm.name) for arm in manifest.own_arms[1:]}
    return {arm.name: results.score_loss(arm.name) for arm in manifest.arms[1:]}


def cost_changes(results: Results) -> list[CostChange]:
    manifest, parent, process = results.manifest, of_parent(results), results._of_whole_process
    return [
        {
            "arm": arm.name,
            "before": as_json(parent.score_loss(manifest.parents[arm.name])),
            "after": as_json(results.score_loss(arm.name)),
            "change_pct": as_json(change(results, arm.name)),
            "subtests": {name: as_json(change(results, arm.name, name)) for name in manifest.workload.subtests},
            "process_change_pct": as_json(change(process, arm.name)) if process else None,
        }
        for arm in manifest.own_arms[1:]
    ]


def describe(results: Results) -> Change:
    manifest = results.manifest
    slower = results.score_loss(manifest.parents[manifest.baseline])
    before, after = builds.describe([arm for arm in manifest.arms if arm.parent_of], manifest.own_arms)
    return {
        "stored": None,
        "before": before,
        "after": after,
        "baseline_speed_pct": as_json(slower and slower.map(lambda loss: 100 * loss / (100 - loss))),
        "unsound": [],
        "code": manifest.code_change.model_dump() if manifest.code_change else None,
    }
