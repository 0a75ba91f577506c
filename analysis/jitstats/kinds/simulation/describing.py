"""Makes the document of a simulation from its stored regions and their outcomes."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from jitstats.kinds.simulation import estimates
from jitstats.kinds.simulation.document import (
    SimulatedRegion,
    SimulatedSubtest,
    Simulation,
    SimulatorInfo,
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
)
from jitstats.kinds.simulation.stored import stored_regions
from jitstats.render.sections import Caution
from jitstats.stats.estimator import loss_pct
from jitstats.store.format import FORMAT, Manifest
from jitstats.store.results import Results
from jitstats.warnings import listed, simulations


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


def _subtest(
    name: str, traced: Regions, manifest: Manifest, what_if: Sequence[str], outcomes: Outcomes
) -> SimulatedSubtest:
    baseline = manifest.baseline
    arms = [estimates.of_arm(traced, outcomes, arm.name, baseline) for arm in manifest.arms]
    return {
        "name": name,
        "regions": [_region(region, traced.lead, what_if, outcomes) for region in traced.regions],
        "functions": [_function(share) for share in traced.functions],
        "classes": {guard_class: _class(rate) for guard_class, rate in traced.classes.items()},
        "arms": arms,
        "simulated_loss_pct": arms[-1]["simulated_loss_pct"],
        "what_if": [estimates.of_what_if(traced, outcomes, selection) for selection in what_if],
    }


def _total_loss(subtests: Sequence[SimulatedSubtest], manifest: Manifest) -> float | None:
    """Returns the loss of the geometric mean, if every subtest of the workload has a loss."""
    losses = [subtest["simulated_loss_pct"] for subtest in subtests]
    log_ratios = [-math.log1p(-loss / 100) for loss in losses if loss is not None]
    if len(log_ratios) != len(manifest.workload.subtests):
        return None
    return loss_pct(fmean(log_ratios))


def _is_finished(subtest: SimulatedSubtest) -> bool:
    return all(arm["simulated_ipc"] is not None for arm in subtest["arms"])


def _standalone_folders(results: Results) -> list[str]:
    folders = []
    for row in results.verified_rows:
        for name in row.files:
            if name.endswith("/commands.jsonl"):
                folders.append(str(Path(name).parent))
    return folders


def describe(
    results: Results,
    what_if: Sequence[str],
    outcomes: Outcomes,
    simulator: SimulatorInfo,
    notes: Sequence[str],
) -> Simulation:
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
    for name, traced in stored_regions(results).items():
        subtest = _subtest(name, traced, manifest, what_if, outcomes)
        subtests.append(subtest)
        warnings += estimates.warnings(name, traced, subtest["arms"])
    if simulator["program"] and not all(_is_finished(subtest) for subtest in subtests):
        warnings.append(simulations.UNFINISHED())

    warned = listed(warnings)
    return {
        "format": FORMAT,
        "out": ".",
        "baseline": manifest.baseline,
        "arm": manifest.arms[-1].name,
        "simulator": simulator,
        "subtests": subtests,
        "simulated_loss_pct": _total_loss(subtests, manifest),
        "standalone": _standalone_folders(results),
        "notes": plain_notes,
        "warnings": warned["warnings"],
        "warning_details": warned["warning_details"],
    }
