"""The one document that `--json` prints and that every table and report is drawn from."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from pydantic import ValidationError
from scipy.stats import false_discovery_control

from jitstats.kinds.common import absolute, emulated_counts, energy, kernel, parents, shapley
from jitstats.kinds.common.document import ArmLoss, ArmSummary, SubtestLoss, Summary
from jitstats.stats import estimator
from jitstats.stats.estimator import Bounds, Interval
from jitstats.stats.intervals import as_json
from jitstats.store import cells as _cells
from jitstats.store import core, scrutiny
from jitstats.store.format import FORMAT, ArmInfo, Manifest, ResultsError
from jitstats.store.reading import first_problem
from jitstats.store.results import Results
from jitstats.store.rounds import is_rough, rounds_needed
from jitstats.warnings import listed

_CELL = ["round", "group", "replicate", "factors", "subtest"]
_NEVER_SEEN = {
    "peak_memory": "It stayed below that of the launcher, about 10 MiB, which the kernel counts in."
}


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _of_build(results: Results) -> list[ArmInfo]:
    """Returns the arms of the baseline's build."""
    arms = results.manifest.arms
    return [arm for arm in arms if bool(arm.parent_of) == bool(arms[0].parent_of)]


def _by_subtest(results: Results) -> dict[str, dict[str, SubtestLoss]]:
    """Returns each loss with whether it differs from zero, at a false discovery rate of 5% in each arm."""
    table = results.estimates
    cells = table[
        (table["subtest"] != "total") & table["arm"].isin([arm.name for arm in _of_build(results)])
    ]
    tested = cells[cells["arm"] != results.manifest.baseline].dropna(subset="p_value")
    corrected = tested.groupby("arm")["p_value"].transform(false_discovery_control)
    distinct = set(tested.index[corrected < 0.05])
    found: dict[str, dict[str, SubtestLoss]] = defaultdict(dict)
    for index, cell in cells.iterrows():
        loss = Interval(float(cell["estimate"]), _number(cell["low"]), _number(cell["high"]))
        found[cell["arm"]][cell["subtest"]] = {
            **loss.as_json(),
            "differs_from_zero": index in distinct,
        }
    return found


def _other_metrics(results: Results) -> dict[str, dict[str, Bounds]]:
    """Returns, by arm and metric, how far the arm is above the baseline, in percent."""
    manifest = results.manifest
    found: dict[str, dict[str, Bounds]] = defaultdict(dict)
    if not any(results.score_loss(arm.name) for arm in manifest.arms):
        return found
    for metric, rows in results.samples[results.samples["metric"] != manifest.metric].groupby(
        "metric", sort=False
    ):
        cells = _cells.paired(results.verified_rows, str(metric), manifest.baseline)
        blocks = _cells.blocks(cells, manifest, list(rows["subtest"].unique()))
        sign = -1 if (rows["better"] == "higher").any() else 1
        for arm in blocks.columns:
            if above := estimator.estimate(blocks, {arm: sign}):
                found[arm][str(metric)] = (
                    above.interval().map(lambda log: 100 * math.expm1(log)).as_json()
                )
    return found


def _by_factor(results: Results) -> dict[str, dict[str, Bounds]]:
    found: dict[str, dict[str, Bounds]] = defaultdict(dict)
    blocks = results.cell_table
    for arm, level in product(
        blocks.columns, dict.fromkeys(each.factors for each in _cells.strata_of(blocks))
    ):
        if level and (
            loss := estimator.loss(blocks, {arm: 1}, _cells.strata_of(blocks, factors=level))
        ):
            found[arm][level] = loss.as_json()
    return found


def losses(results: Results, arm: ArmInfo) -> ArmLoss:
    """Returns an arm's place on the ladder."""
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


def _arms(results: Results) -> Iterator[ArmSummary]:
    subtests, overheads, factors = (
        _by_subtest(results),
        _other_metrics(results),
        _by_factor(results),
    )
    process = results.of_whole_process
    for arm in _of_build(results):
        launches = [row for row in results.launch_rows if row.arm == arm.name]
        sound = [row for row in launches if row.verified]
        shown = sound or [row for row in launches if row.outcome == "mismatch"] or launches
        metrics = {
            name: absolute.describe(results, arm.name, name)
            for name in results.samples["metric"].unique()
        }
        yield {
            **losses(results, arm),
            **emulated_counts.of_arm(results, arm.name),
            "verified": bool(sound),
            "launches": len(sound),
            "wanted": arm.wanted,
            "observed": {key: value for row in shown for key, value in row.observed.items()},
            "engine": arm.engine,
            "notes": arm.notes,
            "absolute": metrics.pop(results.manifest.metric, None),
            "other_metrics": metrics,
            "subtests": subtests[arm.name],
            "overhead_pct": overheads[arm.name],
            "by_factor": factors[arm.name],
            "process_loss_pct": as_json(process.score_loss(arm.name)) if process else None,
        }


