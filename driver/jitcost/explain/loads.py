"""For an arm with SSBD: the samples that each load causes, and what a trace says of the stores before it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cache

from jitasm.execution import Load, StoreModel, loads_in, mark
from jitasm.jitdump import Blob
from jitasm.naming import Layout, function_of
from jitasm.sampling import CodeMap, Sample
from jitasm.tiers import tier_of
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.capture import instrumented
from jitcost.capture.valgrind import Valgrind
from jitcost.core.paths import HARNESS
from jitcost.explain.places import key_of
from jitcost.harness.page import Content
from jitstats.explanation import record

#: The trace of a subtest is this many bursts of so many instructions, spread evenly over whole iterations.
_BURSTS, _BURST = 100, 5000


def wanted(baseline: Arm, arm: Arm) -> bool:
    return bool(arm.wanted.get("ssbd")) and not baseline.wanted.get("ssbd")


def _owner(blob: Blob) -> str | None:
    """The key of the workload's function whose own code it is. Inline caches differ too much between processes."""
    function = function_of(blob.name)
    if not function or function.file.startswith(HARNESS) or tier_of(blob.name).endswith("IC"):
        return None
    return key_of(function)


def _keyed(blob: Blob) -> dict[str, Load]:
    return {f"{tier_of(blob.name)} {_owner(blob)} {load.key}": load for load in loads_in(blob)}


def sampled(
    processes: Sequence[tuple[CodeMap, Iterable[Sample]]], stored: dict[str, record.Load]
) -> dict[str, tuple[int, int]]:
    """For each load that every process has, its samples in the first process and in the others. Adds to `stored`."""
    keyed = cache(_keyed)
    hits = [Counter(sample.address for sample in samples) for _, samples in processes]
    met = {
        place.blob.name
        for (code, _), own in zip(processes, hits, strict=True)
        for address in own
        if (place := code.at(address)) and _owner(place.blob)
    }
    counts: list[Counter[str]] = []
    described = {}
    for (code, _), own in zip(processes, hits, strict=True):
        counts.append(Counter())
        for blob in (blob for blob in code.blobs() if blob.name in met):
            for key, load in keyed(blob).items():
                counts[-1][key] += sum(own[blob.address + offset] for offset in load.sampled_at)
                described[key] = blob, load
    found = {}
    for key, (blob, load) in described.items():
        if all(key in each for each in counts) and any(each[key] for each in counts):
            found[key] = counts[0][key], sum(each[key] for each in counts[1:])
            stored.setdefault(key, record.Load(function=str(_owner(blob)), offset=load.offset, text=load.text))
    return found


def trace(
    session: Session, valgrind: Valgrind, layout: Layout | None, content: Content, subtest: record.Subtest
) -> None:
    """Fills in what the subtest and its loads say of stores."""
    with instrumented.opened(valgrind, {session: layout}, content, subtest.name, horizon=0) as (page,):
        model = StoreModel(page.blocks)
        parts = len(session.page.call("parts", subtest=subtest.name))
        for part in range(parts):
            session.page.call("setup", part=part)
            warm = instrumented.warm_up([page], part, 1 / parts)
            bursts = max(_BURSTS // parts, 1)
            recording = mark(bursts * _BURST, _BURST, max(warm.instructions // bursts - _BURST, 0))
            page.run(part, warm.iterations, recording, model.add)
            session.page.call("teardown", part=part)
    owners = page.owners(content.scripts)
    by_place = model.by_place(owners)
    for number in {number for number, _ in by_place if _owner(owners.blobs[number])}:
        for key, load in _keyed(owners.blobs[number]).items():
            if key in subtest.loads and (figures := by_place.get((number, load.offset))):
                subtest.loads[key].stores = record.Stores(**asdict(figures))
    subtest.traced = record.Traced(
        instructions=model.instructions,
        cycles=model.cycles,
        cycles_with_ssbd=model.cycles_with_ssbd,
        stores=record.Stores(**asdict(model.total())),
    )
