"""The one document that `--json` prints and that every table and report is drawn from."""

import math
from collections import Counter
from dataclasses import asdict
from typing import Any

from jitstats import absolute, energy, intervals, pairing, shapley
from jitstats.format import FORMAT, ArmInfo
from jitstats.intervals import Interval
from jitstats.results import Results
from jitstats.stopping import least_rounds

Summary = dict[str, Any]

_FLAG_MEANINGS = {
    "hidden": "the page was hidden, which lets a browser throttle it",
    "disturbed": "the study was disturbed by other programs that kept the CPUs busy",
}
_NEVER_SEEN = {"peak_memory": "It stayed below that of the launcher, about 10 MiB, which the kernel counts in."}


def as_json(interval: Interval | None) -> dict[str, float | None] | None:
    return asdict(interval) if interval else None


def _number(value: Any) -> float | None:
    return None if math.isnan(value) else float(value)


def _by_subtest(results: Results) -> dict[str, dict[str, Any]]:
    """Each cell with whether it differs from zero, corrected for the number of cells."""
    table = results.estimates
    cells = table[table["subtest"] != "total"]
    tested = cells[cells["arm"] != results.manifest.baseline].dropna(subset="p_value")
    distinct = set(tested.index[intervals.holm(tested["p_value"]) < 0.05])
    found: dict[str, dict[str, Any]] = {}
    for index, cell in cells.iterrows():
        bounds = {key: _number(cell[key]) for key in ("estimate", "low", "high")}
        found.setdefault(cell["arm"], {})[cell["subtest"]] = bounds | {"differs_from_zero": index in distinct}
    return found


def _other_metrics(results: Results) -> dict[str, dict[str, Any]]:
    """By arm and metric, how far the arm is above the baseline, in percent."""
    manifest = results.manifest
    found: dict[str, dict[str, Any]] = {}
    for metric in results.samples["metric"].unique():
        if metric == manifest.metric:
            continue
        costs = pairing.subtest_costs(results.samples, metric, manifest.baseline)
        totals = pairing.round_costs(costs, list(costs["subtest"].unique()))
        if (results.samples["better"][results.samples["metric"] == metric] == "higher").any():
            totals = -totals
        for arm in totals.columns:
            found.setdefault(arm, {})[metric] = as_json(intervals.overhead(totals[arm].dropna()))
    return found


def _by_factor(results: Results) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for level, costs in results.subtest_costs.groupby("factors"):
        totals = pairing.round_costs(costs, results.manifest.workload.subtests)
        for arm in totals.columns if level else ():
            found.setdefault(arm, {})[str(level)] = as_json(intervals.score_loss(totals[arm].dropna()))
    return found


def losses(results: Results, arm: ArmInfo) -> dict[str, Any]:
    """An arm's place on the ladder."""
    loss = results.score_loss(arm.name)
    return {
        "name": arm.name,
        "mitigations": arm.mitigations,
        "control": arm.control,
        "layer": arm.layer,
        "score_loss_pct": as_json(loss),
        "step_from": arm.step_from,
        "added_pct": as_json(results.step(arm.name, arm.step_from) if arm.step_from else loss),
    }


def _arm(results: Results, arm: ArmInfo) -> dict[str, Any]:
    launches = [row for row in results.launch_rows if row.arm == arm.name]
    sound = [row for row in launches if row.outcome == "ok"]
    refused = [row for row in launches if row.outcome == "mismatch"]
    observed: dict[str, Any] = {}
    for row in sound or refused or launches:
        observed |= row.observed
    metrics = {metric: absolute.describe(results, arm.name, metric) for metric in results.samples["metric"].unique()}
    return losses(results, arm) | {
        "verified": bool(sound),
        "launches": len(sound),
        "wanted": arm.wanted,
        "observed": observed,
        "engine": arm.engine,
        "notes": arm.notes,
        "absolute": metrics.pop(results.manifest.metric, None),
        "other_metrics": metrics,
    }


def _unavailable(results: Results) -> dict[str, str]:
    """The probes that were missing from the start, the metrics that have no value, and a blind canary."""
    counts = results.samples.groupby("metric")["value"].count()
    empty = {str(metric): _NEVER_SEEN.get(str(metric), "It was not counted.") for metric in counts.index[counts == 0]}
    for row in results.launch_rows:
        seen = row.observed.get("canary", {})
        if isinstance(seen, str) or None in seen.values():
            cause = seen.removeprefix("unavailable: ") if isinstance(seen, str) else "a probe was never optimised."
            empty["the check of the machine code"] = f"The engine's own report is all there is: {cause}"
    return results.manifest.unavailable | empty


def rounds_needed(results: Results) -> int:
    return least_rounds(bool(results.manifest.attribution))


def is_rough(results: Results) -> bool:
    return results.rounds < rounds_needed(results)


def warnings(results: Results) -> list[str]:
    found = list(results.warnings)
    if orphans := len(results.sample_rows) - len(results.samples):
        found.append(f"{orphans} samples have no record of a verified launch, and are left out.")
    for arm in results.manifest.arms:
        loss = results.score_loss(arm.name) if arm.control else None
        if loss and not loss.contains(0) and abs(loss.estimate) > results.manifest.precision_pct:
            found.append(
                f"{arm.name} is the baseline again, yet differs from it by {loss.estimate:.1f} points. "
                "Something disturbed the study: trust no difference of that size."
            )
    samples = results.samples[results.samples["metric"] == results.manifest.metric]
    flags = Counter(flag for flags in samples["flags"] for flag in flags.split(",") if flag)
    for flag, count in flags.items():
        found.append(f"{count} of {len(samples)} samples are flagged and kept: {_FLAG_MEANINGS.get(flag, flag)}.")
    if unusable := len(samples) - len(pairing.usable(samples, results.manifest.metric)):
        found.append(f"{unusable} samples are missing, zero or infinite. Their rounds are left out of the totals.")
    return found


def summarize(results: Results) -> Summary:
    manifest = results.manifest
    parts = {
        "subtests": _by_subtest(results),
        "overhead_pct": _other_metrics(results),
        "by_factor": _by_factor(results),
    }
    return {
        "format": FORMAT,
        "out": str(results.folder),
        "rounds": results.rounds,
        "rough": is_rough(results),
        "rounds_needed": rounds_needed(results),
        "stopped": manifest.stopped or "interrupt",
        "baseline": manifest.baseline,
        "protocol": manifest.protocol,
        "metric": manifest.metric,
        "precision_pct": manifest.precision_pct,
        "seed": manifest.seed,
        "workload": manifest.workload.model_dump(),
        "machine": manifest.machine,
        "command": manifest.command,
        "arms": [
            _arm(results, arm) | {key: part.get(arm.name, {}) for key, part in parts.items()} for arm in manifest.arms
        ],
        "attribution": {name: as_json(share) for name, share in shapley.shares(results).items()},
        "layers": manifest.layers,
        "energy": energy.against_time(results),
        "skipped": [arm.model_dump() for arm in manifest.skipped],
        "unavailable": _unavailable(results),
        "failures": [
            {"round": row.round, "attempt": row.attempt, "arm": row.arm, "error": row.error}
            for row in results.launch_rows
            if row.outcome in ("failed", "mismatch")
        ],
        "notes": manifest.notes,
        "warnings": warnings(results),
    }