def _unavailable(results: Results) -> dict[str, str]:
    """Names the probes that were missing from the start, the metrics that have no value, and a blind canary."""
    emulated_counts = results.samples.groupby("metric")["value"].count()
    empty = {
        str(metric): _NEVER_SEEN.get(str(metric), "It was not counted.")
        for metric in emulated_counts.index[emulated_counts == 0]
    }
    for row in results.launch_rows:
        seen = row.observed.get("canary", {})
        if not isinstance(seen, dict) or None in seen.values():
            cause = (
                seen.removeprefix("unavailable: ")
                if isinstance(seen, str)
                else "a probe was never optimised."
            )
            empty["the check of the machine code"] = (
                f"The engine's own report is all there is: {cause}"
            )
    return results.manifest.unavailable | empty


def _off_thread_pct(results: Results) -> float | None:
    """Returns the share of the baseline's CPU time that was spent on other threads, as a mean over subtests."""
    own = results.samples[results.samples["arm"] == results.manifest.baseline]
    times = own.groupby(["metric", "subtest"])["value"].sum()
    if "process_cpu_time" not in times or "cpu_time" not in times:
        return None
    return _number(100 * (1 - times["cpu_time"] / times["process_cpu_time"]).clip(lower=0).mean())


def warnings(results: Results) -> list[str]:
    """Returns the text of each warning."""
    return listed(scrutiny.notices(results))["warnings"]


def _add_kernel(summary: Summary, results: Results) -> None:
    try:
        measured = kernel.Measured.model_validate(results.manifest.kernel)
    except ValidationError as error:
        raise ResultsError(
            f"the manifest in {results.folder} is damaged ({first_problem(error)})."
        ) from None
    if measured.steps:
        summary["differences"] = kernel.differences(measured)
    if measured.predictor:
        summary["predictor"] = kernel.survivals(measured)
    lacking = {
        each["name"]: reason
        for each in summary.get("differences", [])
        if (reason := each["unavailable"])
    }
    if measured.predictor_unavailable:
        lacking["the predictor"] = measured.predictor_unavailable
    summary["unavailable"] |= lacking


def _kind_in_json(manifest: Manifest) -> str:
    """Returns the documented value of the key `kind`, which tells only three sorts of folder apart."""
    if manifest.times_arms:
        return "study"
    return "capture" if manifest.holds_only_code else "explanation"


def summarize(results: Results) -> Summary:
    """Returns what all kinds of folder say of their arms. It has no verdict yet."""
    notices = scrutiny.notices(results)
    warned = listed(notices)
    results = scrutiny.fit_to_show(results, notices)
    manifest, work = results.manifest, results.manifest.workload
    cells = results.samples[results.samples["metric"] == manifest.metric].drop_duplicates(_CELL)
    measured = cells["measured_seconds"].sum(skipna=False) / (manifest.seconds or math.nan)
    summary: Summary = {
        "format": FORMAT,
        "out": str(results.folder),
        "rounds": results.rounds,
        "cells": len(cells),
        "seconds": manifest.seconds,
        "measured_pct": _number(100 * measured),
        "off_thread_pct": _off_thread_pct(results),
        "schedule": manifest.schedule,
        "partial": manifest.partial,
        "collector": manifest.collector,
        "rough": is_rough(results),
        "withheld": results.is_withheld,
        "rounds_needed": rounds_needed(results),
        "stopped": manifest.stopped or "interrupt",
        "baseline": manifest.baseline,
        "protocol": manifest.protocol,
        "kind": _kind_in_json(manifest),
        "metric": manifest.metric,
        "precision_pct": manifest.precision_pct,
        "seed": manifest.seed,
        "workload": {
            "name": work.name,
            "subtests": work.subtests,
            "sha256": work.sha256,
            "groups": work.groups,
        },
        "machine": manifest.machine,
        "core": core.describe(manifest, results.verified_rows),
        "command": manifest.command,
        "arms": list(_arms(results)),
        "attribution": {name: share.as_json() for name, share in shapley.shares(results).items()},
        "layers": manifest.layers,
        "energy": [] if results.is_withheld else energy.against_time(results),
        "skipped": [{"name": arm.name, "reason": arm.reason} for arm in manifest.skipped],
        "unavailable": _unavailable(results),
        "failures": [
            {"round": row.round, "attempt": row.attempt, "arm": row.arm, "error": row.error}
            for row in results.launch_rows
            if row.outcome in ("failed", "mismatch")
        ],
        "notes": manifest.notes,
        "warnings": warned["warnings"],
        "warning_details": warned["warning_details"],
    }
    if manifest.accelerator:
        summary["accelerator"] = manifest.accelerator
    if manifest.kernel:
        _add_kernel(summary, results)
    if manifest.parents:
        summary["cost_change"], summary["change"] = (
            parents.cost_changes(results),
            parents.describe(results),
        )
        summary["parent_arms"] = list(_arms(parents.of_parent(results)))
    return summary
