"""What `simulate` stores, and the document that it makes of that."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, TypedDict

from pydantic import BaseModel, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from jitstats.render.sections import Caution
from jitstats.stats.estimator import loss_pct
from jitstats.store import files
from jitstats.store.format import FORMAT, ResultsError
from jitstats.store.reading import first_problem
from jitstats.store.results import Results
from jitstats.warnings import Notice, WarningDetail, listed, simulations

REGIONS = "regions.json"
#: Two arms' regions give no loss below this percentage of the same work, or beyond so many points of growth.
_SAME_WORK_PCT, _GROWTH_POINTS = 80, 3
#: A region whose length differs between two arms by more than this factor was not found again.
_LENGTH_FACTOR = 2
#: The other regions stand for the work as long as those weigh no more than this.
_MOST_LOST = 0.05


class Stretch(BaseModel):
    """This is one arm's trace of a region."""

    file: str
    warm_up: NonNegativeInt
    instructions: PositiveInt
    #: This is the share of its work that lies in the same functions, step by step, as the lead's.
    same_work_pct: float = 100


class Region(BaseModel):
    benchmark: NonNegativeInt
    #: This is the share of the lead's instructions that it stands for.
    weight: PositiveFloat
    traces: dict[str, Stretch] = {}


class FunctionShare(BaseModel):
    name: str
    file: str
    line: int
    exact_pct: float
    traced_pct: float


class Rate(BaseModel):
    exact_per_1000: float
    traced_per_1000: float


class Regions(BaseModel):
    """These are of one subtest."""

    #: This is the arm in which they were chosen, and which the functions and classes describe.
    lead: str
    regions: list[Region]
    #: For each benchmark, these are each arm's instructions in all of the work that was counted.
    instructions: list[dict[str, PositiveInt]]
    functions: list[FunctionShare]
    classes: dict[str, Rate]
    differences: list[str]


class Outcome(BaseModel):
    #: This is None where only the trace was made. Only a what-if has guards, and then perhaps a file.
    cycles: PositiveFloat | None
    warm_up: NonNegativeInt
    instructions: PositiveInt
    guards: NonNegativeInt | None = None
    file: str | None = None


#: These are by the file of a trace, and by the name of a what-if or None.
Outcomes = Mapping[tuple[str, str | None], Outcome]


class Simulator(TypedDict):
    program: str | None
    #: This says how far its figures were from a real CPU's. It is None for a build of the user's.
    error: dict[str, Any] | None


class WhatIf(TypedDict):
    name: str
    simulated_won_pct: float | None
    guards_per_1000: float | None
    unavailable: str | None


class SimulatedArm(TypedDict):
    name: str
    simulated_loss_pct: float | None
    simulated_ipc: float | None
    #: These are its instructions above the baseline's, in all the work and in the weighted regions.
    exact_growth_pct: float
    traced_growth_pct: float
    same_work_pct: float


class Subtest(TypedDict):
    name: str
    regions: list[dict[str, Any]]
    functions: list[dict[str, Any]]
    classes: dict[str, dict[str, float]]
    arms: list[SimulatedArm]
    #: This is that of the last arm.
    simulated_loss_pct: float | None
    what_if: list[WhatIf]


class Document(TypedDict):
    format: int
    out: str
    baseline: str
    arm: str
    simulator: Simulator
    subtests: list[Subtest]
    #: This is the geometric mean, if every subtest has a figure.
    simulated_loss_pct: float | None
    standalone: list[str]
    notes: list[str]
    warnings: list[str]
    warning_details: list[WarningDetail]


def stored_regions(results: Results) -> dict[str, Regions]:
    """Returns them by subtest, in the workload's order."""
    found = {}
    for row in results.verified_rows:
        for name in (
            name
            for name in row.files
            if name.startswith("regions/") and name.endswith(f"/{REGIONS}")
        ):
            try:
                found[row.subtest] = Regions.model_validate_json(
                    files.attached(results.folder, name, row.files[name])
                )
            except ValidationError as error:
                raise ResultsError(
                    f"{results.folder / name} is damaged ({first_problem(error)})."
                ) from None
    return {name: found[name] for name in results.manifest.workload.subtests if name in found}


def _is_lost(region: Region) -> bool:
    lengths = [each.instructions for each in region.traces.values()]
    return max(lengths) > _LENGTH_FACTOR * min(lengths)


