"""Makes the document of an explanation from what was measured."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import get_args

from jitstats.kinds.explanation import loads, ranking, what_if
from jitstats.kinds.explanation.document import (
    CostShare,
    ExplainedArm,
    ExplanationDocument,
    FunctionCost,
    LineSites,
    RuntimeShare,
    SubtestCost,
    Total,
)
from jitstats.kinds.explanation.estimates import Estimates, cost_over_subtests
from jitstats.kinds.explanation.record import (
    CONTROL,
    ExplainedPart,
    Explanation,
    GuardedLine,
    Rest,
    Subtest,
)
from jitstats.stats.estimator import Interval
from jitstats.stats.intervals import as_json
from jitstats.stats.stopping import MIN_ROUNDS_BY_CELLS
from jitstats.store import core
from jitstats.store.format import FORMAT, ArmInfo, Launch
from jitstats.warnings import Notice, explanations, listed
from jitstats.warnings.samples import flagged

_NO_FUNCTION = ("unnamed", "interpreter")
_NOT_JIT = ("collector", "runtime", "kernel")


def _line_sites(line: GuardedLine) -> LineSites:
    return {
        "class": line.kind,
        "file": line.file,
        "line": line.line,
        "callee": line.callee,
        "sites": line.sites,
    }


def _functions(
    subtest: Subtest, shares: Mapping[str, Interval], time_pct: Mapping[str, float]
) -> list[FunctionCost]:
    executed = ranking.executed_by_function(subtest)
    costs: list[FunctionCost] = []
    for key, ranked_by in ranking.ranked(subtest, shares).items():
        function = subtest.functions[key]
        rates = None
        if counts := subtest.counts:
            rates = {name: counts.per_1000(count) for name, count in executed[key].most_common()}
        costs.append(
            {
                "name": function.name,
                "key": key,
                "file": function.file,
                "line": function.line,
                "column": function.column,
                "cost_pct": shares[key].as_json(),
                "time_pct": time_pct[key],
                "classes": function.classes,
                "ranked_by": ranked_by,
                "executed_per_1000": rates,
                "guarded_lines": [_line_sites(line) for line in function.guarded_lines] or None,
            }
        )
    return costs


def _rest(shares: Mapping[str, Interval], time_pct: Mapping[str, float]) -> list[CostShare]:
    """Returns the shares of the places that are no function."""
    return [
        {"name": key, "cost_pct": share.as_json(), "time_pct": time_pct[key]}
        for key, share in shares.items()
        if key in get_args(Rest)
    ]


def _runtime(parts: Sequence[ExplainedPart], estimates: Estimates) -> list[RuntimeShare]:
    sampled = [part for part in parts if part.runtime and any(part.arm.values())]
    shares: list[RuntimeShare] = []
    for key, share in estimates.runtime_shares().items():
        library, _, origin = key.partition("/")
        percentages = []
        for part in sampled:
            _, in_arm = part.runtime.get(key, (0, 0))
            percentages.append(100 * in_arm / sum(part.arm.values()))
        shares.append(
            RuntimeShare(
                library=library,
                origin=origin or None,
                cost_pct=share.as_json(),
                time_pct=fmean(percentages),
            )
        )
    return sorted(shares, key=lambda share: share["time_pct"], reverse=True)


def _time_pct(parts: Sequence[ExplainedPart]) -> Counter[str]:
    """Returns each place's share of the arm's samples, as a mean over the parts."""
    time_pct: Counter[str] = Counter()
    for part in parts:
        total = sum(part.arm.values())
        for key, count in part.arm.items():
            if count:
                time_pct.update({key: 100 * count / total / len(parts)})
    return time_pct


def _samples_of_both_arms(parts: Sequence[ExplainedPart]) -> Counter[str]:
    samples: Counter[str] = Counter()
    for part in parts:
        samples.update(part.arm)
        samples.update(part.baseline)
    return samples


def _unnamed_pct(samples: Counter[str]) -> float | None:
    """Returns the share of the samples in JIT code that belong to no known function."""
    in_jit = sum(count for key, count in samples.items() if key not in _NOT_JIT)
    if not in_jit:
        return None
    return 100 * sum(samples[key] for key in _NO_FUNCTION) / in_jit


def _unread_pct(parts: Sequence[ExplainedPart]) -> float | None:
    """Returns the share of the time in code that was not read, where code was patched."""
    unread = []
    for part in parts:
        if any(run.variant == CONTROL for run in part.runs):
            unread.append(part.unread)
    return 100 * fmean(unread) if unread else None


def _subtest(subtest: Subtest, estimates: Estimates) -> SubtestCost:
    parts = subtest.ranked_parts()
    time_pct = _time_pct(parts)
    samples = _samples_of_both_arms(parts)
    shares = estimates.shares()
    rounds = {cell.round for cell in subtest.cells}
    return {
        "name": subtest.name,
        "cost_pct": estimates.cost().as_json(),
        "cells": len(subtest.cells),
        "rough": len(rounds) < MIN_ROUNDS_BY_CELLS,
        "stopped": subtest.stopped,
        "samples": round(samples.total() - samples["kernel"]),
        "unnamed_pct": _unnamed_pct(samples),
        "functions": _functions(subtest, shares, time_pct),
        "rest": _rest(shares, time_pct),
        "counted_instructions": subtest.counts.instructions if subtest.counts else None,
        "by_tier": what_if.rates_by_tier([subtest]),
        "runtime": _runtime(parts, estimates),
        "loads": loads.loads_of(subtest, estimates),
        "trace": loads.traced_of(subtest),
        "what_if": what_if.of_subtest(subtest, estimates),
        "dropped_stretches": sum(part.dropped for cell in subtest.cells for part in cell.parts),
        "unread_pct": _unread_pct(parts),
    }


def _total(subtests: Sequence[Subtest], estimates: Sequence[Estimates]) -> Total:
    return {
        "cost_pct": as_json(cost_over_subtests(estimates)),
        "what_if": what_if.of_total(subtests, estimates),
        "by_tier": what_if.rates_by_tier(subtests),
    }


def _flag_warnings(subtest: Subtest) -> Iterator[Notice]:
    flags = Counter(flag for cell in subtest.cells for flag in cell.flags)
    flags["disturbed"] = len([cell for cell in subtest.cells if cell.is_disturbed()])
    for flag, count in flags.items():
        if count:
            yield flagged(flag, f"{count} of the measurements of {subtest.name}")


def _control_warnings(subtest: SubtestCost, estimates: Estimates) -> Iterator[Notice]:
    warning = explanations.CONTROL_WON
    if estimates.gains_are_withheld:
        warning = explanations.WHAT_IF_CONTROL_OFF
    for experiment in subtest["what_if"]:
        saved = experiment["time_won_pct"]
        if experiment["name"] == CONTROL and saved and not Interval(**saved).contains(0):
            yield warning(subtest=subtest["name"], percent=saved["estimate"])


def _warnings(
    explanation: Explanation, subtests: Sequence[SubtestCost], estimates: Sequence[Estimates]
) -> Iterator[Notice]:
    yield from explanation.manifest.warnings
    measured = {subtest["name"] for subtest in subtests}
    for name in explanation.manifest.workload.subtests:
        if name not in measured:
            yield explanations.NOT_MEASURED(subtest=name)
    for launch in explanation.launches:
        if launch.error:
            yield explanations.FAILED_ATTEMPT(error=launch.error.removesuffix("."))
    for stored in explanation.subtests:
        yield from _flag_warnings(stored)
    for subtest, of_subtest in zip(subtests, estimates, strict=True):
        yield from _control_warnings(subtest, of_subtest)


def _arm(arm: ArmInfo, launches: Sequence[Launch]) -> ExplainedArm:
    verified = [launch for launch in launches if launch.arm == arm.name and launch.verified]
    return {
        "name": arm.name,
        "launches": len(verified),
        "wanted": arm.wanted,
        "observed": verified[-1].observed if verified else {},
        "engine": arm.engine,
    }


def describe(explanation: Explanation, out: str) -> ExplanationDocument:
    """Returns the document of the explanation that is stored in the folder `out`."""
    manifest = explanation.manifest
    measured = [subtest for subtest in explanation.subtests if subtest.ranked_parts()]
    estimates = [Estimates(subtest) for subtest in measured]
    for of_subtest in estimates:
        of_subtest.withhold_gains_if_control_is_off(manifest.precision_pct)
    subtests = list(map(_subtest, measured, estimates))
    is_whole = len(measured) == len(manifest.workload.subtests)
    warned = listed(_warnings(explanation, subtests, estimates))
    return {
        "format": FORMAT,
        "out": out,
        "arm": manifest.arms[1].name,
        "baseline": manifest.baseline,
        "workload": manifest.workload.name,
        "partial": manifest.partial or len(measured) < len(manifest.workload.subtests),
        "arms": [_arm(arm, explanation.launches) for arm in manifest.arms],
        "sampler": explanation.sampler,
        "top": explanation.top,
        "subtests": subtests,
        "total": _total(measured, estimates) if is_whole and len(measured) > 1 else None,
        "unavailable": manifest.unavailable,
        "machine": manifest.machine,
        "core": core.describe(manifest, explanation.samples),
        "command": manifest.command,
        "notes": manifest.notes,
        "warnings": warned["warnings"],
        "warning_details": warned["warning_details"],
    }
