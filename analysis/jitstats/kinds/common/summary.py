"""The one document that `--json` prints and that every table and report is drawn from."""

import math

import pandas as pd
from pydantic import ValidationError

from jitstats.kinds.common import arms, energy, kernel, machines, parents, shapley
from jitstats.kinds.common.document import FailedAttempt, Summary, WorkloadSummary
from jitstats.stats.pairing import TOGETHER
from jitstats.store import core, scrutiny
from jitstats.store.format import CELL_WORK, FORMAT, Launch, Manifest, ResultsError
from jitstats.store.reading import first_problem
from jitstats.store.results import Results
from jitstats.store.rounds import is_rough, rounds_needed
from jitstats.warnings import listed

#: Why a metric has no value, where that is known.
_NEVER_SEEN = {
    "peak_memory": "The command used less than its launcher (about 10 MiB), which hides its peak."
}


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _why_canary_was_blind(launch: Launch) -> str | None:
    seen = launch.observed.get("canary", {})
    if isinstance(seen, str):
        return seen.removeprefix("unavailable: ")
    if not isinstance(seen, dict) or None in seen.values():
        return "a probe was never optimised."
    return None


def _unavailable(results: Results) -> dict[str, str]:
    """Names the probes that were missing, the metrics that have no value, and a blind canary."""
    reasons = dict(results.manifest.unavailable)
    values_by_metric = results.samples.groupby("metric")["value"].count()
    for metric in values_by_metric.index[values_by_metric == 0]:
        reasons[metric] = _NEVER_SEEN.get(metric, "No value was recorded.")
    for launch in results.launch_rows:
        cause = _why_canary_was_blind(launch)
        if cause is not None:
            reason = f"Only the engine's reported settings were verified: {cause}"
            reasons["the check of the machine code"] = reason
    return reasons


def _off_thread_pct(results: Results) -> float | None:
    """Returns the share of the baseline's CPU time on other threads, as a mean over subtests."""
    of_baseline = results.samples[results.samples["arm"] == results.manifest.baseline]
    times = of_baseline.groupby(["metric", "subtest"])["value"].sum()
    if "process_cpu_time" not in times or "cpu_time" not in times:
        return None
    shares = 1 - times["cpu_time"] / times["process_cpu_time"]
    return _number(100 * shares.clip(lower=0).mean())


def _measured_pct(cells: pd.DataFrame, seconds: float | None) -> float | None:
    """Returns the share of a study's wall time in which the arms did measured work."""
    if not seconds:
        return None
    return _number(100 * (cells["measured_seconds"].sum(skipna=False) / seconds))


def _workload(manifest: Manifest) -> WorkloadSummary:
    workload = manifest.workload
    return {
        "name": workload.name,
        "subtests": workload.subtests,
        "sha256": workload.sha256,
        "groups": workload.groups,
    }


def _failures(results: Results) -> list[FailedAttempt]:
    return [
        FailedAttempt(round=row.round, attempt=row.attempt, arm=row.arm, error=row.error)
        for row in results.launch_rows
        if row.outcome in ("failed", "mismatch")
    ]


def warnings(results: Results) -> list[str]:
    """Returns the text of each warning."""
    return listed(scrutiny.notices(results))["warnings"]


def _add_kernel(summary: Summary, results: Results) -> None:
    """Adds what `micro` found out about the kernel."""
    try:
        measured = kernel.Measured.model_validate(results.manifest.kernel)
    except ValidationError as error:
        problem = first_problem(error)
        raise ResultsError(f"the manifest in {results.folder} is damaged ({problem}).") from None
    if measured.steps:
        summary["differences"] = kernel.differences(measured)
    if measured.predictor:
        summary["predictor"] = kernel.survivals(measured)
    for step in summary.get("differences", []):
        if step["unavailable"]:
            summary["unavailable"][step["name"]] = step["unavailable"]
    if measured.predictor_unavailable:
        summary["unavailable"]["the predictor"] = measured.predictor_unavailable


def summarize(results: Results) -> Summary:
    """Returns what all kinds of folder say of their arms. It has no verdict yet.

    `registry.report_of` has already withheld the costs that may be wrong.
    """
    warned = listed(scrutiny.notices(results))
    manifest = results.manifest
    cells = results.samples[results.samples["metric"] == manifest.metric].drop_duplicates(TOGETHER)
    summary: Summary = {
        "format": FORMAT,
        "out": str(results.folder),
        "rounds": results.rounds,
        "cells": len(cells),
        "seconds": manifest.seconds,
        "measured_pct": _measured_pct(cells, manifest.seconds),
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
        "kind": CELL_WORK[manifest.kind],
        "metric": manifest.metric,
        "precision_pct": manifest.precision_pct,
        "seed": manifest.seed,
        "workload": _workload(manifest),
        "machine": manifest.machine,
        "core": core.describe(manifest, results.verified_rows),
        "command": manifest.command,
        "arms": arms.describe(results),
        "attribution": {name: share.as_json() for name, share in shapley.shares(results).items()},
        "layers": manifest.layers,
        "energy": [] if results.is_withheld else energy.against_time(results),
        "skipped": [{"name": arm.name, "reason": arm.reason} for arm in manifest.skipped],
        "unavailable": _unavailable(results),
        "failures": _failures(results),
        "notes": manifest.notes,
        "warnings": warned["warnings"],
        "warning_details": warned["warning_details"],
    }
    if manifest.pool:
        summary["pool"] = machines.describe(results)
    if manifest.accelerator:
        summary["accelerator"] = manifest.accelerator
    if manifest.kernel:
        _add_kernel(summary, results)
    if manifest.parents:
        summary["cost_change"] = parents.cost_changes(results)
        summary["change"] = parents.describe(results)
        summary["parent_arms"] = arms.describe(parents.of_parent(results))
    return summary
