"""Two builds in the same cells. The change is a difference of two differences, and has an interval of its own."""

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
    """Returns the arm's cost in the parent and in the patched build, each against that build's own baseline."""
    return {manifest.parents[arm]: 1, manifest.parents[manifest.baseline]: -1}, {arm: 1}


def change(
    results: Results, arm: str, subtest: str | None = None, confidence: float = 0.95
) -> Interval | None:
    """Returns points of score loss. Positive means that the mitigation costs more in the patched build."""
    return results.points_between(*_sides(results.manifest, arm), subtest, confidence)


def watched(results: Results) -> dict[str, Interval | None]:
    """Returns what a study is run to narrow: the changes where it has any, and else the losses."""
    manifest = results.manifest
    if manifest.has_changes:
        return {f"change of {arm.name}": change(results, arm.name) for arm in manifest.own_arms[1:]}
    return {arm.name: results.score_loss(arm.name) for arm in manifest.arms[1:]}


def cost_changes(results: Results) -> list[CostChange]:
    manifest, parent, process = results.manifest, of_parent(results), results.of_whole_process
    return [
        {
            "arm": arm.name,
            "before": as_json(parent.score_loss(manifest.parents[arm.name])),
            "after": as_json(results.score_loss(arm.name)),
            "change_pct": as_json(change(results, arm.name)),
            "subtests": {
                name: as_json(change(results, arm.name, name))
                for name in manifest.workload.subtests
            },
            "process_change_pct": as_json(change(process, arm.name)) if process else None,
        }
        for arm in manifest.own_arms[1:]
    ]


def describe(results: Results) -> Change:
    manifest = results.manifest
    slower = results.score_loss(manifest.parents[manifest.baseline])
    before, after = builds.describe(
        [arm for arm in manifest.arms if arm.parent_of], manifest.own_arms
    )
    return {
        "stored": None,
        "before": before,
        "after": after,
        "baseline_speed_pct": as_json(
            slower and slower.map(lambda loss: 100 * loss / (100 - loss))
        ),
        "unsound": [],
        "code": manifest.code_change.model_dump() if manifest.code_change else None,
    }
