"""The change since stored results. The two studies did not share cells, so their errors add up."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from jitstats.compare import sources, unpaired
from jitstats.kinds.capture.stored import code_of
from jitstats.kinds.change.report import ChangeReport
from jitstats.kinds.common import builds
from jitstats.kinds.common.document import Change, CostChange
from jitstats.kinds.common.emulation import require_times
from jitstats.kinds.common.report import Report
from jitstats.kinds.guards.summary import GuardedSummary
from jitstats.stats.estimator import Estimate, Interval, estimate, loss_pct
from jitstats.stats.intervals import as_json
from jitstats.store import core, scrutiny
from jitstats.store.cells import strata_of
from jitstats.store.format import Facts, Manifest, ResultsError
from jitstats.store.results import Results
from jitstats.store.rounds import is_rough
from jitstats.warnings import Notice, listed, of_document
from jitstats.warnings import builds as of_builds

#: A cost depends on each of these more than on most patches.
_OF_THE_MACHINE, _OF_THE_METHOD = (
    ("machine", "cpu", "microcode"),
    ("browser", "protocol", "collector", "core"),
)
#: The formats before this one share a method of measuring. Each later one has its own.
_FIRST_FORMAT_OF_A_METHOD = 4
#: From one study to the next, a shared host moves a cost by about this share of itself (docs/evidence/validation.md).
_DRIFT = 0.05


def _loss(results: Results, arm: str, subtest: str | None) -> Estimate | None:
    """Returns points of score loss, by the delta method, with the host's drift in their variance."""
    if not (cost := estimate(results.cell_table, {arm: 1}, strata_of(results.cell_table, subtest))):
        return None
    points, variance = loss_pct(cost.value), (100 * math.exp(-cost.value)) ** 2 * cost.variance
    return cost._replace(value=points, variance=variance + (_DRIFT * points) ** 2)


def _change(
    before: Results, after: Results, arm: str, subtest: str | None = None
) -> Interval | None:
    """Returns the points from one loss to the other, unless the core was in another state."""
    if core.state_of(before.manifest) != core.state_of(after.manifest):
        return None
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


def _differences(old: Facts, new: Facts, names: Sequence[str]) -> str:
    differing = [name for name in names if old.get(name) != new.get(name)]
    return "; ".join(f"{name} {old.get(name)}, now {new.get(name)}" for name in differing)


def _unlike(before: Manifest, after: Manifest, folder: str) -> Iterator[Notice]:
    """Yields what else than the build sets two studies apart."""
    old = sources.fields_of(before) | {"format": before.format}
    new = sources.fields_of(after) | {"format": after.format}
    method = [*_OF_THE_METHOD]
    if max(before.format, after.format) >= _FIRST_FORMAT_OF_A_METHOD:
        method.append("format")
    if differences := _differences(old, new, _OF_THE_MACHINE):
        yield of_builds.OTHER_MACHINE(folder=folder, differences=differences)
    elif differences := _differences(old, new, ("kernel", "boot_line")):
        yield of_builds.OTHER_KERNEL(difference=differences)
    if differences := _differences(old, new, method):
        yield of_builds.OTHER_METHOD(folder=folder, differences=differences)
    had = {arm.name: arm.mitigations for arm in before.arms}
    for arm in after.own_arms:
        if had.get(arm.name, arm.mitigations) != arm.mitigations:
            earlier = ", ".join(had[arm.name])
            yield of_builds.OTHER_MITIGATIONS(
                arm=arm.name, before=earlier, after=", ".join(arm.mitigations)
            )


def _cost_change(before: Results, after: Results, arm: str) -> CostChange:
    return {
        "arm": arm,
        "before": as_json(before.score_loss(arm)),
        "after": as_json(after.score_loss(arm)),
        "change_pct": as_json(_change(before, after, arm)),
        "subtests": {
            name: as_json(_change(before, after, arm, name))
            for name in after.manifest.workload.subtests
        },
    }


@dataclass(frozen=True)
class _ChangeSinceStored(ChangeReport):
    #: The summary quotes the settings of both folders.
    earlier: Manifest

    def settings(self) -> list[object]:
        return [*super().settings(), self.earlier]


def since(before: Results, later: Report) -> ChangeReport:
    """Returns the later report with the change since `before`, in place of any that it has."""
    after = later.results
    summary = cast(GuardedSummary, later.summary)
    for each in (before, after):
        require_times(each.manifest, "a change since stored results")
    baselines = [sources.entry_of(each).series[0] for each in (before, after)]
    shared = _shared_arms(before, after)
    folder = str(before.folder)
    unlike = list(_unlike(before.manifest, after.manifest, folder))
    own = of_document(summary)
    earlier = scrutiny.notices(before)
    notices = [*unlike, *own, *(notice.of(folder) for notice in earlier)]
    if not before.manifest.ran_to_its_end:
        notices.append(of_builds.UNFINISHED_BASELINE(folder=folder))
    unsound = [str(notice) for notice in unlike if notice.unfit]
    is_withheld = any(notice.type.withholds for notice in notices)
    speed = None if unsound or is_withheld else unpaired.change(*baselines)
    arms = (
        [arm for arm in each.manifest.own_arms if arm.name in shared] for each in (before, after)
    )
    old_build, new_build = builds.describe(*arms)
    change: Change = {
        "stored": folder,
        "before": old_build,
        "after": new_build,
        "baseline_speed_pct": speed["score_change_pct"] if speed else None,
        "unsound": unsound,
        "code": None,
    }
    shown = scrutiny.fit_to_show(before, earlier), scrutiny.fit_to_show(after, own)
    summary = summary.copy()
    # These are of another comparison.
    summary.pop("guards", None)
    summary.pop("verdict", None)
    summary.pop("gates", None)
    changed: GuardedSummary = {
        **summary,
        "cost_change": [_cost_change(*shown, arm) for arm in shared[1:]],
        "change": change,
        "rough": summary["rough"] or is_rough(before),
        "withheld": is_withheld,
        **listed(notices),
    }
    return _ChangeSinceStored(after, changed, code_of(after), before.manifest)
