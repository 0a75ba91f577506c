"""Reads each source of a comparison."""

import json
from dataclasses import replace

import numpy as np

from jitstats.compare.entry import Entry, Series
from jitstats.kinds.capture import pairs as _pairs
from jitstats.kinds.capture import tables
from jitstats.kinds.capture.stored import captures_of
from jitstats.kinds.common import absolute, emulated_counts, summary
from jitstats.kinds.common.titles import work_title
from jitstats.store import core, scrutiny
from jitstats.store.format import Facts, Manifest, ResultsError, flat_machine
from jitstats.store.results import Results
from jitstats.store.rounds import is_rough
from jitstats.warnings import comparisons


def _settings(study: Facts) -> str:
    """What the user set, for every arm or for one."""
    arms = (
        [arm for arm in found if isinstance(arm, dict)]
        if isinstance(found := study.get("arms"), list)
        else []
    )
    stated = [
        f"{prefix}{key} {json.dumps(table[key], sort_keys=True)}"
        for prefix, table in [("", study), *((f"{arm.get('name', 'each')}: ", arm) for arm in arms)]
        for key in ("prefs", "flags", "env", "ssbd", "stock")
        if table.get(key)
    ]
    return "; ".join(stated) or "none"


def fields_of(manifest: Manifest) -> Facts:
    machine = flat_machine(manifest.machine)
    engines = [arm.engine for arm in manifest.own_arms]
    return {
        "machine": machine.pop("id", None),
        **machine,
        "browser": " and ".join(dict.fromkeys(str(engine.get("title")) for engine in engines)),
        "version": " and ".join(dict.fromkeys(str(engine.get("version")) for engine in engines)),
        "binary": " and ".join(
            dict.fromkeys(str(engine.get("sha256", ""))[:12] for engine in engines)
        ),
        "workload": manifest.workload.name,
        "workload_hash": (manifest.workload.sha256 or "")[:12],
        "subtests": ", ".join(manifest.workload.subtests),
        "protocol": manifest.protocol,
        "collector": manifest.collector,
        "core": core.state_of(manifest),
        "arms": ", ".join(arm.name for arm in manifest.own_arms),
        "settings": _settings(manifest.study),
        "tool_version": manifest.tool_version,
    }


def _of_capture(results: Results) -> Entry:
    if not (document := captures_of(results)):
        raise ResultsError(
            f"{results.folder} holds an unfinished capture. Leave it out, or resume it."
        )
    sites = {tables.label(each): each["classes"] for each in document["captures"]}
    pairs, fields = (
        _pairs.of_capture(document, results.manifest.workload.name),
        fields_of(results.manifest),
    )
    warnings = [] if pairs else [comparisons.ONLY_A_CAPTURE(folder=str(results.folder))]
    return Entry(
        str(results.folder), "jitcost", fields, [], (), warnings=warnings, sites=sites, pairs=pairs
    )


def entry_of(results: Results) -> Entry:
    """Returns what a comparison keeps of any folder. Of a study of two builds, that is the patched one."""
    source, manifest = results.folder, results.manifest
    if manifest.holds_only_code:
        return _of_capture(results)
    if not results.rounds:
        raise ResultsError(f"{source} has no finished round. Leave it out, or resume its study.")
    notices = scrutiny.notices(results)
    warnings = [notice.of(str(source)) for notice in notices]
    if manifest.emulated:
        counted = {arm.name: emulated_counts.of_arm(results, arm.name) for arm in manifest.arms}
        warnings.insert(0, comparisons.EMULATED(folder=str(source)))
        return Entry(
            str(source), "jitcost", fields_of(manifest), [], (), warnings=warnings, counts=counted
        )
    example = results.samples[results.samples["metric"] == manifest.metric].iloc[0]
    series, work = [], None
    for arm in manifest.own_arms:
        table = absolute.logs(results, arm.name, manifest.metric)
        work = work or tuple(table.columns)
        totals = (table - table.mean()).mean(
            axis=1
        ) + table.mean().mean()  # A round need not hold every subtest.
        series.append(Series(arm.name, np.exp(totals).tolist(), example["unit"], example["better"]))
    fields = fields_of(manifest)
    method = manifest.protocol, manifest.collector, manifest.metric, fields["core"]
    comparable = fields["machine"], fields.get("cpu"), *method, manifest.workload.sha256, work
    shown = scrutiny.fit_to_show(results, notices)
    if shown.is_withheld:
        series = [replace(each, values=[]) for each in series]
    arms = [summary.losses(shown, arm) for arm in manifest.own_arms]
    if is_rough(results):
        warnings.insert(0, comparisons.ROUGH(folder=str(source), rounds=results.rounds))
    title = work_title(manifest.workload.name, manifest.workload.subtests, manifest.partial)
    return Entry(
        str(source),
        "jitcost",
        fields,
        series,
        comparable,
        arms,
        warnings,
        manifest.created,
        work=title,
    )
