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
from jitstats.kinds.common.titles import SHORT_DIGEST
from jitstats.kinds.guards.summary import GuardedSummary
from jitstats.stats.estimator import Bounds, Estimate, Interval, estimate, loss_pct
from jitstats.stats.intervals import as_json
from jitstats.store import core, scrutiny
from jitstats.store.cells import strata_of
from jitstats.store.format import Facts, Manifest, ResultsError
from jitstats.store.results import Results
from jitstats.store.rounds import is_rough
from jitstats.warnings import Notice, listed, of_document
from jitstats.warnings import builds as build_warnings

#: A cost depends on each of these more than on most patches.
_OF_THE_MACHINE = ("machine", "cpu", "microcode")
_OF_THE_METHOD = ("browser", "protocol", "collector", "core")
#: The formats before this one share a method of measuring. Each later one has its own.
_FIRST_FORMAT_OF_A_METHOD = 4
#: From one study to the next, a shared host moves a cost by about this share of itself
#: (docs/evidence/validation.md).
_DRIFT = 0.05


def _loss(results: Results, arm: str, subtest: str | None) -> Estimate | None:
    """Returns points of score loss by the delta method, with the host's drift in the variance."""
    cost = estimate(results.cell_table, {arm: 1}, strata_of(results.cell_table, subtest))
    if not cost:
        return None
    points = loss_pct(cost.value)
    slope = 100 * math.exp(-cost.value)
    variance = slope**2 * cost.variance + (_DRIFT * points) ** 2
    return cost._replace(value=points, variance=variance)


def _change(
    before: Results, after: Results, arm: str, subtest: str | None = None
) -> Interval | None:
    """Returns the points from one loss to the other, unless the core was in another state."""
    if core.state_of(before.manifest) != core.state_of(after.manifest):
        return None
    first = _loss(before, arm, subtest)
    second = _loss(after, arm, subtest)
    return second.minus(first).interval() if first and second else None


def _work(manifest: Manifest) -> dict[str, str]:
    digest = (manifest.workload.sha256 or "")[:SHORT_DIGEST]
    return {
        "baseline": manifest.baseline,
        "workload": f"{manifest.workload.name} {digest}".strip(),
        "subtests": ", ".join(manifest.workload.subtests),
        "metric": manifest.metric,
    }


def _require_same_work(before: Results, after: Results) -> None:
    """Raises ResultsError unless both did the same work against the same baseline."""
    later = _work(after.manifest)
    for name, earlier in _work(before.manifest).items():
        if earlier != later[name]:
            raise ResultsError(
                f"{before.folder} has the {name} {earlier}, and {after.folder} has {later[name]}, "
                "so the change cannot be computed. "
                "Run the same study for both, or use compare to view them side by side."
            )


def _shared_arms(before: Results, after: Results) -> list[str]:
    """Returns the arms that both have. It raises ResultsError if that is only the baseline."""
    known = {arm.name for arm in before.manifest.own_arms}
    shared = [arm.name for arm in after.manifest.own_arms if arm.name in known]
    if len(shared) < 2:
        raise ResultsError(
            f"{before.folder} and {after.folder} have only the baseline arm in common. "
            "Give both the same --arms."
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
        yield build_warnings.OTHER_MACHINE(folder=folder, differences=differences)
    elif differences := _differences(old, new, ("kernel", "boot_line")):
        yield build_warnings.OTHER_KERNEL(difference=differences)
    if differences := _differences(old, new, method):
        yield build_warnings.OTHER_METHOD(folder=folder, differences=differences)
    had = {arm.name: arm.mitigations for arm in before.arms}
    for arm in after.own_arms:
        if had.get(arm.name, arm.mitigations) != arm.mitigations:
            earlier = ", ".join(had[arm.name])
            later = ", ".join(arm.mitigations)
            yield build_warnings.OTHER_MITIGATIONS(arm=arm.name, before=earlier, after=later)


def _cost_change(before: Results, after: Results, arm: str) -> CostChange:
    subtests = after.manifest.workload.subtests
    return {
        "arm": arm,
        "before": as_json(before.score_loss(arm)),
        "after": as_json(after.score_loss(arm)),
        "change_pct": as_json(_change(before, after, arm)),
        "subtests": {name: as_json(_change(before, after, arm, name)) for name in subtests},
    }


def _between_builds(
    before: Results, after: Results, arms: list[str], speed: Bounds | None, unsound: list[str]
) -> Change:
    old_arms = [arm for arm in before.manifest.own_arms if arm.name in arms]
    new_arms = [arm for arm in after.manifest.own_arms if arm.name in arms]
    old_build, new_build = builds.describe(old_arms, new_arms)
    return {
        "stored": str(before.folder),
        "before": old_build,
        "after": new_build,
        "baseline_speed_pct": speed,
        "unsound": unsound,
        "code": None,
    }


def _without_its_comparison(report: Report) -> GuardedSummary:
    """Returns a report's summary without the keys that belong to another comparison."""
    summary = cast(GuardedSummary, report.summary).copy()
    summary.pop("guards", None)
    summary.pop("verdict", None)
    summary.pop("gates", None)
    return summary


@dataclass(frozen=True)
class _ChangeSinceStored(ChangeReport):
    #: The summary quotes the settings of both folders.
    earlier: Manifest

    def settings(self) -> list[object]:
        return [*super().settings(), self.earlier]


def since(before: Results, later: Report) -> ChangeReport:
    """Returns the later report with the change since `before`, in place of any that it has."""
    after = later.results
    require_times(before.manifest, "--baseline")
    require_times(after.manifest, "--baseline")
    old_baseline = sources.entry_of(before).series[0]
    new_baseline = sources.entry_of(after).series[0]
    _require_same_work(before, after)
    arms = _shared_arms(before, after)

    folder = str(before.folder)
    unlike = list(_unlike(before.manifest, after.manifest, folder))
    old_notices = scrutiny.notices(before)
    new_notices = of_document(later.summary)
    notices = [*unlike, *new_notices, *(notice.of(folder) for notice in old_notices)]
    if not before.manifest.ran_to_its_end:
        notices.append(build_warnings.UNFINISHED_BASELINE(folder=folder))
    unsound = [str(notice) for notice in unlike if notice.unfit]
    is_withheld = any(notice.type.withholds for notice in notices)

    speed = None
    if not unsound and not is_withheld:
        of_scores = unpaired.change(old_baseline, new_baseline)
        speed = of_scores["score_change_pct"] if of_scores else None
    old_shown = scrutiny.fit_to_show(before, old_notices)
    new_shown = scrutiny.fit_to_show(after, new_notices)
    summary: GuardedSummary = {
        **_without_its_comparison(later),
        "cost_change": [_cost_change(old_shown, new_shown, arm) for arm in arms[1:]],
        "change": _between_builds(before, after, arms, speed, unsound),
        "rough": later.summary["rough"] or is_rough(before),
        "withheld": is_withheld,
        **listed(notices),
    }
    return _ChangeSinceStored(after, summary, code_of(after), before.manifest)
