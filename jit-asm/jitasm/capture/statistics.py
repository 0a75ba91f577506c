"""A capture as one document: its totals, and what a hardware architect would ask of it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import cast

from jitasm.capture import documents, rates
from jitasm.capture.analysis import Capture, Process
from jitasm.capture.tally import BARRIERS, Example, Shape, Totals
from jitasm.classify.rules import MITIGATIONS
from jitasm.decode.tiers import SHARED

Document = documents.Description

_DETECTOR_WINDOWS = (2, 4, 8, 16, 32, 64)
_COVERAGE_PCT = (50, 90, 99)


def _sum(processes: Iterable[Process], wanted: Callable[[str], bool] = lambda tier: True) -> Totals:
    return sum(
        (totals for each in processes for tier, totals in each.by_tier.items() if wanted(tier)),
        Totals(),
    )


def _distances(counts: Counter[Shape]) -> documents.Distances:
    """Of mitigation sites, by the distance to the first load or store that depends on them."""
    histogram: Counter[int | None] = Counter()
    uses: Counter[str] = Counter()
    for shape, count in counts.items():
        if shape.kind in MITIGATIONS:
            histogram[shape.distance] += count
            uses[f"{shape.first_use} {shape.role}" if shape.first_use else "none"] += count
    seen = sorted(distance for distance in histogram if distance)
    return {
        "total": histogram.total(),
        "at": {str(distance): histogram[distance] for distance in seen},
        "uses": dict(uses),
    }


def _detectors(window: int) -> dict[str, Callable[[Shape], bool]]:
    def within(reach: int) -> Callable[[Shape], bool]:
        return lambda shape: shape.loads_within(reach)

    windows = {
        f"window of {reach}": within(reach) for reach in sorted({window, *_DETECTOR_WINDOWS} - {1})
    }
    return {
        "adjacent pair": within(1),
        **windows,
        "branch, then cmov": lambda shape: shape.guarded and shape.is_move,
    }


def _quality(counts: Counter[Shape], fires: Callable[[Shape], bool]) -> documents.Quality:
    """Against the classifier's verdict that a site is a mitigation."""
    fired = sum(count for shape, count in counts.items() if fires(shape))
    true = sum(count for shape, count in counts.items() if shape.kind in MITIGATIONS)
    both = sum(
        count for shape, count in counts.items() if shape.kind in MITIGATIONS and fires(shape)
    )
    return {"precision": both / fired if fired else None, "recall": both / true if true else None}


def _coverage(hot_sites: Sequence[int]) -> documents.Coverage | None:
    """How many entries a table indexed by PC needs to cover a share of the executed mitigation sites."""
    if not hot_sites:
        return None
    covered = list(accumulate(sorted(hot_sites, reverse=True)))
    needed = {
        str(pct): 1 + sum(100 * so_far < pct * covered[-1] for so_far in covered)
        for pct in _COVERAGE_PCT
    }
    return {"executed_sites": len(covered), "sites_for_pct": needed}


def _example(example: Example, weighted: bool) -> documents.Example:
    return {
        "class": example.shape.kind,
        "idiom": example.shape.idiom,
        "subtest": example.subtest,
        "tier": example.tier,
        "function": example.function,
        "address": hex(example.address),
        "executions": example.executions if weighted else None,
        "bytes": example.code.hex(" "),
        "listing": example.listing,
    }


def _idioms(capture: Capture, everything: Totals, weighted: bool) -> list[documents.Example]:
    found: list[documents.Example] = []
    for idiom, example in capture.examples.by_idiom.items():
        if idiom in BARRIERS:
            continue
        sites, executions = (
            sum(count for shape, count in counts.items() if shape.idiom == idiom)
            for counts in (everything.sites, everything.executions)
        )
        found.append(
            {
                **_example(example, weighted),
                "sites": sites,
                "executions": executions if weighted else None,
            }
        )
    return sorted(found, key=lambda idiom: -idiom["sites"])


def _part(processes: Sequence[Process], window: int) -> documents.Part:
    """What is said both of a whole capture and of each subtest."""
    own, wasm = _sum(processes, lambda tier: tier not in SHARED), _sum(processes, "Wasm".__eq__)
    executed = [process.executions for process in processes if process.executions]
    accounting: Counter[str] = Counter()
    for process in processes:
        accounting.update(process.accounting)
    known = _sum(processes, lambda tier: tier not in {*SHARED, "Other"})
    present = own.mitigations()
    return {
        **_sum(processes).as_json(window),
        "truncated": any(process.problem for process in processes),
        "workload": own.as_json(window),
        "wasm": {**wasm.as_json(window), "mitigations": wasm.mitigations()} if wasm.sizes else None,
        "shared": _sum(processes, lambda tier: tier in SHARED).as_json(window),
        # With no JavaScript from an engine whose sequences are known, there is nothing to judge from.
        "mitigations": present if present or known.sizes["instructions"] else "unknown",
        "accounting": cast(documents.Accounting, dict(accounting)) or None,
        "dynamic": rates.summarize(executed) if executed else None,
        "exact": rates.exact(executed),
    }


def describe(capture: Capture) -> Document:
    processes, window = capture.processes, capture.window
    everything = _sum(processes)
    weighted = any(process.executions for process in processes)
    tiers = sorted({tier for process in processes for tier in process.by_tier})
    return {
        "arm": capture.arm,
        "architecture": processes[0].architecture,
        "window": window,
        **_part(processes, window),
        "problems": [
            f"{process.subtest}: {process.problem}" for process in processes if process.problem
        ],
        "by_tier": {tier: _sum(processes, tier.__eq__).as_json(window) for tier in tiers},
        "by_subtest": {
            process.subtest: {**_part([process], window), "coverage": _coverage(process.hot_sites)}
            for process in processes
        },
        "distances": {
            "static": _distances(everything.sites),
            "dynamic": _distances(everything.executions) if weighted else None,
        },
        "detectors": {
            name: {
                "static": _quality(everything.sites, fires),
                "dynamic": _quality(everything.executions, fires) if weighted else None,
            }
            for name, fires in _detectors(window).items()
        },
        "growth_pct": _sum(processes, lambda tier: tier not in SHARED).growth_pct(),
        "idioms": _idioms(capture, everything, weighted),
        "hottest": {
            kind: [_example(example, weighted) for example in sorted(heap, reverse=True)]
            for kind, heap in capture.examples.by_class.items()
        },
    }
