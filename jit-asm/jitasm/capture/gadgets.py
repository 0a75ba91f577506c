"""Turns the counts of sampled regions into the statistics that size a detector of guards."""

from collections import Counter
from collections.abc import Iterable, Sequence

from jitasm.capture.documents import Cache, Gadgets, GadgetStatistics, InFlight, TableHits
from jitasm.capture.executions import GadgetCounts, SampledGadgets
from jitasm.classify.rules import MITIGATIONS

#: The key of the counts of all classes together.
ALL = "all"
#: The sizes of a reorder buffer, in instructions.
WINDOWS = (64, 128, 256, 512)
#: A guard's result is followed so many instructions on, and its condition so many back.
REACH = 64
L1: Cache = {"bytes": 32 * 1024, "ways": 8, "line_bytes": 64}
TABLE_ENTRIES = tuple(2**power for power in range(3, 15))
TABLE_WAYS = (1, 2, 4, 8)
#: Guards with this many dependent loads or more are counted together.
_MANY_LOADS = 4
_PERCENTILE = 99


def _summed(histograms: Iterable[Counter[int]]) -> Counter[int]:
    return sum(histograms, Counter())


def _sum_of_values(histogram: Counter[int]) -> int:
    return sum(value * count for value, count in histogram.items())


def _pct(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def _in_flight(counts: Sequence[GadgetCounts], window: int, instructions: int) -> InFlight:
    histogram = _summed(of_process.in_flight.get(window, Counter()) for of_process in counts)
    percentile = 0
    above = histogram.total()
    while 100 * above > (100 - _PERCENTILE) * instructions:
        percentile += 1
        above -= histogram[percentile]
    return {
        "window": window,
        "mean": _sum_of_values(histogram) / instructions,
        "p99": percentile,
        "max": max(histogram, default=0),
    }


def _pc_table(counts: Sequence[GadgetCounts], guards: int) -> list[TableHits]:
    tables: list[TableHits] = []
    for entries in TABLE_ENTRIES:
        hits = _summed(of_process.table_hits.get(entries, Counter()) for of_process in counts)
        for ways in TABLE_WAYS:
            tables.append({"entries": entries, "ways": ways, "hit_pct": 100 * hits[ways] / guards})
    return tables


def _loads_pct(loads: Counter[int]) -> dict[str, float]:
    guards = {str(number): loads[number] for number in range(_MANY_LOADS)}
    guards[f"{_MANY_LOADS}+"] = loads.total() - sum(guards.values())
    return {number: 100 * count / loads.total() for number, count in guards.items()}


def _statistics(samples: Sequence[SampledGadgets], kind: str) -> GadgetStatistics | None:
    """Returns the statistics of one class, or None if no region has a guard of it."""
    counts = [sample.by_class[kind] for sample in samples if kind in sample.by_class]
    instructions = sum(sample.weighted_instructions for sample in samples)
    loads = _summed(of_process.loads for of_process in counts)
    guards = loads.total()
    if not guards:
        return None
    from_load = sum(of_process.condition_from_load for of_process in counts)
    missed = sum(of_process.condition_missed_l1 for of_process in counts)
    known = sum(of_process.subject_known for of_process in counts)
    repeated = _summed(of_process.repeated for of_process in counts)
    return {
        "sampled_guards": sum(of_process.seen for of_process in counts),
        "sampled_per_1000": 1000 * guards / instructions,
        "in_flight": [_in_flight(counts, window, instructions) for window in WINDOWS],
        "loads_per_guard": _sum_of_values(loads) / guards,
        "loads_pct": _loads_pct(loads),
        "condition_from_load_pct": 100 * from_load / guards,
        "condition_missed_l1_pct": _pct(missed, from_load),
        "subject_known_pct": 100 * known / guards,
        "repeated": [{"window": size, "pct": _pct(repeated[size], known)} for size in WINDOWS],
        "pc_table": _pc_table(counts, guards),
    }


def summarize(of_processes: Sequence[SampledGadgets | None]) -> Gadgets | None:
    """Pools processes by their instructions. Returns None without all their samples, or a guard."""
    samples = [sample for sample in of_processes if sample]
    of_all = _statistics(samples, ALL)
    if not of_all or len(samples) < len(of_processes):
        return None
    by_class = {kind: _statistics(samples, kind) for kind in MITIGATIONS}
    return {
        "source": "weighted regions",
        "regions": sum(sample.regions for sample in samples),
        "sampled_instructions": sum(sample.instructions for sample in samples),
        "l1": L1,
        **of_all,
        "by_class": {kind: statistics for kind, statistics in by_class.items() if statistics},
    }
