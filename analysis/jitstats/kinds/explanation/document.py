"""The document that `explain --json` prints, and that its tables and its page are made from."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NotRequired, TypedDict, get_args

from jitstats.kinds.explanation import ranking, record
from jitstats.kinds.explanation.estimates import Estimates, cost_with, over_subtests
from jitstats.kinds.explanation.loads import LoadCost, Traced, loads_of, traced_of
from jitstats.kinds.explanation.record import (
    COMPILER,
    CONTROL,
    FENCE,
    VIEWS,
    Experiment,
    Explanation,
    Sites,
    variant,
)
from jitstats.stats.estimator import Bounds, Interval
from jitstats.stats.intervals import as_json
from jitstats.stats.stopping import MIN_ROUNDS_BY_CELLS
from jitstats.store import core
from jitstats.store.format import FORMAT, Facts, Observed, State
from jitstats.warnings import Notice, WarningDetail, explanations, listed
from jitstats.warnings.samples import flagged

_NO_FUNCTION = ("unnamed", "interpreter")
_NOT_JIT = ("collector", "runtime", "kernel")
_CONTROL = Experiment(name=CONTROL, key=CONTROL, view=CONTROL)
_UNSTEADY = "Its code kept changing, or ran outside the code objects that jitcost reads, as wasm and asm.js do."
_NO_SITES = "The code that ran has no such site, or none for which a replacement is proved."

_Executed = TypedDict("_Executed", {"tier": str, "class": str, "executed_per_1000": float})
_GuardedLine = TypedDict(
    "_GuardedLine", {"class": str, "file": str, "line": int, "callee": str | None, "sites": int}
)
_Taken = TypedDict("_Taken", {"class": NotRequired[str | None], "tier": NotRequired[str | None]})
_Arm = TypedDict(
    "_Arm",
    {"name": str, "launches": int, "wanted": State, "observed": Observed, "engine": dict[str, str]},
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
    #: This says what gave it its place: "cost", "executed guards" or "estimate".
    ranked_by: NotRequired[str]
    #: These are its guards by class, per 1,000 instructions of the whole subtest. It is None without counts.
    executed_per_1000: NotRequired[dict[str, float] | None]
    guarded_lines: NotRequired[list[_GuardedLine] | None]


class _RuntimeShare(TypedDict):
    library: str
    #: This says why it ran. It is None where stacks were not walked.
    origin: str | None
    cost_pct: Bounds
    time_pct: float


class Won(_Taken):
    name: str
    #: In `view`, the one that answers this question. `views` has both.
    time_won_pct: Bounds | None
    view: str | None
    views: dict[str, Bounds | None]
    #: This is what the engine wins when it is told not to emit the class.
    compiler_won_pct: NotRequired[Bounds | None]
    #: This is the arm's cost with fences in place of the sequences.
    cost_with_fences_pct: NotRequired[Bounds | None]
    #: These are the guards that it takes, per 1,000 instructions and as a share of all executed guards.
    executed_per_1000: NotRequired[float | None]
    executed_pct: NotRequired[float | None]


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
    #: Both are None without counts. The most executed comes first.
    counted_instructions: NotRequired[int | None]
    by_tier: NotRequired[list[_Executed] | None]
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
    #: This is the mean of the subtests' rates.
    by_tier: NotRequired[list[_Executed] | None]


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
    core: core.Core
    command: list[str]
    notes: list[str]
    warnings: list[str]
    warning_details: list[WarningDetail]
    written: NotRequired[list[str]]


def _variants(experiment: Experiment) -> dict[str, str]:
    if experiment is _CONTROL:
        return {CONTROL: CONTROL}
    return {
        view: variant(experiment.key, view)
        for view in ([FENCE] if experiment.view == FENCE else VIEWS)
    }


def changes_nothing(subtest: record.Subtest, experiment: Experiment) -> bool:
    """Tells whether nothing ran that it would change. Its time would then be only noise."""
    found = [cell.sites[experiment.key] for cell in subtest.cells if experiment.key in cell.sites]
    return experiment.is_void or (
        bool(found) and not any(sites.replaced or sites.fences for sites in found)
    )


def _rate(subtest: record.Subtest, executions: int | None) -> float | None:
    return (
        1000 * executions / subtest.counts.instructions
        if subtest.counts and executions is not None
        else None
    )


def _won(
    subtests: Sequence[record.Subtest], estimates: Sequence[Estimates], experiment: Experiment
) -> Won:
    """Returns the figures of one subtest, or their mean over several."""
    own = [
        next((each for each in subtest.experiments if each.key == experiment.key), None)
        for subtest in subtests
    ]
    void = [
        bool(each and changes_nothing(subtest, each))
        for subtest, each in zip(subtests, own, strict=True)
    ]
    tried = [each for each, is_void in zip(estimates, void, strict=True) if not is_void]
    variants = _variants(experiment)
    views = {
        view: as_json(over_subtests(tried, name, sum(void))) for view, name in variants.items()
    }
    rates = [
        _rate(subtest, each.executed if each else None)
        for subtest, each in zip(subtests, own, strict=True)
    ]
    rate = None if None in rates else fmean(each or 0 for each in rates)
    of_all = sum(each["executed_per_1000"] for each in _by_tier(subtests) or ())
    with_fences = cost_with(estimates, variants[FENCE]) if views.get(FENCE) else None
    return {
        "name": experiment.name,
        "class": experiment.kind,
        "tier": experiment.tier,
        "time_won_pct": views[experiment.view],
        "view": None if experiment is _CONTROL else experiment.view,
        "views": dict.fromkeys(VIEWS) | ({} if experiment is _CONTROL else views),
        "compiler_won_pct": as_json(over_subtests(estimates, variant(experiment.key, COMPILER))),
        "cost_with_fences_pct": as_json(with_fences),
        "executed_per_1000": rate,
        "executed_pct": 100 * rate / of_all if rate is not None and of_all else None,
    }


def _what_if(subtest: record.Subtest, estimates: Estimates, experiment: Experiment) -> WhatIf:
    variants, is_void = _variants(experiment), changes_nothing(subtest, experiment)
    cells = 0 if is_void else len(estimates.gains(variants[experiment.view]))
    found = [cell.sites[experiment.key] for cell in subtest.cells if experiment.key in cell.sites]
    found = found or [Sites()] * (experiment is _CONTROL)
    mean = {
        name: fmean(getattr(each, name) for each in found) for name in Sites.model_fields if found
    }
    count = {name: round(value) for name, value in mean.items()}
    return {
        **_won([subtest], [estimates], experiment),
        "not_won_pct": as_json(estimates.not_won(variants.get("sequence", ""))) if cells else None,
        "cells": cells,
        "sites": count.get("replaced"),
        "sites_pct": 100 * (mean["replaced"] + mean["left_alone"]) / mean["of"]
        if mean.get("of")
        else None,
        "incomplete": count.get("incomplete"),
        "left_alone": count.get("left_alone"),
        "fences": count.get("fences"),
        "unavailable": None
        if cells
        else experiment.unavailable or (_NO_SITES if is_void else _UNSTEADY),
    }


def _experiments(subtest: record.Subtest) -> list[Experiment]:
    if all(each.unavailable for each in subtest.experiments):
        return subtest.experiments
    return [*subtest.experiments, _CONTROL]


def _by_tier(subtests: Sequence[record.Subtest]) -> list[_Executed] | None:
    """Returns the mean rates of those subtests, if all were counted."""
    rates: dict[tuple[str, str], float] = defaultdict(float)
    for subtest in subtests:
        if not subtest.counts:
            return None
        for guards in subtest.counts.guards:
            rates[guards.tier, guards.kind] += (_rate(subtest, guards.executions) or 0) / len(
                subtests
            )
    ordered = sorted(rates.items(), key=lambda item: -item[1])
    return [
        {"tier": tier, "class": kind, "executed_per_1000": rate} for (tier, kind), rate in ordered
    ]


def _functions(
    subtest: record.Subtest, shares: Mapping[str, Interval], time: Mapping[str, float]
) -> list[FunctionCost]:
    executed, found = ranking.executed_by_function(subtest), list[FunctionCost]()
    for key, ranked_by in ranking.ranked(subtest, shares).items():
        own = subtest.functions[key]
        rates = {kind: _rate(subtest, count) or 0 for kind, count in executed[key].most_common()}
        lines: list[_GuardedLine] = [
            {
                "class": each.kind,
                "file": each.file,
                "line": each.line,
                "callee": each.callee,
                "sites": each.sites,
            }
            for each in own.guarded_lines
        ]
        found.append(
            {
                "name": own.name,
                "key": key,
                "file": own.file,
                "line": own.line,
                "column": own.column,
                "cost_pct": shares[key].as_json(),
                "time_pct": time[key],
                "classes": own.classes,
                "ranked_by": ranked_by,
                "executed_per_1000": rates if subtest.counts else None,
                "guarded_lines": lines or None,
            }
        )
    return found


def _runtime(parts: Sequence[record.ExplainedPart], estimates: Estimates) -> list[_RuntimeShare]:
    split, found = (
        [part for part in parts if part.runtime and any(part.arm.values())],
        list[_RuntimeShare](),
    )
    for key, share in estimates._runtime_shares().items():
        library, _, origin = key.partition("/")
        time = fmean(
            100 * part.runtime.get(key, (0, 0))[1] / sum(part.arm.values()) for part in split
        )
        found.append(
            {
                "library": library,
                "origin": origin or None,
                "cost_pct": share.as_json(),
                "time_pct": time,
            }
        )
    return sorted(found, key=lambda each: -each["time_pct"])


def _subtest(subtest: record.Subtest, estimates: Estimates) -> SubtestCost:
    parts = [part for cell in subtest.cells if not cell.confirms for part in cell.parts]
    arm: Counter[str] = Counter()
    both: Counter[str] = Counter()
    for part in parts:
        total = sum(part.arm.values())
        arm.update(
            {key: 100 * count / total / len(parts) for key, count in part.arm.items() if count}
        )
        both.update(part.arm)
        both.update(part.baseline)
    in_jit = sum(count for key, count in both.items() if key not in _NOT_JIT)
    shares = estimates.shares()
    patched = [part for part in parts if any(run.variant == CONTROL for run in part.runs)]
    return {
        "name": subtest.name,
        "cost_pct": estimates.cost().as_json(),
        "cells": len(subtest.cells),
        "rough": len({cell.round for cell in subtest.cells}) < MIN_ROUNDS_BY_CELLS,
        "stopped": subtest.stopped,
        "samples": round(both.total() - both["kernel"]),
        "unnamed_pct": 100 * sum(both[key] for key in _NO_FUNCTION) / in_jit if in_jit else None,
        "functions": _functions(subtest, shares, arm),
        "rest": [
            {"name": key, "cost_pct": share.as_json(), "time_pct": arm[key]}
            for key, share in shares.items()
            if key in get_args(record.Rest)
        ],
        "counted_instructions": subtest.counts.instructions if subtest.counts else None,
        "by_tier": _by_tier([subtest]),
        "runtime": _runtime(parts, estimates),
        "loads": loads_of(subtest, estimates),
        "trace": traced_of(subtest),
        "what_if": [
            _what_if(subtest, estimates, experiment) for experiment in _experiments(subtest)
        ],
        "dropped_stretches": sum(part.dropped for cell in subtest.cells for part in cell.parts),
        "unread_pct": 100 * fmean(part.unread for part in patched) if patched else None,
    }


def _total(subtests: Sequence[record.Subtest], estimates: Sequence[Estimates]) -> Total:
    keys = set.intersection(*({each.key for each in subtest.experiments} for subtest in subtests))
    in_all = [
        each
        for each in subtests[0].experiments
        if each.key in keys and not each.name.startswith("function:")
    ]
    if any(_CONTROL in _experiments(subtest) for subtest in subtests):
        in_all.append(_CONTROL)
    return {
        "cost_pct": as_json(over_subtests(estimates)),
        "what_if": [_won(subtests, estimates, each) for each in in_all],
        "by_tier": _by_tier(subtests),
    }


def _warnings(explanation: Explanation, subtests: Sequence[SubtestCost]) -> Iterator[Notice]:
    yield from explanation.manifest.warnings
    measured = {each["name"] for each in subtests}
    for name in explanation.manifest.workload.subtests:
        if name not in measured:
            yield explanations.NOT_MEASURED(subtest=name)
    for launch in explanation.launches:
        if launch.error:
            yield explanations.FAILED_ATTEMPT(error=launch.error.removesuffix("."))
    for stored in explanation.subtests:
        flags = Counter(flag for cell in stored.cells for flag in cell.flags)
        flags["disturbed"] = sum(
            any(part.disturbed for part in cell.parts) for cell in stored.cells
        )
        for flag, count in flags.items():
            if count:
                yield flagged(flag, f"{count} of the measurements of {stored.name}")
    for subtest in subtests:
        won = next(
            (each["time_won_pct"] for each in subtest["what_if"] if each["name"] == CONTROL), None
        )
        if won and not Interval(**won).contains(0):
            yield explanations.CONTROL_WON(subtest=subtest["name"], percent=won["estimate"])


def describe(explanation: Explanation, out: str) -> Document:
    manifest = explanation.manifest
    measured = [
        subtest
        for subtest in explanation.subtests
        if any(not cell.confirms for cell in subtest.cells)
    ]
    estimates = [Estimates(subtest) for subtest in measured]
    subtests = list(map(_subtest, measured, estimates))
    arms: list[_Arm] = []
    for arm in manifest.arms:
        rows = [row for row in explanation.launches if row.arm == arm.name and row.verified]
        seen = rows[-1].observed if rows else {}
        arms.append(
            {
                "name": arm.name,
                "launches": len(rows),
                "wanted": arm.wanted,
                "observed": seen,
                "engine": arm.engine,
            }
        )
    warned = listed(_warnings(explanation, subtests))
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
        "total": _total(measured, estimates)
        if len(manifest.workload.subtests) == len(measured) > 1
        else None,
        "unavailable": manifest.unavailable,
        "machine": manifest.machine,
        "core": core.describe(manifest, explanation.samples),
        "command": manifest.command,
        "notes": manifest.notes,
        "warnings": warned["warnings"],
        "warning_details": warned["warning_details"],
    }
