"""Decides whether runs are of one study on like machines, and names what differs if not."""

from collections.abc import Mapping, Sequence

from jitstats.kinds.common.titles import SHORT_DIGEST, engine_title
from jitstats.store import core, scrutiny
from jitstats.store.format import ArmInfo, Manifest, ResultsError
from jitstats.store.results import Results
from jitstats.warnings import samples

#: What has to be the same in all runs, by the words that name it.
_Traits = dict[str, object]

_OF_THE_CPU = ("architecture", "vendor", "cpu", "family", "model", "stepping", "microcode")
_MOST_DIFFERENCES_NAMED = 4


def _prefixed(prefix: str, facts: object) -> _Traits:
    """Returns each value in nested tables, under the prefix and its keys."""
    if not isinstance(facts, Mapping):
        return {prefix: facts}
    traits: _Traits = {}
    for key, value in facts.items():
        traits |= _prefixed(f"{prefix} {key}".strip(), value)
    return traits


def _build_of(arm: ArmInfo) -> str:
    return f"{engine_title(arm.engine)} ({arm.engine.get('sha256', 'unknown')[:SHORT_DIGEST]})"


def _build(manifest: Manifest) -> _Traits:
    builds = dict.fromkeys(_build_of(arm) for arm in manifest.arms)
    return {"engine": " and ".join(builds)}


def _workload(manifest: Manifest) -> _Traits:
    traits: _Traits = {
        "name": manifest.workload.name,
        "subtests": manifest.workload.subtests,
        "digests of its files": sorted(manifest.inputs.values()),
    }
    if not manifest.study.get("command"):
        return traits | {"digest": manifest.workload.sha256}
    # A command's digest covers its directory, and each host of a fleet has its own.
    traits |= _prefixed("command", manifest.study["command"])
    traits.pop("command directory", None)
    return traits


def _arms(manifest: Manifest) -> _Traits:
    traits: _Traits = {"names": [arm.name for arm in manifest.arms]}
    for arm in manifest.arms:
        facts = {"build": _build_of(arm), "mitigations": arm.mitigations}
        traits |= _prefixed(f"{arm.name}:", facts | arm.settings | {"wanted": arm.wanted})
    return traits


def _method(manifest: Manifest) -> _Traits:
    return {
        "format": manifest.format,
        "protocol": manifest.protocol,
        "metric": manifest.metric,
        "collector": manifest.collector,
        "schedule": manifest.schedule,
        "cells in a round": manifest.replicates,
        "cold": bool(manifest.study.get("cold")),
        "cores": manifest.study.get("cores") or [],
        "accelerator": manifest.accelerator,
    }


def _cpu(manifest: Manifest) -> _Traits:
    return {name: manifest.machine.get(name) for name in (*_OF_THE_CPU, "virtual")}


def _kernels_mitigations(manifest: Manifest) -> _Traits:
    return _prefixed("", manifest.machine.get("vulnerabilities") or {})


def _core(manifest: Manifest) -> _Traits:
    return {"state": core.state_of(manifest), "measured for": manifest.core.state}


_ASPECTS = {
    "build": _build,
    "workload": _workload,
    "arms": _arms,
    "method": _method,
    "CPU": _cpu,
    "kernel's mitigations": _kernels_mitigations,
    "state of the core": _core,
}


def _in_words(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return "none" if value is None else str(value)


def _differences(first: _Traits, other: _Traits) -> str:
    names = [name for name in first | other if first.get(name) != other.get(name)]
    clauses = [
        f"{name} {_in_words(other.get(name))} instead of {_in_words(first.get(name))}"
        for name in names[:_MOST_DIFFERENCES_NAMED]
    ]
    return "; ".join(clauses)


def _how_unlike(first: Results, other: Results) -> list[str]:
    lines = []
    for aspect, traits_of in _ASPECTS.items():
        if differences := _differences(traits_of(first.manifest), traits_of(other.manifest)):
            lines.append(
                f"{other.folder} differs from {first.folder} in its {aspect}: {differences}."
            )
    return lines


def _why_unusable(run: Results) -> str | None:
    """Returns why a run can be in no pool, whatever the others are."""
    manifest = run.manifest
    if not (manifest.times_arms and manifest.has_costs):
        return "is not a timed study from matrix, exec, micro or guest."
    if manifest.attribution:
        return "is an attribution study, and those cannot be pooled."
    for notice in scrutiny.notices(run):
        # One control in twenty misses by chance. That of the pool is checked in its place.
        if notice.unfit and notice.type is not samples.CONTROL_MISSES:
            return f"is unfit for pooling. {notice}"
    if not run.rounds:
        return "has no complete, verified round. Continue it with --resume."
    return None


def _are_one_run(first: Results, other: Results) -> bool:
    """Tells whether two folders are the same, or copies, of which one may have gone on."""
    begin_alike = first.sample_rows[0] == other.sample_rows[0]
    return begin_alike and first.manifest.identity == other.manifest.identity


def _objections(runs: Sequence[Results]) -> list[str]:
    lines = []
    usable: list[Results] = []
    for run in runs:
        if why := _why_unusable(run):
            lines.append(f"{run.folder} {why}")
        elif same := [earlier for earlier in usable if _are_one_run(earlier, run)]:
            lines.append(
                f"{run.folder} is the same run as {same[0].folder}, and would count twice."
            )
        else:
            usable.append(run)
            lines += _how_unlike(usable[0], run)
    return lines


def require_alike(runs: Sequence[Results]) -> None:
    """Raises ResultsError, with a line for each objection, unless the runs can be pooled."""
    if len(runs) < 2:
        raise ResultsError("--pool needs two or more results folders.")
    if objections := _objections(runs):
        advice = "Leave those out, or use compare to view the results side by side."
        raise ResultsError("\n  ".join(["these results cannot be pooled:", *objections, advice]))
