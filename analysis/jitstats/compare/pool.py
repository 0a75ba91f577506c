"""Joins runs of one study on like machines into one study, which is reported like any other.

The rounds of the runs are numbered in one row, and the manifest says which machine ran each.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from jitstats.compare import likeness
from jitstats.store import core
from jitstats.store.format import CoreRecord, Facts, Launch, Limits, Manifest, PooledRun, Sample
from jitstats.store.results import Results
from jitstats.warnings import Notice, comparisons

_KERNEL_STEPS = {"the kernel's steps": "They are not pooled. See each run's own report."}


def _machine_numbers(runs: Sequence[Results]) -> list[int]:
    """Numbers the machine of each run. Where one machine ran them all, each run stands for one."""
    names = [run.manifest.machine.get("id") or str(run.folder) for run in runs]
    distinct = list(dict.fromkeys(names))
    if len(distinct) == 1:
        return list(range(1, len(runs) + 1))
    return [distinct.index(name) + 1 for name in names]


def _places(runs: Sequence[Results]) -> list[PooledRun]:
    """Gives each run its machine, and its place among the pool's rounds."""
    places = []
    rounds_before = 0
    for run, machine in zip(runs, _machine_numbers(runs), strict=True):
        manifest = run.manifest
        place = PooledRun(
            folder=str(run.folder),
            machine=machine,
            machine_id=manifest.machine.get("id"),
            rounds_before=rounds_before,
            rounds=run.last_round,
            command=manifest.command,
            home=manifest.home,
        )
        places.append(place)
        rounds_before += run.last_round
    return places


def _renumbered(run: Results, place: PooledRun) -> tuple[list[Launch], list[Sample]]:
    """Returns a run's rows with the pool's numbers of rounds, and ids that no other run has."""
    offset = place.rounds_before
    launches = [
        row.model_copy(update={"id": f"{offset}/{row.id}", "round": offset + row.round})
        for row in run.launch_rows
        if row.round <= place.rounds  # A later round has no samples, and its number is taken.
    ]
    samples = [
        row.model_copy(update={"launch": f"{offset}/{row.launch}", "round": offset + row.round})
        for row in run.sample_rows
        if core.counts(row, run.manifest.core)
    ]
    return launches, samples


def _core(records: Sequence[CoreRecord]) -> CoreRecord:
    """Adds up what the gauges saw. Each run's samples were already held to its own level."""
    totals = {
        "level": None,
        "watched_seconds": sum(record.watched_seconds for record in records),
        "own_seconds": sum(record.own_seconds for record in records),
        "lost_seconds": sum(record.lost_seconds for record in records),
    }
    return records[0].model_copy(update=totals)


def _warnings(runs: Sequence[Results]) -> list[Notice]:
    """Returns the warnings that the pool's rows do not give again."""
    notices = []
    for run in runs:
        stored = [*run.manifest.warnings, *run.warnings]
        notices += [notice.of(str(run.folder)) for notice in stored]
    kernels = dict.fromkeys(str(run.manifest.machine.get("kernel")) for run in runs)
    if len(kernels) > 1:
        notices.append(comparisons.MIXED_KERNELS(kernels=", ".join(kernels)))
    return notices


def _why_stopped(manifests: Sequence[Manifest]) -> str:
    for manifest in manifests:
        if not manifest.ran_to_its_end:
            return manifest.stopped or "interrupt"
    return "pooled"


def _lost(guards: Facts) -> int:
    lost = guards.get("lost")
    return len(lost) if isinstance(lost, list) else 0


def _manifest(runs: Sequence[Results], places: list[PooledRun]) -> Manifest:
    manifests = [run.manifest for run in runs]
    first = manifests[0]
    have_same_limits = all(manifest.limits == first.limits for manifest in manifests)
    seconds = [manifest.seconds for manifest in manifests if manifest.seconds is not None]
    probed = [manifest.guards for manifest in manifests if manifest.guards]
    unavailable = dict(_KERNEL_STEPS) if first.kernel else {}
    for manifest in manifests:
        unavailable |= manifest.unavailable
    joined = {
        "pool": places,
        "command": ["report", "--pool", *(place.folder for place in places)],
        "core": _core([manifest.core for manifest in manifests]),
        "precision_pct": fmean(each.precision_pct for each in manifests) / math.sqrt(len(runs)),
        "stopped": _why_stopped(manifests),
        "seconds": sum(seconds) if len(seconds) == len(runs) else None,
        "limits": first.limits if have_same_limits else Limits(),
        "verdict": None,
        # A guard that any machine saw lost is lost.
        "guards": max(probed, key=_lost, default=None),
        "files": {},
        "kernel": {},
        "unavailable": unavailable,
        "notes": list(dict.fromkeys(note for manifest in manifests for note in manifest.notes)),
        "warnings": _warnings(runs),
    }
    return first.model_copy(update=joined)


def pooled(runs: Sequence[Results], folder: Path) -> Results:
    """Returns the runs as one study, whose report goes into `folder`.

    It raises ResultsError unless they are runs of one study on like machines.
    """
    likeness.require_alike(runs)
    places = _places(runs)
    launches: list[Launch] = []
    samples: list[Sample] = []
    for run, place in zip(runs, places, strict=True):
        its_launches, its_samples = _renumbered(run, place)
        launches += its_launches
        samples += its_samples
    return Results(folder, _manifest(runs, places), launches, samples)
