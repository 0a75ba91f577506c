"""Two builds in the same cells. The change is a difference of two differences, and has an interval of its own."""

import math
from collections.abc import Sequence

from jitstats import intervals, pairing
from jitstats.change import builds
from jitstats.documents import Change, CostChange
from jitstats.intervals import Interval, as_json
from jitstats.results import Results
from jitstats.strata import Strata

__all__ = ["change", "cost_changes", "describe", "of_parent", "scatter", "watched"]


def of_parent(results: Results) -> Results:
    """The same samples, with the parent build's baseline as the baseline."""
    arms = sorted(results.manifest.arms, key=lambda arm: not arm.parent_of)
    manifest = results.manifest.model_copy(update={"arms": arms})
    return Results(results.folder, manifest, results.launch_rows, results.sample_rows)


def _costs(results: Results, arm: str, subtests: Sequence[str]) -> tuple[float, float] | None:
    """Before and after, from the means of the cells."""
    strata, parents = results.strata or results.strata_of(results.cells), results.manifest.parents
    rows = [strata.subtests.index(name) for name in subtests]
    columns = [strata.arms.index(name) for name in (arm, parents[arm], parents[strata.arms[0]])]
    if not strata.counts[rows][:, columns].all():
        return None
    after, before, its_baseline = strata.means[rows][:, columns].mean(axis=0)
    return before - its_baseline, after


def scatter(results: Results, subtests: Sequence[str] = ()) -> Strata:
    """For each arm, how far each cell moves its change: the delta method, centred on zero.

    The arms share the noise of two baselines just as ordinary arms share that of one. So these are ordinary strata,
    and the width of an arm's interval in them is the width of its change.
    """
    manifest = results.manifest
    baseline, *arms = (arm.name for arm in manifest.own_arms)
    parents, cells = manifest.parents, [cell._replace(costs={baseline: 0.0}) for cell in results.cells]
    for arm in arms:
        before, after = _costs(results, arm, subtests or manifest.workload.subtests) or (0, 0)
        for cell, (_, _, costs, _) in zip(cells, results.cells, strict=True):
            if {arm, parents[arm], parents[baseline]} <= costs.keys():
                earlier = costs[parents[arm]] - costs[parents[baseline]]
                cell.costs[arm] = math.exp(-after) * (costs[arm] - after) - math.exp(-before) * (earlier - before)
    return Strata(cells, manifest.workload.subtests, [baseline, *arms])


def change(results: Results, arm: str, subtest: str | None = None) -> Interval | None:
    """In points of score loss. Positive means that the mitigation costs more in the patched build."""
    manifest, subtests = results.manifest, [subtest] if subtest else results.manifest.workload.subtests
    if results.strata:
        costs, spread = _costs(results, arm, subtests), scatter(results, subtests).estimate({arm: 1}, subtests)
        if not (costs and spread):
            return None
        points = intervals.loss_pct(costs[1]) - intervals.loss_pct(costs[0])
        return spread._replace(value=points, variance=100**2 * spread.variance).interval()
    names = [arm, manifest.parents[arm], manifest.parents[manifest.baseline]]
    rounds = pairing.round_costs(results.subtest_costs, subtests) if subtest else results.round_costs
    whole = rounds.reindex(columns=names).dropna()
    if whole.empty:
        return None
    return intervals.step(whole[arm], whole[names[1]] - whole[names[2]])


def watched(results: Results) -> dict[str, Interval | None]:
    """What a study is run to narrow: the changes where it has any, and else the losses."""
    manifest = results.manifest
    if manifest.has_changes:
        return {f"change of {arm.name}": change(results, arm.name) for arm in manifest.own_arms[1:]}
    return {arm.name: results.score_loss(arm.name) for arm in manifest.arms[1:]}


def cost_changes(results: Results) -> list[CostChange]:
    manifest, parent = results.manifest, of_parent(results)
    return [
        {
            "arm": arm.name,
            "before": as_json(parent.score_loss(manifest.parents[arm.name])),
            "after": as_json(results.score_loss(arm.name)),
            "change_pct": as_json(change(results, arm.name)),
            "subtests": {name: as_json(change(results, arm.name, name)) for name in manifest.workload.subtests},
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
