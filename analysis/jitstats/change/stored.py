"""The change since stored results. The two studies did not share cells, so their errors add up."""

import math

from jitstats._cells import strata_of
from jitstats._estimator import Estimate, estimate, loss_pct
from jitstats.change import builds
from jitstats.comparison import sources, unpaired
from jitstats.documents import Change, CostChange, Summary
from jitstats.format import Manifest, ResultsError
from jitstats.guests import require_times
from jitstats.intervals import Interval, as_json
from jitstats.results import Results
from jitstats.summary import is_rough, warnings

__all__ = ["since"]

#: A cost depends on each of these more than on most patches.
_OF_THE_MACHINE, _OF_THE_METHOD = ("machine", "cpu", "microcode"), ("browser", "protocol", "collector")
#: From one study to the next, a shared host moves a cost by about this share of itself (docs/evidence/validation.md).
_DRIFT = 0.05


def _loss(results: Results, arm: str, subtest: str | None) -> Estimate | None:
    """Returns points of score loss, by the delta method, with the host's drift in their variance."""
    if not (cost := estimate(results.blocks, {arm: 1}, strata_of(results.blocks, subtest))):
        return None
    points, variance = loss_pct(cost.value), (100 * math.exp(-cost.value)) ** 2 * cost.variance
    return cost._replace(value=points, variance=variance + (_DRIFT * points) ** 2)


def _change(before: Results, after: Results, arm: str, subtest: str | None = None) -> Interval | None:
    first, second = _loss(before, arm, subtest), _loss(after, arm, subtest)
    return second.minus(first).interval() if first and second else None


def _work(manifest: Manifest) -> dict[str, str]:
    return {
        "baseline": manifest.baseline,
        "workload": f"{manifest.workload.name} {(manifest.workload.sha256 or '')[:12]}".strip(),
        "subtests": ", ".join(manifest.workload.subtests),
        "metric": manifest.metric,
    }


def _shared_arms(before: Results, after: Results) -> list[str]:
    """Raises ResultsError unless both did the same work against the same baseline."""
    old, new = before.manifest, after.manifest
    for (name, earlier), later in zip(_work(old).items(), _work(new).values(), strict=True):
        if earlier != later:
            raise ResultsError(
                f"{before.folder} has the {name} {earlier}, and {after.folder} has {later}, so no change can be "
                "given. Run the same study for both, or set them side by side with compare."
            )
    known = {arm.name for arm in old.own_arms}
    if not (shared := [arm.name for arm in new.own_arms if arm.name in known])[1:]:
        raise ResultsError(
            f"{before.folder} and {after.folder} share no arm but the baseline. Give both the same --arms."
        )
    return shared


def since(before: Results, after: Results, summary: Summary) -> Summary:
    """`summary` is that of `after`. It gains the change, in place of any that it has."""
    for each in (before, after):
        require_times(each.manifest, "a change since stored results")
    entries, shared = (sources.entry_of(before), sources.entry_of(after)), _shared_arms(before, after)
    old, new = (entry.fields for entry in entries)
    differing = {name: f"{name} {old.get(name)}, now {new.get(name)}" for name in new if old.get(name) != new.get(name)}
    unsound = [
        f"{before.folder} was measured {how} ({'; '.join(found)}), and that alone moves a cost by several points. "
        "Measure both builds here, with matrix --against."
        for how, names in (
            ("on another machine", _OF_THE_MACHINE),
            ("in another engine or by another method", _OF_THE_METHOD),
        )
        if (found := [differing[name] for name in names if name in differing])
    ]
    speed = None if unsound else unpaired.change(entries[0].series[0], entries[1].series[0])
    arms = ([arm for arm in each.manifest.own_arms if arm.name in shared] for each in (before, after))
    earlier, later = builds.describe(*arms)
    change: Change = {
        "stored": str(before.folder),
        "before": earlier,
        "after": later,
        "baseline_speed_pct": speed["score_change_pct"] if speed else None,
        "unsound": unsound,
        "code": None,
    }
    costs: list[CostChange] = [
        {
            "arm": arm,
            "before": as_json(before.score_loss(arm)),
            "after": as_json(after.score_loss(arm)),
            "change_pct": as_json(_change(before, after, arm)),
            "subtests": {name: as_json(_change(before, after, arm, name)) for name in after.manifest.workload.subtests},
        }
        for arm in shared[1:]
    ]
    cautions = [f"{before.folder}: {warning}" for warning in warnings(before)]
    cautions += [
        f"The kernel changed too: {differing[name]}."
        for name in ("kernel", "boot_line")
        if name in differing and not unsound
    ]
    had = {arm.name: arm.mitigations for arm in before.manifest.arms}
    cautions += [
        f"{arm.name} had the mitigations [{', '.join(had[arm.name])}], and now has [{', '.join(arm.mitigations)}]."
        for arm in after.manifest.own_arms
        if had.get(arm.name, arm.mitigations) != arm.mitigations
    ]
    summary = summary.copy()
    summary.pop("guards", None)  # Those were set against another parent.
    return {
        **summary,
        "cost_change": costs,
        "change": change,
        "rough": summary["rough"] or is_rough(before),
        "warnings": [*unsound, *summary["warnings"], *cautions],
    }
