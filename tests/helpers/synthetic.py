"""Results folders whose true losses are known."""

import json

import numpy as np

from jitstats.store import checksum
from jitstats.store.format import ArmInfo, Launch, Manifest, Sample, WorkloadInfo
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
    return Manifest(
        arms=arms, workload=WorkloadInfo(name="Work", subtests=list(subtests)), **usual | fields
    )


def launch(arm, number, **fields):
    return Launch(
        **{"id": f"{arm}/{number}", "round": number, "arm": arm, "outcome": "ok"} | fields
    )


def sample(arm, number, subtest, value, **fields):
    usual = {"launch": f"{arm}/{number}", "metric": "cpu_time", "unit": "ns", "better": "lower"}
    return Sample(round=number, arm=arm, subtest=subtest, value=value, **usual | fields)


def study(
    folder, losses=LOSSES, rounds=12, subtests=("A", "B"), noise=0.01, level=1e6, seed=1, **fields
):
    """The machine's speed drifts by about 5% from round to round."""
    chance = np.random.default_rng(seed)
    store = Store.create(folder, manifest(tuple(losses), subtests, **fields))
    for number in range(1, rounds + 1):
        speed = level * chance.lognormal(0, 0.05)
        samples = [
            sample(
                arm, number, subtest, speed * size / (1 - loss / 100) * chance.lognormal(0, noise)
            )
            for arm, loss in losses.items()
            for size, subtest in enumerate(subtests, 1)
        ]
        store.add([launch(arm, number) for arm in losses], samples)
    return store


def rewrite_manifest(folder, **changes):
    file = folder / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def reseal(folder):
    """Makes a folder that a test has edited look as if its study had written it so."""
    rewrite_manifest(
        folder, checksum=checksum.of(folder, json.loads((folder / "manifest.json").read_text()))
    )


def as_if_killed(folder):
    rewrite_manifest(folder, stopped=None, samples=None, checksum=None, verdict=None)


def as_format_3(folder):
    """That format has no checksum."""
    rewrite_manifest(folder, format=3, checksum=None)
