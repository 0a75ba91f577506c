"""What a summary says of each arm: its loss, its measured values, and the state it was seen in."""

from collections import defaultdict

from scipy.stats import false_discovery_control

from jitstats.kinds.common import absolute, emulated_counts
from jitstats.kinds.common.document import ArmLoss, ArmSummary, SubtestLoss
from jitstats.stats import estimator
from jitstats.stats.estimator import Bounds
from jitstats.stats.intervals import SIGNIFICANCE, as_json
from jitstats.store import cells
from jitstats.store.format import ArmInfo, Launch, Observed
from jitstats.store.results import Results


def _of_baselines_build(results: Results) -> list[ArmInfo]:
    """Returns the arms that run the same build as the baseline."""
    arms = results.manifest.arms
    return [arm for arm in arms if bool(arm.parent_of) == bool(arms[0].parent_of)]


def _discoveries(p_values: dict[str, float]) -> set[str]:
    """Returns the names that Benjamini and Hochberg's false discovery control lets through."""
    if not p_values:
        return set()
    adjusted = false_discovery_control(list(p_values.values()))
    return {name for name, value in zip(p_values, adjusted, strict=True) if value < SIGNIFICANCE}


def _by_subtest(results: Results, arm: str) -> dict[str, SubtestLoss]:
    """Returns an arm's loss in each subtest, with whether it differs from zero."""
    table = results.cell_table
    losses = {}
    p_values = {}
    for subtest in results.manifest.workload.subtests:
        cost = estimator.estimate(table, {arm: 1}, cells.strata_of(table, subtest))
        if not cost:
            continue
        losses[subtest] = cost.interval().map(estimator.loss_pct).as_json()
        if cost.p_value is not None and arm != results.manifest.baseline:
            p_values[subtest] = cost.p_value
    distinct = _discoveries(p_values)
    return {name: {**loss, "differs_from_zero": name in distinct} for name, loss in losses.items()}


def _overheads(results: Results) -> dict[str, dict[str, Bounds]]:
    """Returns by arm how far each other metric is above the baseline's, in percent."""
    manifest = results.manifest
    overheads: dict[str, dict[str, Bounds]] = defaultdict(dict)
    if not any(results.score_loss(arm.name) for arm in manifest.arms):
        return overheads
    by_metric = defaultdict(list)
    for sample in results.verified_rows:
        if sample.metric != manifest.metric:
            by_metric[sample.metric].append(sample)
    for metric, samples in by_metric.items():
        subtests = list(dict.fromkeys(sample.subtest for sample in samples))
        paired = cells.paired(samples, metric, manifest.baseline)
        table = cells.cell_table(paired, manifest, subtests)
        # Where a higher value is better, a cost is a fall.
        sign = -1 if any(sample.better == "higher" for sample in samples) else 1
        for arm in table.columns:
            if rise := estimator.estimate(table, {arm: sign}):
                overheads[arm][metric] = rise.interval().map(estimator.rise_pct).as_json()
    return overheads


def _by_factor(results: Results, arm: str) -> dict[str, Bounds]:
    """Returns an arm's loss at each level of the factors, if the study has any."""
    table = results.cell_table
    levels = [stratum.factors for stratum in cells.strata_of(table) if stratum.factors]
    losses = {}
    for level in dict.fromkeys(levels):
        if loss := estimator.loss(table, {arm: 1}, cells.strata_of(table, factors=level)):
            losses[level] = loss.as_json()
    return losses


def _observed(launches: list[Launch]) -> Observed:
    """Returns what the verified launches saw, or else the mismatches, or else any."""
    verified = [launch for launch in launches if launch.verified]
    mismatches = [launch for launch in launches if launch.outcome == "mismatch"]
    observed: Observed = {}
    for launch in verified or mismatches or launches:
        observed |= launch.observed
    return observed


def loss_of(results: Results, arm: ArmInfo) -> ArmLoss:
    """Returns an arm's loss, and its place on the ladder."""
    loss = results.score_loss(arm.name)
    added = results.step(arm.name, arm.step_from) if arm.step_from else loss
    described: ArmLoss = {
        "name": arm.name,
        "mitigations": arm.mitigations,
        "control": arm.control,
        "layer": arm.layer,
        "score_loss_pct": as_json(loss),
        "step_from": arm.step_from,
        "added_pct": as_json(added),
    }
    if arm.reenables:
        described["reenables"] = arm.reenables
    if arm.set_by_user:
        described["set_by_user"] = arm.set_by_user
    return described


def _describe(results: Results, arm: ArmInfo, overheads: dict[str, Bounds]) -> ArmSummary:
    launches = [launch for launch in results.launch_rows if launch.arm == arm.name]
    verified = [launch for launch in launches if launch.verified]
    metrics = dict.fromkeys(sample.metric for sample in results.verified_rows)
    values = {metric: absolute.describe(results, arm.name, metric) for metric in metrics}
    of_main_metric = values.pop(results.manifest.metric, None)
    process = results.of_whole_process
    return {
        **loss_of(results, arm),
        **emulated_counts.of_arm(results, arm.name),
        "verified": bool(verified) and arm.set_by_user != "unverified",
        "launches": len(verified),
        "wanted": arm.wanted,
        "observed": _observed(launches),
        "engine": arm.engine,
        "notes": arm.notes,
        "absolute": of_main_metric,
        "other_metrics": values,
        "subtests": _by_subtest(results, arm.name),
        "overhead_pct": overheads,
        "by_factor": _by_factor(results, arm.name),
        "process_loss_pct": as_json(process.score_loss(arm.name)) if process else None,
    }


def describe(results: Results) -> list[ArmSummary]:
    """Describes each arm of the baseline's build."""
    overheads = _overheads(results)
    return [_describe(results, arm, overheads[arm.name]) for arm in _of_baselines_build(results)]
