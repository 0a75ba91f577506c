"""Makes the document of a simulation from its stored regions and their outcomes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jitstats.kinds.simulation import estimates
from jitstats.kinds.simulation.document import (
    SimulatedRegion,
    SimulatedSubtest,
    Simulation,
    SimulatorInfo,
    SweepPoint,
    TracedClass,
    TracedFunction,
    WhatIfRun,
)
from jitstats.kinds.simulation.record import (
    ClassRate,
    FunctionShare,
    Outcomes,
    Region,
    Regions,
    SweptCore,
)
from jitstats.kinds.simulation.stored import stored_regions
from jitstats.render.sections import Caution
from jitstats.store.format import FORMAT, Manifest
from jitstats.store.results import Results
from jitstats.warnings import listed, simulations


class Simulated(NamedTuple):
    """What was simulated in a folder."""

    simulator: SimulatorInfo
    what_if: Sequence[str]
    #: The outcomes on the core that the simulator was built with.
    outcomes: Outcomes
    sweep: Sequence[SweptCore]
    #: Whether every simulation that was asked for has ended.
    is_finished: bool


def _region(
    region: Region, lead: str, what_if: Sequence[str], outcomes: Outcomes
) -> SimulatedRegion:
    cycles = {}
    for arm, trace in region.traces.items():
        outcome = outcomes.get((trace.file, None))
        cycles[arm] = outcome.cycles if outcome else None
    runs: dict[str, WhatIfRun] = {}
    for name in what_if:
        if outcome := outcomes.get((region.traces[lead].file, name)):
            runs[name] = {
                "trace": outcome.file,
                "warm_up": outcome.warm_up,
                "instructions": outcome.instructions,
                "simulated_cycles": outcome.cycles,
            }
    return {
        "benchmark": region.benchmark,
        "weight": region.weight,
        "stratum": region.stratum,
        "left_out": estimates.is_lost(region),
        "traces": {arm: trace.file for arm, trace in region.traces.items()},
        "warm_up": {arm: trace.warm_up for arm, trace in region.traces.items()},
        "instructions": {arm: trace.instructions for arm, trace in region.traces.items()},
        "simulated_cycles": cycles,
        "what_if": runs,
    }


def _function(share: FunctionShare) -> TracedFunction:
    return {
        "name": share.name,
        "file": share.file,
        "line": share.line,
        "exact_pct": share.exact_pct,
        "traced_pct": share.traced_pct,
    }


def _class(rate: ClassRate) -> TracedClass:
    return {"exact_per_1000": rate.exact_per_1000, "traced_per_1000": rate.traced_per_1000}


def _point(
    subtests: Sequence[Regions], manifest: Manifest, what_if: Sequence[str], core: SweptCore
) -> SweepPoint:
    """Returns the figures of one subtest, or of the geometric mean of several, on one core."""
    arm = manifest.arms[-1].name
    return {
        "core": core.settings,
        "simulated_loss": estimates.loss(subtests, core.outcomes, arm, manifest.baseline),
        "what_if": [estimates.of_what_if(subtests, core.outcomes, name) for name in what_if],
    }


def _subtest(
    name: str, traced: Regions, manifest: Manifest, simulated: Simulated
) -> SimulatedSubtest:
    what_if = simulated.what_if
    outcomes = simulated.outcomes
    baseline = manifest.baseline
    arms = [estimates.of_arm(traced, outcomes, arm.name, baseline) for arm in manifest.arms]
    return {
        "name": name,
        "regions": [_region(region, traced.lead, what_if, outcomes) for region in traced.regions],
        "functions": [_function(share) for share in traced.functions],
        "classes": {guard_class: _class(rate) for guard_class, rate in traced.classes.items()},
        "arms": arms,
        "simulated_loss_pct": arms[-1]["simulated_loss_pct"],
        "simulated_loss": arms[-1]["simulated_loss"],
        "what_if": [estimates.of_what_if([traced], outcomes, selection) for selection in what_if],
        "sweep": [_point([traced], manifest, what_if, core) for core in simulated.sweep],
    }


def _standalone_folders(results: Results) -> list[str]:
    folders = []
    for row in results.verified_rows:
        for name in row.files:
            if name.endswith("/commands.jsonl"):
                folders.append(str(Path(name).parent))
    return folders


def describe(results: Results, simulated: Simulated, notes: Sequence[str]) -> Simulation:
    """Returns the document to store, with paths that are relative to the folder.

    `notes` are those of the capture, with its warnings among them.
    """
    manifest = results.manifest
    warnings = []
    plain_notes = []
    for note in notes:
        if isinstance(note, Caution):
            text = note.removeprefix("Warning: ").removesuffix(".")
            warnings.append(simulations.OF_THE_CAPTURE(text=text))
        else:
            plain_notes.append(str(note))

    subtests = []
    regions = stored_regions(results)
    for name, traced in regions.items():
        subtest = _subtest(name, traced, manifest, simulated)
        subtests.append(subtest)
        warnings += estimates.warnings(name, traced, subtest["arms"])
    if simulated.simulator["program"] and not simulated.is_finished:
        warnings.append(simulations.UNFINISHED())

    is_all_traced = len(regions) == len(manifest.workload.subtests)
    whole = list(regions.values()) if is_all_traced else []
    total = _point(whole, manifest, simulated.what_if, SweptCore({}, simulated.outcomes))
    loss = total["simulated_loss"]
    warned = listed(warnings)
    return {
        "format": FORMAT,
        "out": ".",
        "baseline": manifest.baseline,
        "arm": manifest.arms[-1].name,
        "simulator": simulated.simulator,
        "subtests": subtests,
        "simulated_loss_pct": loss["estimate"] if loss else None,
        "simulated_loss": loss,
        "what_if": total["what_if"],
        "sweep": [_point(whole, manifest, simulated.what_if, core) for core in simulated.sweep],
        "standalone": _standalone_folders(results),
        "notes": plain_notes,
        "warnings": warned["warnings"],
        "warning_details": warned["warning_details"],
    }
