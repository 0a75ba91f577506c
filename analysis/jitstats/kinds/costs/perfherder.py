"""Results as the performance artifact that Mozilla's Perfherder takes."""

import json
from collections import defaultdict

import numpy as np

from jitstats import warnings
from jitstats.kinds.common import absolute
from jitstats.kinds.common.document import Absolute, ArmSummary, Summary
from jitstats.kinds.common.emulation import require_times
from jitstats.store import core
from jitstats.store.format import Manifest, ResultsError
from jitstats.store.results import Results

#: Perfherder takes at most so many characters.
_LONGEST_NAME = 80
_LONGEST_OPTION = 100
_LONGEST_APPLICATION = 10
_LONGEST_VERSION = 40
#: A suite's name has at most this many subtests.
_MOST_NAMED = 3
_APPLICATIONS = {"Chromium": "chrome", "SpiderMonkey": "sm", "JavaScriptCore": "jsc"}


def _suite_name(manifest: Manifest) -> str:
    """Names what ran. Rewording this would start a new series on every Perfherder server."""
    name = manifest.workload.name
    subtests = manifest.workload.subtests
    if not manifest.partial or not subtests:
        return name
    if len(subtests) > _MOST_NAMED:
        return f"{len(subtests)} subtests of {name}"
    return f"{', '.join(subtests)} of {name}"


def _options(manifest: Manifest, arm: str) -> list[str]:
    options = [arm, manifest.protocol]
    state = core.state_of(manifest)
    if state != "unknown":  # The same work takes half as long again on a shared core.
        options.append(f"{state}-core")
    as_words = [option[:_LONGEST_OPTION].replace(" ", "-") for option in options]
    return list(dict.fromkeys(as_words))


def _suite(results: Results, arm: ArmSummary, times: Absolute) -> dict[str, object]:
    """Returns one arm's values.

    The name and the options identify a series, so nothing in them changes with an engine's version.
    """
    manifest = results.manifest
    scale, unit = (1e-6, "ms") if times["unit"] == "ns" else (1, times["unit"])
    terms = {"unit": unit, "lowerIsBetter": times["better"] == "lower"}
    subtests = []
    for column, logs in absolute.logs(results, arm["name"], manifest.metric).items():
        name = str(column)
        value = scale * times["subtests"][name]
        replicates = (scale * np.exp(logs.dropna().to_numpy())).tolist()
        figures = {"name": name[:_LONGEST_NAME], "value": value, "replicates": replicates}
        subtests.append({**figures, **terms})

    return {
        "name": _suite_name(manifest)[:_LONGEST_NAME],
        "extraOptions": _options(manifest, arm["name"]),
        "value": scale * times["total"],
        **terms,
        "subtests": subtests,
    }


def _application(arm: ArmSummary) -> tuple[str, str]:
    title = arm["engine"].get("title", "unknown")
    name = _APPLICATIONS.get(title) or title.split()[0].lower()
    return name[:_LONGEST_APPLICATION], arm["engine"].get("version", "")[:_LONGEST_VERSION]


def artifacts(results: Results, summary: Summary) -> dict[str, bytes]:
    """Returns a file for each engine and version, since an artifact names one application."""
    require_times(results.manifest, "--format perfherder")
    for notice in warnings.of_document(summary):
        # Perfherder raises alerts from these figures, and has no place for a warning.
        if notice.unfit:
            raise ResultsError(f"{results.folder} is unfit for Perfherder. {notice}")
    suites = defaultdict(list)
    for arm in summary["arms"]:
        if arm["absolute"]:
            suites[_application(arm)].append(_suite(results, arm, arm["absolute"]))
    if not suites:
        raise ResultsError(
            f"{results.folder} lacks a measurement of some subtests. Finish it with --resume."
        )
    files = {}
    for number, (name, version) in enumerate(suites, 1):
        artifact = {
            "framework": {"name": "js-bench"},
            "application": {"name": name, "version": version},
            "suites": suites[name, version],
        }
        file = "perfherder.json" if number == 1 else f"perfherder-{number}.json"
        files[file] = json.dumps(artifact, indent=1).encode()
    return files