def _lost_share(own: Regions) -> float:
    return sum(each.weight for each in own.regions if _is_lost(each))


def _stand_for_the_work(own: Regions) -> bool:
    return not own.differences and _lost_share(own) <= _MOST_LOST


def _log_mean(own: Regions, value: Callable[[Region], float | None]) -> float | None:
    """Returns the logarithm of a region's value for one instruction of the lead, if every region has that value.

    A subtest's benchmarks weigh the same, as they do when it is timed.
    """
    logs = []
    for benchmark in range(len(own.instructions)):
        regions = [
            each for each in own.regions if each.benchmark == benchmark and not _is_lost(each)
        ]
        if not regions or None in (values := list(map(value, regions))):
            return None
        rates = [
            (found or 0) / each.traces[own.lead].instructions
            for each, found in zip(regions, values, strict=True)
        ]
        logs.append(math.log(fmean(rates, [each.weight for each in regions])))
    return fmean(logs)


def _log_cycles(
    own: Regions, outcomes: Outcomes, arm: str, what_if: str | None = None
) -> float | None:
    def cycles(region: Region) -> float | None:
        outcome = outcomes.get((region.traces[arm].file, what_if))
        return outcome.cycles if outcome else None

    return _log_mean(own, cycles)


def _loss(slower: float | None, faster: float | None) -> float | None:
    return None if slower is None or faster is None else loss_pct(slower - faster)


def _same_work_pct(own: Regions, arm: str) -> float:
    return fmean(
        [each.traces[arm].same_work_pct for each in own.regions],
        [each.weight for each in own.regions],
    )


def _arm(own: Regions, outcomes: Outcomes, name: str, baseline: str) -> SimulatedArm:
    def log_instructions(arm: str) -> float:
        return _log_mean(own, lambda region: region.traces[arm].instructions) or 0

    cycles = _log_cycles(own, outcomes, name)
    exact_growth = fmean(math.log(each[name] / each[baseline]) for each in own.instructions)
    exact_pct = 100 * math.expm1(exact_growth)
    traced_pct = 100 * math.expm1(log_instructions(name) - log_instructions(baseline))
    is_same_work = min(_same_work_pct(own, name), _same_work_pct(own, baseline)) >= _SAME_WORK_PCT
    grows_alike = abs(traced_pct - exact_pct) <= _GROWTH_POINTS
    has_loss = name != baseline and is_same_work and grows_alike and _stand_for_the_work(own)
    return {
        "name": name,
        "simulated_loss_pct": _loss(cycles, _log_cycles(own, outcomes, baseline))
        if has_loss
        else None,
        "simulated_ipc": None if cycles is None else math.exp(log_instructions(name) - cycles),
        "exact_growth_pct": exact_pct,
        "traced_growth_pct": traced_pct,
        "same_work_pct": _same_work_pct(own, name),
    }


def _what_if(own: Regions, outcomes: Outcomes, name: str) -> WhatIf:
    stretches = [each.traces[own.lead] for each in own.regions]
    found = [outcome for each in stretches if (outcome := outcomes.get((each.file, name)))]
    if len(found) < len(stretches):
        return {
            "name": name,
            "simulated_won_pct": None,
            "guards_per_1000": None,
            "unavailable": "It is unfinished.",
        }
    if not _stand_for_the_work(own):
        reason = "The regions do not stand for the work."
        return {
            "name": name,
            "simulated_won_pct": None,
            "guards_per_1000": None,
            "unavailable": reason,
        }
    rates = [
        1000 * (outcome.guards or 0) / each.instructions
        for outcome, each in zip(found, stretches, strict=True)
    ]
    rate = fmean(rates, [each.weight for each in own.regions])
    won = _loss(_log_cycles(own, outcomes, own.lead), _log_cycles(own, outcomes, own.lead, name))
    return {
        "name": name,
        "simulated_won_pct": won if rate else None,
        "guards_per_1000": rate,
        "unavailable": None if rate else "The regions execute no such guard that can be removed.",
    }


