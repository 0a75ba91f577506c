"""Gives sequences per 1,000 executed instructions: with intervals over the windows, and exactly."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from jitasm.capture import gadgets
from jitasm.capture.documents import Dynamic, Exact, ExactFunction, ExactRates, Rate, Rates
from jitasm.capture.executions import SampledGadgets, Work
from jitasm.capture.tally import BARRIERS
from jitasm.classify.rules import CLASSES, MITIGATIONS
from jitasm.decode.record_names import Function

#: A count for each window.
WindowCounts = NDArray[np.int64]

#: The tier of everything outside the captured code: the engine's own C++.
NATIVE = "native"
#: The upper quantile of a two-sided 95% interval.
_QUANTILE = 0.975


class Executions:
    """One process's counts in each of its windows, by tier and by what was counted."""

    def __init__(self, sizes: WindowCounts, work: Work | None) -> None:
        self.sizes = sizes
        #: None unless every instruction was counted.
        self.work = work
        self.gadgets: SampledGadgets | None = None
        self.by_function: dict[Function, Counter[str]] = defaultdict(Counter)
        self.counts: dict[tuple[str, str], WindowCounts] = defaultdict(self._zeros)

    def _zeros(self) -> WindowCounts:
        return np.zeros(len(self.sizes), np.int64)

    def add(
        self, tier: str, function: Function | None, rows: Iterable[tuple[str, int, int]]
    ) -> None:
        """Adds rows of what was counted, the window and the count."""
        for key, window, count in rows:
            self.counts[tier, key][window] += count
            if function:
                self.by_function[function][key] += count

    def by_window(self, key: str, tier: str | None = None) -> WindowCounts:
        """Returns the counts of one tier, or of all."""
        if key == "instructions" and tier is None:
            return self.sizes
        if key == "instructions" and tier == NATIVE:
            return self.sizes - self._in_captured_code(key, None)
        return self._in_captured_code(key, tier)

    def total(self, key: str, tier: str | None = None) -> int:
        return int(self.by_window(key, tier).sum())

    def _in_captured_code(self, key: str, tier: str | None) -> WindowCounts:
        total = self._zeros()
        for (counted_tier, counted_key), counts in self.counts.items():
            if counted_key == key and tier in (None, counted_tier):
                total += counts
        return total


def _total(processes: Sequence[Executions], key: str, tier: str | None = None) -> int:
    return sum(process.total(key, tier) for process in processes)


def rate(strata: Sequence[tuple[WindowCounts, WindowCounts]]) -> Rate | None:
    """Estimates hits per 1,000 instructions, from the hits and the instructions of each window.

    It is the combined ratio estimator of stratified sampling, with its linearised variance and a
    t interval. Each process is a stratum, and a window is the unit.
    """
    from scipy import special  # Slow to import, and not needed for static counts.

    instructions = sum(int(sizes.sum()) for _, sizes in strata)
    if not instructions:
        return None
    ratio = sum(int(hits.sum()) for hits, _ in strata) / instructions
    degrees_of_freedom = sum(max(int(np.count_nonzero(sizes)) - 1, 0) for _, sizes in strata)
    # Windows without a single hit say nothing of how rare it is.
    if not degrees_of_freedom or not ratio:
        return {"estimate": 1000 * ratio, "low": None, "high": None}
    residuals = [hits - ratio * sizes for hits, sizes in strata if len(hits) > 1]
    variance = sum(len(stratum) * stratum.var(ddof=1) for stratum in residuals)
    critical_value = special.stdtrit(degrees_of_freedom, _QUANTILE)
    margin = float(critical_value * variance**0.5 / instructions)
    return {
        "estimate": 1000 * ratio,
        "low": 1000 * max(ratio - margin, 0),
        "high": 1000 * (ratio + margin),
    }


def _rates(processes: Sequence[Executions], tier: str | None) -> Rates:
    instructions = [process.by_window("instructions", tier) for process in processes]

    def rate_of(key: str) -> Rate | None:
        hits = [process.by_window(key, tier) for process in processes]
        return rate(list(zip(hits, instructions, strict=True)))

    return {
        "instructions": _total(processes, "instructions", tier),
        "per_1000": {
            "cmov": rate_of("cmov"),
            "cmov_load": rate_of("cmov_load"),
            "cmov_load_adjacent": rate_of("cmov_load_adjacent"),
            "lfence": rate_of("lfence"),
            "csdb": rate_of("csdb"),
            "classes": {name: rate_of(name) for name in CLASSES},
        },
    }


