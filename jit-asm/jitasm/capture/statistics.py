"""Describes a capture in one document: its totals, and what a hardware architect would ask."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import cast

from jitasm.capture import documents, rates
from jitasm.capture.analysis import Capture, Process
from jitasm.capture.tally import BARRIERS, ExampleSite, Shape, Totals
from jitasm.classify.rules import MITIGATIONS
from jitasm.decode.tiers import SHARED

#: Tells whether a hardware detector would fire at a site.
_Detector = Callable[[Shape], bool]

_DETECTOR_WINDOWS = (2, 4, 8, 16, 32, 64)
_COVERAGE_PCT = (50, 90, 99)


def _tiers(processes: Iterable[Process]) -> set[str]:
    return {tier for process in processes for tier in process.by_tier}


def _totals(processes: Iterable[Process], tiers: Container[str]) -> Totals:
    """Adds up those tiers of the processes."""
    summed = Totals()
    for process in processes:
        for tier, totals in process.by_tier.items():
            if tier in tiers:
                summed += totals
    return summed


def _distances(counts: Counter[Shape]) -> documents.Distances:
    """Counts mitigation sites by the distance to the first load or store that depends on them."""
    histogram: Counter[int | None] = Counter()
    uses: Counter[str] = Counter()
    for shape, count in counts.items():
        if shape.kind in MITIGATIONS:
            histogram[shape.distance] += count
            use = f"{shape.first_use} {shape.role}" if shape.first_use else "none"
            uses[use] += count
    distances = sorted(distance for distance in histogram if distance)
    return {
        "total": histogram.total(),
        "at": {str(distance): histogram[distance] for distance in distances},
        "uses": dict(uses),
    }


def _detectors(window: int) -> dict[str, _Detector]:
    detectors: dict[str, _Detector] = {}
    for size in sorted({1, window, *_DETECTOR_WINDOWS}):
        name = "adjacent pair" if size == 1 else f"window of {size}"
        detectors[name] = partial(Shape.loads_within, window=size)
    detectors["branch, then cmov"] = lambda shape: shape.guarded and shape.is_move
    return detectors


def _quality(counts: Counter[Shape], fires: _Detector) -> documents.Quality:
    """Returns a detector's precision and recall, with the classifier's mitigations as the truth."""
    fired = mitigations = caught = 0
    for shape, count in counts.items():
        if fires(shape):
            fired += count
        if shape.kind in MITIGATIONS:
            mitigations += count
            if fires(shape):
                caught += count
    return {
        "precision": caught / fired if fired else None,
        "recall": caught / mitigations if mitigations else None,
    }


def coverage(hot_sites: Sequence[int]) -> documents.HotSiteCoverage | None:
    """Says how many entries a table indexed by PC needs to cover a share of the executed guards."""
    if not hot_sites:
        return None
    covered = list(accumulate(sorted(hot_sites, reverse=True)))
    executions = covered[-1]
    needed = {}
    for pct in _COVERAGE_PCT:
        too_few = bisect_left(covered, pct * executions, key=lambda count: 100 * count)
        needed[str(pct)] = too_few + 1
    return {"executed_sites": len(covered), "sites_for_pct": needed}


def _example(example: ExampleSite, weighted: bool) -> documents.Example:
    return {
        "class": example.shape.kind,
        "idiom": example.shape.idiom,
        "subtest": example.subtest,
        "tier": example.tier,
        "function": example.function,
        "address": hex(example.address),
        "executions": example.merit.executions if weighted else None,
        "bytes": example.code.hex(" "),
        "listing": example.listing,
    }


def _count_idiom(counts: Counter[Shape], idiom: str) -> int:
    return sum(count for shape, count in counts.items() if shape.idiom == idiom)


def _idioms(capture: Capture, everything: Totals, weighted: bool) -> list[documents.Example]:
    """Returns an example of each idiom, with the idiom's totals. The most common comes first."""
    idioms = []
    for idiom, site in capture.examples.by_idiom.items():
        if idiom in BARRIERS:
            continue
        example = _example(site, weighted)
        example["sites"] = _count_idiom(everything.sites, idiom)
        if weighted:
            example["executions"] = _count_idiom(everything.executions, idiom)
        idioms.append(example)
    return sorted(idioms, key=lambda example: -example["sites"])


def _hottest(capture: Capture, weighted: bool) -> dict[str, list[documents.Example]]:
    hottest = {}
    for kind, heap in capture.examples.by_class.items():
        hottest[kind] = [_example(site, weighted) for site in sorted(heap, reverse=True)]
    return hottest


def _mitigations(processes: Sequence[Process], workload: Totals) -> list[str] | str:
    """Returns the mitigations in the workload's code, or "unknown"."""
    present = workload.mitigations()
    known = _totals(processes, _tiers(processes) - SHARED - {"Other"})
    # With no JavaScript from an engine whose sequences are known, there is nothing to judge from.
    if not present and not known.sizes["instructions"]:
        return "unknown"
    return present


def _wasm(processes: Sequence[Process], window: int) -> documents.Wasm | None:
    wasm = _totals(processes, {"Wasm"})
    if not wasm.sizes:
        return None
    return {**wasm.as_json(window), "mitigations": wasm.mitigations()}


def _part(processes: Sequence[Process], window: int) -> documents.CodeSummary:
    """Returns what is said both of a whole capture and of each subtest."""
    tiers = _tiers(processes)
    workload = _totals(processes, tiers - SHARED)
    executed = [process.executions for process in processes if process.executions]
    accounting: Counter[str] = Counter()
    for process in processes:
        accounting.update(process.accounting)
    return {
        **_totals(processes, tiers).as_json(window),
        "truncated": any(process.problem for process in processes),
        "workload": workload.as_json(window),
        "wasm": _wasm(processes, window),
        "shared": _totals(processes, SHARED).as_json(window),
        "mitigations": _mitigations(processes, workload),
        "accounting": cast(documents.Accounting, dict(accounting)) if accounting else None,
        "dynamic": rates.summarize(executed) if executed else None,
        "exact": rates.exact(executed),
    }


def describe(capture: Capture) -> documents.Description:
    """Returns the document of a capture that has read at least one file."""
    processes = capture.processes
    window = capture.window
    tiers = _tiers(processes)
    everything = _totals(processes, tiers)
    weighted = any(process.executions for process in processes)
    damaged = [process for process in processes if process.problem]
    return {
        "arm": capture.arm,
        "architecture": processes[0].architecture,
        "window": window,
        **_part(processes, window),
        "problems": [f"{process.subtest}: {process.problem}" for process in damaged],
        "by_tier": {tier: _totals(processes, {tier}).as_json(window) for tier in sorted(tiers)},
        "by_subtest": {
            process.subtest: {**_part([process], window), "coverage": coverage(process.hot_sites)}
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
        "growth_pct": _totals(processes, tiers - SHARED).growth_pct(),
        "idioms": _idioms(capture, everything, weighted),
        "hottest": _hottest(capture, weighted),
    }
