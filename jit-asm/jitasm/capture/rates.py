"""Sequences per 1,000 executed instructions, with intervals over the windows, and as exact counts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from jitasm.capture.documents import (
    Dynamic,
    Exact,
    ExactCountsByKey,
    ExactFunction,
    ExactRates,
    ExactRatesByKey,
    Rate,
    Rates,
)
from jitasm.capture.executions import Work
from jitasm.classify.rules import CLASSES, MITIGATIONS
from jitasm.decode.record_names import Function

Counts = NDArray[np.int64]

KEYS = ("cmov", "cmov_load", "cmov_load_adjacent", "lfence")
#: The tier of everything outside the captured code: the engine's own C++.
NATIVE = "native"


class Executions:
    """One process's counts in each of its windows, by tier and by what was counted."""

    def __init__(self, sizes: Counts, work: Work | None = None) -> None:
        self.sizes = sizes
        #: None unless every instruction was counted.
        self.work = work
        self.by_function: dict[Function, Counter[str]] = defaultdict(Counter)
        self.counts: dict[tuple[str, str], Counts] = defaultdict(
            lambda: np.zeros(len(sizes), np.int64)
        )

    def add(
        self, tier: str, function: Function | None, rows: Iterable[tuple[str, int, int]]
    ) -> None:
        """Each row has what was counted, the window and the count."""
        for key, window, count in rows:
            self.counts[tier, key][window] += count
            if function:
                self.by_function[function][key] += count

    def of(self, key: str, tier: str | None = None) -> Counts:
        if key == "instructions" and tier is None:
            return self.sizes
        if key == "instructions" and tier == NATIVE:
            return self.sizes - self._sum(key, None)
        return self._sum(key, tier)

    def _sum(self, key: str, tier: str | None) -> Counts:
        chosen = [
            row
            for (its_tier, its_key), row in self.counts.items()
            if its_key == key and tier in (None, its_tier)
        ]
        return sum(chosen, np.zeros(len(self.sizes), np.int64))


def rate(strata: Sequence[tuple[Counts, Counts]]) -> Rate | None:
    """A ratio estimate from (hits, instructions) by window. Each process is a stratum; a window is the unit."""
    from scipy import special  # Slow to import, and not needed for static counts.

    total = sum(int(sizes.sum()) for _, sizes in strata)
    if not total:
        return None
    ratio = sum(int(hits.sum()) for hits, _ in strata) / total
    freedom = sum(max(int(np.count_nonzero(sizes)) - 1, 0) for _, sizes in strata)
    if not (freedom and ratio):  # Windows without a single hit say nothing of how rare it is.
        return {"estimate": 1000 * ratio, "low": None, "high": None}
    variance = sum(
        len(hits) * (hits - ratio * sizes).var(ddof=1) for hits, sizes in strata if len(hits) > 1
    )
    margin = float(special.stdtrit(freedom, 0.975) * variance**0.5 / total)
    return {
        "estimate": 1000 * ratio,
        "low": 1000 * max(ratio - margin, 0),
        "high": 1000 * (ratio + margin),
    }


def _rates(processes: Sequence[Executions], tier: str | None) -> Rates:
    def of(key: str) -> Rate | None:
        return rate(
            [(process.of(key, tier), process.of("instructions", tier)) for process in processes]
        )

    return {
        "instructions": sum(int(process.of("instructions", tier).sum()) for process in processes),
        "per_1000": {
            "cmov": of("cmov"),
            "cmov_load": of("cmov_load"),
            "cmov_load_adjacent": of("cmov_load_adjacent"),
            "lfence": of("lfence"),
            "classes": {name: of(name) for name in CLASSES},
        },
    }


def summarize(processes: Sequence[Executions]) -> Dynamic:
    """A tier's rates are per 1,000 of that tier's own instructions. Native code is counted, but not read."""
    tiers = sorted({tier for process in processes for tier, _ in process.counts})
    native = sum(int(process.of("instructions", NATIVE).sum()) for process in processes)
    by_tier = {tier: _rates(processes, tier) for tier in tiers} | {
        NATIVE: Rates(instructions=native, per_1000=None)
    }
    return {
        **_rates(processes, None),
        "windows": sum(len(each.sizes) for each in processes),
        "weighted_by": "instructions" if all(each.work for each in processes) else "time",
        "by_tier": by_tier,
    }


def _exact_rates(processes: Sequence[Executions], tier: str | None) -> ExactRates:
    def of(key: str) -> int:
        return sum(int(process.of(key, tier).sum()) for process in processes)

    total, counts, classes = (
        of("instructions"),
        {key: of(key) for key in KEYS},
        {name: of(name) for name in CLASSES},
    )
    rates, class_rates = (
        {key: 1000 * count / total for key, count in each.items()} for each in (counts, classes)
    )
    return {
        "instructions": total,
        "counts": cast(ExactCountsByKey, {**counts, "classes": classes}),
        "per_1000": cast(ExactRatesByKey, {**rates, "classes": class_rates}),
        "cmov_load_by_class": {
            name: count for name in CLASSES if (count := of(f"{name} cmov_load"))
        },
    }


def _functions(processes: Sequence[Executions]) -> list[ExactFunction]:
    summed: dict[Function, Counter[str]] = defaultdict(Counter)
    for process in processes:
        for function, counts in process.by_function.items():
            summed[function].update(counts)
    return [
        {
            "name": function.name,
            "file": function.file,
            "line": function.line,
            "column": function.column,
            "instructions": counts["instructions"],
            "cmov_load": counts["cmov_load"],
            "classes": {name: counts[name] for name in CLASSES if counts[name]},
        }
        for function, counts in sorted(summed.items(), key=lambda item: -item[1]["instructions"])
    ]


def _growth_pct(processes: Sequence[Executions]) -> dict[str, float]:
    """Returns what each class's own instructions add to those that would be executed without any of them."""
    keys = {kind: f"{kind} instructions" for kind in MITIGATIONS} | {"lfence": "lfence"}
    added = {
        kind: sum(int(process.of(key).sum()) for process in processes) for kind, key in keys.items()
    }
    rest = sum(int(process.sizes.sum()) for process in processes) - sum(added.values())
    return {kind: 100 * count / max(rest, 1) for kind, count in added.items() if count}


def exact(processes: Sequence[Executions]) -> Exact | None:
    """None unless every instruction of each process was counted."""
    works = [process.work for process in processes if process.work]
    if not works or len(works) < len(processes):
        return None
    tiers = sorted(
        {tier for process in processes for tier, key in process.counts if key == "instructions"}
    )
    checked = [work.same_tier_pct for work in works if work.same_tier_pct is not None]
    return {
        **_exact_rates(processes, None),
        "method": works[0].method,
        "iterations": [count for work in works for count in work.iterations],
        "warm_up_iterations": [count for work in works for count in work.warm_up_iterations],
        "same_tier_pct": min(checked) if len(checked) == len(works) else None,
        "native_instructions": sum(
            int(process.of("instructions", NATIVE).sum()) for process in processes
        ),
        "by_tier": {tier: _exact_rates(processes, tier) for tier in tiers},
        "functions": _functions(processes),
        "growth_pct": _growth_pct(processes),
    }