def summarize(processes: Sequence[Executions]) -> Dynamic:
    """Returns the rates with their intervals. A tier's are per 1,000 of its own instructions.

    Native code is counted, but not read.
    """
    tiers = {tier for process in processes for tier, _ in process.counts}
    by_tier = {tier: _rates(processes, tier) for tier in sorted(tiers)}
    by_tier[NATIVE] = Rates(instructions=_total(processes, "instructions", NATIVE), per_1000=None)
    is_exact = all(process.work for process in processes)
    return {
        **_rates(processes, None),
        "windows": sum(len(process.sizes) for process in processes),
        "weighted_by": "instructions" if is_exact else "time",
        "by_tier": by_tier,
    }


def _exact_rates(processes: Sequence[Executions], tier: str | None) -> ExactRates:
    instructions = _total(processes, "instructions", tier)

    def count(key: str) -> int:
        return _total(processes, key, tier)

    def per_1000(key: str) -> float:
        return 1000 * count(key) / instructions

    with_load = {name: count(f"{name} cmov_load") for name in CLASSES}
    return {
        "instructions": instructions,
        "counts": {
            "cmov": count("cmov"),
            "cmov_load": count("cmov_load"),
            "cmov_load_adjacent": count("cmov_load_adjacent"),
            "lfence": count("lfence"),
            "csdb": count("csdb"),
            "classes": {name: count(name) for name in CLASSES},
        },
        "per_1000": {
            "cmov": per_1000("cmov"),
            "cmov_load": per_1000("cmov_load"),
            "cmov_load_adjacent": per_1000("cmov_load_adjacent"),
            "lfence": per_1000("lfence"),
            "csdb": per_1000("csdb"),
            "classes": {name: per_1000(name) for name in CLASSES},
        },
        "cmov_load_by_class": {name: times for name, times in with_load.items() if times},
    }


def _functions(processes: Sequence[Executions]) -> list[ExactFunction]:
    """Returns the counts of each function, with the one that executed most first."""
    summed: dict[Function, Counter[str]] = defaultdict(Counter)
    for process in processes:
        for function, counts in process.by_function.items():
            summed[function].update(counts)
    functions: list[ExactFunction] = [
        {
            "name": function.name,
            "file": function.file,
            "line": function.line,
            "column": function.column,
            "instructions": counts["instructions"],
            "cmov_load": counts["cmov_load"],
            "classes": {name: counts[name] for name in CLASSES if counts[name]},
        }
        for function, counts in summed.items()
    ]
    return sorted(functions, key=lambda function: -function["instructions"])


def _growth_pct(processes: Sequence[Executions]) -> dict[str, float]:
    """Returns what each class adds to the instructions that would run without any guard."""
    added = {kind: _total(processes, f"{kind} instructions") for kind in MITIGATIONS}
    added |= {barrier: _total(processes, barrier) for barrier in BARRIERS}
    rest = _total(processes, "instructions") - sum(added.values())
    return {kind: 100 * count / max(rest, 1) for kind, count in added.items() if count}


def exact(processes: Sequence[Executions]) -> Exact | None:
    """Returns the exact counts, or None unless every instruction of each process was counted."""
    works = [process.work for process in processes if process.work]
    if not works or len(works) < len(processes):
        return None
    tiers: set[str] = set()
    for process in processes:
        tiers.update(tier for tier, key in process.counts if key == "instructions")
    same_tier_pcts = [work.same_tier_pct for work in works if work.same_tier_pct is not None]
    return {
        **_exact_rates(processes, None),
        "method": works[0].method,
        "iterations": [count for work in works for count in work.iterations],
        "warm_up_iterations": [count for work in works for count in work.warm_up_iterations],
        "same_tier_pct": min(same_tier_pcts) if len(same_tier_pcts) == len(works) else None,
        "native_instructions": _total(processes, "instructions", NATIVE),
        "by_tier": {tier: _exact_rates(processes, tier) for tier in sorted(tiers)},
        "functions": _functions(processes),
        "growth_pct": _growth_pct(processes),
        "gadgets": gadgets.summarize([process.gadgets for process in processes]),
    }
