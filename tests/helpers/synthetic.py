"""Results folders whose true losses are known."""

import json
from pathlib import Path

import numpy as np

from jitstats.store import checksum
from jitstats.store.format import ArmInfo, Launch, Manifest, Sample, WorkloadInfo
from jitstats.store.results import Results
from jitstats.store.writing import Store

LOSSES = {"none": 0, "index": 4, "all-jit": 9, "ssbd": 24}


def manifest(names=tuple(LOSSES), subtests=("A", "B"), **fields):
    arms = [
        ArmInfo(
            name=name,
            control=name == "control",
            step_from=names[place - 1] if place else None,
            layer="os" if name == "ssbd" else "jit",
            mitigations=list(names[1 : place + 1]),
            engine={"title": "Engine", "version": "1"},
        )
        for place, name in enumerate(names)
    ]
    usual = {
        "protocol": "paired",
        "metric": "cpu_time",
        "stopped": "rounds",
        "machine": {"id": "a", "cpu": "CPU A"},
    }
    workload = WorkloadInfo(name="Work", subtests=list(subtests))
    return Manifest(arms=arms, workload=workload, **usual | fields)


def launch(arm, number, **fields):
    usual = {"id": f"{arm}/{number}", "round": number, "arm": arm, "outcome": "ok"}
    return Launch(**usual | fields)


def sample(arm, number, subtest, value, **fields):
    usual = {"launch": f"{arm}/{number}", "metric": "cpu_time", "unit": "ns", "better": "lower"}
    return Sample(round=number, arm=arm, subtest=subtest, value=value, **usual | fields)


def in_memory(manifest, launches, samples):
    """Returns results that no folder holds."""
    return Results(Path("no such folder"), manifest, launches, samples)


def study(
    folder, losses=LOSSES, rounds=12, subtests=("A", "B"), noise=0.01, level=1e6, seed=1, **fields
):
    """Writes a study on a machine whose speed drifts by about 5% from round to round."""
    chance = np.random.default_rng(seed)
    store = Store.create(folder, manifest(tuple(losses), subtests, **fields))
    launches = []
    samples = []
    for number in range(1, rounds + 1):
        speed = level * chance.lognormal(0, 0.05)
        for arm, loss in losses.items():
            launches.append(launch(arm, number))
            for size, subtest in enumerate(subtests, 1):
                value = speed * size / (1 - loss / 100) * chance.lognormal(0, noise)
                samples.append(sample(arm, number, subtest, value))
    store.add(launches, samples)
    return store


def rewrite_manifest(folder, **changes):
    file = folder / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def reseal(folder):
    """Makes a folder that a test has edited look as if its study had written it so."""
    edited = json.loads((folder / "manifest.json").read_text())
    rewrite_manifest(folder, checksum=checksum.of(folder, edited))


def as_if_killed(folder):
    rewrite_manifest(folder, stopped=None, samples=None, checksum=None, verdict=None)


def as_format_3(folder):
    """Marks a folder as of format 3, which has no checksum."""
    rewrite_manifest(folder, format=3, checksum=None)