def _region(
    own: Regions, region: Region, what_if: Sequence[str], outcomes: Outcomes
) -> dict[str, Any]:
    changed = {
        name: each
        for name in what_if
        if (each := outcomes.get((region.traces[own.lead].file, name)))
    }
    done = {arm: outcomes.get((each.file, None)) for arm, each in region.traces.items()}
    return {
        "benchmark": region.benchmark,
        "weight": region.weight,
        "left_out": _is_lost(region),
        "traces": {arm: each.file for arm, each in region.traces.items()},
        "warm_up": {arm: each.warm_up for arm, each in region.traces.items()},
        "instructions": {arm: each.instructions for arm, each in region.traces.items()},
        "simulated_cycles": {arm: each.cycles if each else None for arm, each in done.items()},
        "what_if": {
            name: {
                "trace": each.file,
                "warm_up": each.warm_up,
                "instructions": each.instructions,
                "simulated_cycles": each.cycles,
            }
            for name, each in changed.items()
        },
    }


def _warnings(name: str, own: Regions, arms: Sequence[SimulatedArm]) -> Iterator[Notice]:
    if own.differences:
        yield simulations.UNLIKE_THE_WORK(subtest=name, differences="; ".join(own.differences))
    if lost := _lost_share(own):
        kind = simulations.MANY_REGIONS_LOST if lost > _MOST_LOST else simulations.FEW_REGIONS_LOST
        yield kind(subtest=name, share=lost)
    for arm in arms:
        if arm["same_work_pct"] < _SAME_WORK_PCT:
            yield simulations.OTHER_WORK(
                subtest=name, percent=arm["same_work_pct"], arm=arm["name"], lead=own.lead
            )
        exact = arm["exact_growth_pct"]
        traced = arm["traced_growth_pct"]
        if abs(traced - exact) > _GROWTH_POINTS:
            yield simulations.OTHER_GROWTH(
                subtest=name, arm=arm["name"], exact=exact, traced=traced
            )


def located(stored: Document, folder: Path) -> Document:
    """Returns the document with the paths that its files have now. Older ones name the folder's first place."""

    def now(path: str) -> str:
        return str(folder / Path(path).relative_to(stored["out"]))

    document = copy.deepcopy(stored)
    document["out"] = str(folder)
    document["standalone"] = [now(path) for path in stored["standalone"]]
    for subtest in document["subtests"]:
        for region in subtest["regions"]:
            region["traces"] = {arm: now(path) for arm, path in region["traces"].items()}
            for run in region["what_if"].values():
                run["trace"] = now(run["trace"]) if run["trace"] else None
    return document


def describe(
    results: Results,
    what_if: Sequence[str],
    outcomes: Outcomes,
    simulator: Simulator,
    notes: Sequence[str],
) -> Document:
    """Its paths are relative to the folder. `notes` are those of the capture, with its warnings."""
    manifest, subtests = results.manifest, list[Subtest]()
    cautions = [
        each.removeprefix("Warning: ").removesuffix(".")
        for each in notes
        if isinstance(each, Caution)
    ]
    warnings = [simulations.OF_THE_CAPTURE(text=text) for text in cautions]
    for name, own in stored_regions(results).items():
        arms = [_arm(own, outcomes, arm.name, manifest.baseline) for arm in manifest.arms]
        warnings += _warnings(name, own, arms)
        subtests.append(
            {
                "name": name,
                "regions": [_region(own, each, what_if, outcomes) for each in own.regions],
                "functions": [each.model_dump() for each in own.functions],
                "classes": {kind: each.model_dump() for kind, each in own.classes.items()},
                "arms": arms,
                "simulated_loss_pct": arms[-1]["simulated_loss_pct"],
                "what_if": [_what_if(own, outcomes, each) for each in what_if],
            }
        )
    is_unfinished = any(arm["simulated_ipc"] is None for each in subtests for arm in each["arms"])
    if simulator["program"] and is_unfinished:
        warnings.append(simulations.UNFINISHED())
    costs = [
        -math.log1p(-loss / 100)
        for each in subtests
        if (loss := each["simulated_loss_pct"]) is not None
    ]
    exported = [
        name
        for row in results.verified_rows
        for name in row.files
        if name.endswith("/commands.jsonl")
    ]
    return {
        "format": FORMAT,
        "out": ".",
        "baseline": manifest.baseline,
        "arm": manifest.arms[-1].name,
        "simulator": simulator,
        "subtests": subtests,
        "simulated_loss_pct": loss_pct(fmean(costs))
        if len(costs) == len(manifest.workload.subtests)
        else None,
        "standalone": [str(Path(name).parent) for name in exported],
        "notes": [str(each) for each in notes if not isinstance(each, Caution)],
        **listed(warnings),
    }
