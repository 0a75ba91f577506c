"""Turns a results folder of any kind into an entry of a comparison."""

import json
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from jitstats.compare.entry import Entry, Series
from jitstats.kinds.capture import overview, pairs
from jitstats.kinds.capture.document import label
from jitstats.kinds.capture.stored import captures_of
from jitstats.kinds.common import absolute, emulated_counts
from jitstats.kinds.common.arms import loss_of
from jitstats.kinds.common.titles import SHORT_DIGEST, work_title
from jitstats.store import core, scrutiny
from jitstats.store.format import Facts, Manifest, ResultsError, flat_machine
from jitstats.store.results import Results
from jitstats.store.rounds import is_rough
from jitstats.warnings import comparisons

_SETTINGS = ("prefs", "flags", "env", "ssbd", "stock")


def _stated(table: Facts) -> list[str]:
    keys = [key for key in _SETTINGS if table.get(key)]
    return [f"{key} {json.dumps(table[key], sort_keys=True)}" for key in keys]


def _settings(study: Facts) -> str:
    """Returns what the user set, for every arm or for one."""
    stated = _stated(study)
    arms = study.get("arms")
    if isinstance(arms, list):
        for arm in arms:
            if isinstance(arm, dict):
                stated += [f"{arm.get('name', 'each')}: {setting}" for setting in _stated(arm)]
    return "; ".join(stated) or "none"


def _each_once(values: Iterable[object]) -> str:
    return " and ".join(dict.fromkeys(map(str, values)))


def fields_of(manifest: Manifest) -> Facts:
    """Returns the flat facts by which results are grouped and told apart."""
    machine = flat_machine(manifest.machine)
    engines = [arm.engine for arm in manifest.own_arms]
    return {
        "machine": machine.pop("id", None),
        **machine,
        "browser": _each_once(engine.get("title") for engine in engines),
        "version": _each_once(engine.get("version") for engine in engines),
        "binary": _each_once(engine.get("sha256", "")[:SHORT_DIGEST] for engine in engines),
        "workload": manifest.workload.name,
        "workload_hash": (manifest.workload.sha256 or "")[:SHORT_DIGEST],
        "subtests": ", ".join(manifest.workload.subtests),
        "protocol": manifest.protocol,
        "collector": manifest.collector,
        "core": core.state_of(manifest),
        "arms": ", ".join(arm.name for arm in manifest.own_arms),
        "settings": _settings(manifest.study),
        "tool_version": manifest.tool_version,
    }


def _without_figures(results: Results) -> Entry:
    fields = fields_of(results.manifest)
    return Entry(str(results.folder), "jitcost", fields, series=[], comparable=())


def _of_capture(results: Results) -> Entry:
    folder = str(results.folder)
    document = captures_of(results)
    if not document:
        raise ResultsError(f"{folder} contains an unfinished capture. Leave it out, or resume it.")
    sites = {label(capture): capture["classes"] for capture in document["captures"]}
    workload = results.manifest.workload.name
    executed = overview.of_capture(document, workload)
    return replace(
        _without_figures(results),
        warnings=[] if executed else [comparisons.ONLY_A_CAPTURE(folder=folder)],
        sites=sites,
        pairs=pairs.of_capture(document, workload),
        executed=executed,
    )


def _of_emulated_guests(results: Results) -> Entry:
    folder = str(results.folder)
    counts = {arm.name: emulated_counts.of_arm(results, arm.name) for arm in results.manifest.arms}
    warnings = [comparisons.EMULATED(folder=folder)]
    warnings += [notice.of(folder) for notice in scrutiny.notices(results)]
    return replace(_without_figures(results), warnings=warnings, counts=counts)


def _round_totals(logs: pd.DataFrame) -> list[float]:
    """Returns each round's geometric mean over the subtests.

    A round need not hold every subtest, so it counts by how far its values lie from their means.
    """
    means = logs.mean()
    totals = (logs - means).mean(axis=1) + means.mean()
    return list(np.exp(totals).tolist())


def _of_timed_study(results: Results) -> Entry:
    folder = str(results.folder)
    manifest = results.manifest
    notices = scrutiny.notices(results)
    shown = scrutiny.fit_to_show(results, notices)
    warnings = [notice.of(folder) for notice in notices]
    if is_rough(results):
        warnings.insert(0, comparisons.ROUGH(folder=folder, rounds=results.rounds))

    example = next(sample for sample in results.verified_rows if sample.metric == manifest.metric)
    series = []
    subtests: tuple[str, ...] = ()
    for arm in manifest.own_arms:
        logs = absolute.logs(results, arm.name, manifest.metric)
        subtests = subtests or tuple(logs.columns)
        values = [] if shown.is_withheld else _round_totals(logs)
        series.append(Series(arm.name, values, example.unit, example.better))

    fields = fields_of(manifest)
    machine = fields["machine"], fields.get("cpu")
    method = manifest.protocol, manifest.collector, manifest.metric, fields["core"]
    return Entry(
        source=folder,
        kind="jitcost",
        fields=fields,
        series=series,
        comparable=(machine, method, manifest.workload.sha256, subtests),
        arms=[loss_of(shown, arm) for arm in manifest.own_arms],
        warnings=warnings,
        created=manifest.created,
        work=work_title(manifest.workload.name, manifest.workload.subtests, manifest.partial),
    )


def entry_of(results: Results) -> Entry:
    """Returns what a comparison keeps of a folder. Of two builds, it keeps the patched one."""
    if results.manifest.holds_only_code:
        return _of_capture(results)
    if not results.rounds:
        raise ResultsError(
            f"{results.folder} has no finished round. Leave it out, or resume its study."
        )
    if results.manifest.emulated:
        return _of_emulated_guests(results)
    return _of_timed_study(results)
