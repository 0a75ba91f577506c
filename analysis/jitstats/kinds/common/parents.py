"""Two builds in the same cells.

The change is a difference of two differences, and has an interval of its own.
"""

from jitstats.kinds.common import builds
from jitstats.kinds.common.document import Change, CostChange
from jitstats.stats.estimator import Interval, Weights
from jitstats.stats.intervals import as_json
from jitstats.store.format import Manifest
from jitstats.store.results import Results


def of_parent(results: Results) -> Results:
    """Returns the same samples, with the parent build's baseline as the baseline."""
    arms = sorted(results.manifest.arms, key=lambda arm: not arm.parent_of)
    manifest = results.manifest.model_copy(update={"arms": arms})
    return results.seen_as(manifest)


def _sides(manifest: Manifest, arm: str) -> tuple[Weights, Weights]:
    """Returns an arm's cost in the parent and in the patched build, each against its baseline."""
    in_parent = {manifest.parents[arm]: 1, manifest.parents[manifest.baseline]: -1}
    return in_parent, {arm: 1}


def change(
    results: Results, arm: str, subtest: str | None = None, confidence: float = 0.95
) -> Interval | None:
    """Returns the points of score loss by which an arm costs more in the patched build."""
    before, after = _sides(results.manifest, arm)
    return results.points_between(before, after, subtest, confidence)


def watched(results: Results) -> dict[str, Interval | None]:
    """Returns what a study is run to narrow: the changes where it has any, and else the losses."""
    manifest = results.manifest
    if manifest.has_changes:
        return {f"change of {arm.name}": change(results, arm.name) for arm in manifest.own_arms[1:]}
    return {arm.name: results.score_loss(arm.name) for arm in manifest.arms[1:]}


def cost_changes(results: Results) -> list[CostChange]:
    """Returns the change in each arm's cost."""
    manifest = results.manifest
    parent = of_parent(results)
    process = results.of_whole_process
    subtests = manifest.workload.subtests
    return [
        CostChange(
            arm=arm.name,
            before=as_json(parent.score_loss(manifest.parents[arm.name])),
            after=as_json(results.score_loss(arm.name)),
            change_pct=as_json(change(results, arm.name)),
            subtests={name: as_json(change(results, arm.name, name)) for name in subtests},
            process_change_pct=as_json(change(process, arm.name)) if process else None,
        )
        for arm in manifest.own_arms[1:]
    ]


def _speed_up(parents_loss_pct: float) -> float:
    """Turns the parent's score loss against the patched build into that build's speed-up."""
    return 100 * parents_loss_pct / (100 - parents_loss_pct)


def describe(results: Results) -> Change:
    """Returns what sets the two builds apart, besides the costs."""
    manifest = results.manifest
    parents_loss = results.score_loss(manifest.parents[manifest.baseline])
    parent_arms = [arm for arm in manifest.arms if arm.parent_of]
    before, after = builds.describe(parent_arms, manifest.own_arms)
    return {
        "stored": None,
        "before": before,
        "after": after,
        "baseline_speed_pct": parents_loss.map(_speed_up).as_json() if parents_loss else None,
        "unsound": [],
        "code": manifest.code_change.model_dump() if manifest.code_change else None,
    }
