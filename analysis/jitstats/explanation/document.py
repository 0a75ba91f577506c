"""The document that `explain --json` prints, and that its tables and its page are made from."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NotRequired, TypedDict, get_args

from jitstats._cells import LEAST_BLOCKS
from jitstats.documents import Bounds
from jitstats.explanation import record
from jitstats.explanation.estimates import Estimates, _over_subtests
from jitstats.explanation.loads import LoadCost, Traced, loads_of, traced_of
from jitstats.explanation.record import CONTROL, VIEWS, Experiment, Explanation, Sites, variant
from jitstats.format import _FLAG_MEANINGS, FORMAT, Facts, Observed, State
from jitstats.intervals import Interval, as_json

__all__ = ["Document", "FunctionCost", "Share", "SubtestCost", "Total", "WhatIf", "Won", "describe"]

_NO_FUNCTION = ("unnamed", "interpreter")
_NOT_JIT = ("collector", "runtime", "kernel")
_CONTROL = Experiment(name=CONTROL, key=CONTROL, view=CONTROL)
_UNSTEADY = "Its code kept changing, or ran outside the code objects that jitcost reads, as wasm and asm.js do."

_Arm = TypedDict(
    "_Arm", {"name": str, "launches": int, "wanted": State, "observed": Observed, "engine": dict[str, str]}
)


class Share(TypedDict):
    name: str
    cost_pct: Bounds
    #: Of the arm's samples.
    time_pct: float


class FunctionCost(Share):
    key: str
    file: str
    line: int
    column: int
    classes: dict[str, int] | None


class _RuntimeShare(TypedDict):
    library: str
    #: This says why it ran. It is None where stacks were not walked.
    origin: str | None
    cost_pct: Bounds
    time_pct: float


class Won(TypedDict):
    name: str
    #: In `view`, the one that answers this question. `views` has both.
    time_won_pct: Bounds | None
    view: str | None
    views: dict[str, Bounds | None]


class WhatIf(Won):
    not_won_pct: Bounds | None
    cells: int
    sites: int | None
    sites_pct: float | None
    incomplete: int | None
    left_alone: int | None
    fences: int | None
    unavailable: str | None


class SubtestCost(TypedDict):
    name: str
    cost_pct: Bounds
    cells: int
    #: This says whether it has too few rounds for its intervals to be trusted.
    rough: NotRequired[bool]
    stopped: str
    samples: int
    unnamed_pct: float | None
    functions: list[FunctionCost]
    rest: list[Share]
    #: These make up the share "runtime" in `rest`. The one with the most time comes first.
    runtime: NotRequired[list[_RuntimeShare]]
    #: These two are for an arm with SSBD.
    loads: list[LoadCost]
    trace: Traced | None
    what_if: list[WhatIf]
    dropped_stretches: int
    unread_pct: float | None


class Total(TypedDict):
    cost_pct: Bounds | None
    what_if: list[Won]


class Document(TypedDict):
    format: int
    out: str
    arm: str
    baseline: str
    workload: str
    #: Whether the workload has subtests that were left out.
    partial: NotRequired[bool]
    arms: list[_Arm]
    sampler: str | None
    top: int
    subtests: list[SubtestCost]
    #: None unless every subtest was measured, and there are several.
    total: Total | None
    unavailable: dict[str, str]
    machine: Facts
    command: list[str]
    notes: list[str]
    warnings: list[str]
    written: NotRequired[list[str]]


def _variants(experiment: Experiment) -> dict[str, str]:
    return {CONTROL: CONTROL} if experiment is _CONTROL else {view: variant(experiment.key, view) for view in VIEWS}


def _won(experiment: Experiment, views: dict[str, Interval | None]) -> Won:
    return {
        "name": experiment.name,
        "time_won_pct": as_json(views[experiment.view]),
        "view": None if experiment is _CONTROL else experiment.view,
        "views": {view: as_json(views.get(view)) for view in VIEWS},
    }


def _what_if(subtest: record.Subtest, estimates: Estimates, experiment: Experiment) -> WhatIf:
    variants = _variants(experiment)
    cells = len(estimates.gains(variants[experiment.view]))
    found = [cell.sites[experiment.key] for cell in subtest.cells if experiment.key in cell.sites]
    found = found or [Sites()] * (experiment is _CONTROL)
    mean = {name: fmean(getattr(each, name) for each in found) for name in Sites.model_fields if found}
    count = {name: round(value) for name, value in mean.items()}
    return {
        **_won(experiment, {view: estimates.won(name) for view, name in variants.items()}),
        "not_won_pct": as_json(estimates.not_won(variants.get("sequence", ""))),
        "cells": cells,
        "sites": count.get("replaced"),
        "sites_pct": 100 * (mean["replaced"] + mean["left_alone"]) / mean["of"] if mean.get("of") else None,
        "incomplete": count.get("incomplete"),
        "left_alone": count.get("left_alone"),
        "fences": count.get("fences"),
        "unavailable": None if cells else experiment.unavailable or _UNSTEADY,
    }


def _experiments(subtest: record.Subtest) -> list[Experiment]:
    if all(each.unavailable for each in subtest.experiments):
        return subtest.experiments
    return [*subtest.experiments, _CONTROL]


def _runtime(parts: Sequence[record.Part], estimates: Estimates) -> list[_RuntimeShare]:
    split, found = [part for part in parts if part.runtime and any(part.arm.values())], list[_RuntimeShare]()
    for key, share in estimates._runtime_shares().items():
        library, _, origin = key.partition("/")
        time = fmean(100 * part.runtime.get(key, (0, 0))[1] / sum(part.arm.values()) for part in split)
        found.append({"library": library, "origin": origin or None, "cost_pct": share.as_json(), "time_pct": time})
    return sorted(found, key=lambda each: -each["time_pct"])


def _subtest(subtest: record.Subtest, estimates: Estimates) -> SubtestCost:
    parts = [part for cell in subtest.cells if not cell.confirms for part in cell.parts]
    arm: Counter[str] = Counter()
    both: Counter[str] = Counter()
    for part in parts:
        total = sum(part.arm.values())
        arm.update({key: 100 * count / total / len(parts) for key, count in part.arm.items() if count})
        both.update(part.arm)
        both.update(part.baseline)
    in_jit = sum(count for key, count in both.items() if key not in _NOT_JIT)
    shares: dict[str, Share] = {
        key: {"name": key, "cost_pct": share.as_json(), "time_pct": arm[key]}
        for key, share in estimates.shares().items()
    }
    patched = [part for part in parts if any(run.variant == CONTROL for run in part.runs)]
    return {
        "name": subtest.name,
        "cost_pct": estimates.cost().as_json(),
        "cells": len(subtest.cells),
        "rough": len({cell.round for cell in subtest.cells}) < LEAST_BLOCKS,
        "stopped": subtest.stopped,
        "samples": round(both.total() - both["kernel"]),
        "unnamed_pct": 100 * sum(both[key] for key in _NO_FUNCTION) / in_jit if in_jit else None,
        "functions": [
            {
                **share,
                "key": key,
                "name": own.name,
                "file": own.file,
                "line": own.line,
                "column": own.column,
                "classes": own.classes,
            }
            for key, share in shares.items()
            if (own := subtest.functions.get(key))
        ],
        "rest": [share for key, share in shares.items() if key in get_args(record.Rest)],
        "runtime": _runtime(parts, estimates),
        "loads": loads_of(subtest, estimates),
        "trace": traced_of(subtest),
        "what_if": [_what_if(subtest, estimates, experiment) for experiment in _experiments(subtest)],
        "dropped_stretches": sum(part.dropped for cell in subtest.cells for part in cell.parts),
        "unread_pct": 100 * fmean(part.unread for part in patched) if patched else None,
    }


def _total(subtests: Sequence[record.Subtest], estimates: Sequence[Estimates]) -> Total:
    common = [each for each in _experiments(subtests[0]) if not each.name.startswith("function:")]
    return {
        "cost_pct": as_json(_over_subtests(estimates)),
        "what_if": [
            _won(each, {view: _over_subtests(estimates, name) for view, name in _variants(each).items()})
            for each in common
        ],
    }


def _warnings(explanation: Explanation, subtests: Sequence[SubtestCost]) -> list[str]:
    asked = explanation.manifest.workload.subtests
    found = [f"{name} was not measured." for name in asked if name not in [each["name"] for each in subtests]]
    errors = [row.error for row in explanation.launches if row.error]
    found += [f"an attempt failed, and its last cell is left out: {error}" for error in errors]
    for stored in explanation.subtests:
        if count := sum(any(part.disturbed for part in cell.parts) for cell in stored.cells):
            found.append(f"other programs kept the CPUs busy in {count} of the cells of {stored.name}.")
        for flag, count in Counter(flag for cell in stored.cells for flag in cell.flags if flag != "disturbed").items():
            meaning = _FLAG_MEANINGS.get(flag, flag)
            found.append(f"{count} of the cells of {stored.name} are flagged and kept: {meaning}.")
    for subtest in subtests:
        won = next((each["time_won_pct"] for each in subtest["what_if"] if each["name"] == CONTROL), None)
        if won and not Interval(**won).contains(0):
            found.append(
                f"in {subtest['name']} the control, which changes nothing, won {won['estimate']:.1f}%. "
                "One interval in twenty misses by chance; if it happens again, the machine is too unsteady."
            )
    return found


def describe(explanation: Explanation, out: str) -> Document:
    manifest = explanation.manifest
    measured = [subtest for subtest in explanation.subtests if any(not cell.confirms for cell in subtest.cells)]
    estimates = [Estimates(subtest) for subtest in measured]
    subtests = list(map(_subtest, measured, estimates))
    arms: list[_Arm] = []
    for arm in manifest.arms:
        rows = [row for row in explanation.launches if row.arm == arm.name and row.verified]
        seen = rows[-1].observed if rows else {}
        arms.append(
            {"name": arm.name, "launches": len(rows), "wanted": arm.wanted, "observed": seen, "engine": arm.engine}
        )
    return {
        "format": FORMAT,
        "out": out,
        "arm": manifest.arms[1].name,
        "baseline": manifest.baseline,
        "workload": manifest.workload.name,
        "partial": manifest.partial or len(subtests) < len(manifest.workload.subtests),
        "arms": arms,
        "sampler": explanation.sampler,
        "top": explanation.top,
        "subtests": subtests,
        "total": _total(measured, estimates) if len(manifest.workload.subtests) == len(measured) > 1 else None,
        "unavailable": manifest.unavailable,
        "machine": manifest.machine,
        "command": manifest.command,
        "notes": manifest.notes,
        "warnings": [*manifest.warnings, *_warnings(explanation, subtests)],
    }
