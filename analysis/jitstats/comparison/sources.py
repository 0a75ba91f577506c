"""Reads each source of a comparison."""

from pathlib import Path
from typing import Any

import numpy as np

from jitstats import absolute, summary
from jitstats.comparison import imported
from jitstats.comparison.entry import Entry, Series
from jitstats.format import Manifest, ResultsError
from jitstats.results import load
from jitstats.stopping import MIN_ROUNDS


def fields_of(manifest: Manifest) -> dict[str, Any]:
    machine = dict(manifest.machine)
    vulnerabilities = machine.pop("vulnerabilities", None) or {}
    engines = [arm.engine for arm in manifest.arms]
    return {
        "machine": machine.pop("id", None),
        **machine,
        **vulnerabilities,
        "browser": " and ".join(dict.fromkeys(str(engine.get("title")) for engine in engines)),
        "version": " and ".join(dict.fromkeys(str(engine.get("version")) for engine in engines)),
        "binary": str(engines[0].get("sha256", ""))[:12],
        "workload": manifest.workload.name,
        "subtests": ", ".join(manifest.workload.subtests),
        "protocol": manifest.protocol,
        "arms": ", ".join(arm.name for arm in manifest.arms),
        "tool_version": manifest.tool_version,
    }


def read(source: Path) -> Entry:
    if source.is_file():
        return imported.read(source)
    results = load(source)
    manifest = results.manifest
    if not results.rounds:
        raise ResultsError(f"{source} has no finished round. Leave it out, or resume its study.")
    example = results.samples[results.samples["metric"] == manifest.metric].iloc[0]
    series, work = [], None
    for arm in manifest.arms:
        table = absolute.logs(results, arm.name, manifest.metric)
        work = work or tuple(table.columns)
        series.append(Series(arm.name, np.exp(table.mean(axis=1)).tolist(), example["unit"], example["better"]))
    fields = fields_of(manifest)
    comparable = (
        fields["machine"],
        fields.get("cpu"),
        manifest.protocol,
        manifest.metric,
        manifest.workload.name,
        work,
    )
    arms = [summary.losses(results, arm) for arm in manifest.arms]
    rough = [f"{source} is rough: it has only {results.rounds} of {MIN_ROUNDS} rounds."] * summary.is_rough(results)
    warnings = [f"{source}: {warning}" for warning in summary.warnings(results)]
    return Entry(str(source), "jitcost", fields, series, comparable, arms, rough + warnings)
