"""Reads an arm's state from machine code: five probe functions are compiled, found and classified."""

import time
from collections.abc import Iterable

from jitasm.classify import sites
from jitasm.decode import tiers
from jitasm.decode.jitdump import X86_64, Blob
from jitasm.live.machine import machine_of
from jitcost.core.paths import PAGE
from jitcost.engines.base import Instance
from jitcost.harness.page import Content, Page
from jitcost.study.mitigations import Mitigation
from jitstats.store.format import State

CONTENT = Content([PAGE / "canary.js"])
#: For each kind of sequence, the constant in the function that shows it.
_MARKERS = {
    "index": 0x1C057101,
    "poison": 0x1C057101,
    "object": 0x1C057202,
    "string": 0x1C057303,
    "value": 0x1C057404,
    "lfence": 0x1C057505,
}
_CALLS = 30_000
#: The optimiser works on another thread, so its code may take a few tries to arrive.
_TRIES = 8


def has_sequence(blobs: Iterable[Blob], sequence: str, architecture: str = X86_64) -> bool | None:
    """None if the optimiser did not compile the function, which says nothing about the mitigation."""
    optimised = (blob for blob in blobs if tiers.tier_of(blob.name) in tiers.OPTIMISING)
    if not (
        own := [
            blob
            for blob in optimised
            if sites.holds_constant(blob, architecture, _MARKERS[sequence])
        ]
    ):
        return None
    code = sites.decode(own[-1], architecture)
    if sequence == "lfence":
        return bool(code.barriers)
    return any(site.kind == sequence for site in sites.find_sites(own[-1], code))


def has_sequence_in_caches(blobs: Iterable[Blob], sequence: str, architecture: str) -> bool | None:
    """Judges a page without an optimiser, by Baseline's caches and their stubs. Without a cache it returns None."""
    chosen = [blob for blob in blobs if tiers.tier_of(blob.name) in ("BaselineIC", "Trampoline")]
    if not any(tiers.tier_of(blob.name) == "BaselineIC" for blob in chosen):
        return None
    if sequence == "lfence":
        return any(sites.decode(blob, architecture).barriers for blob in chosen)
    found = (
        site for blob in chosen for site in sites.find_sites(blob, sites.decode(blob, architecture))
    )
    return any(site.kind == sequence for site in found)


def read(
    instance: Instance, page: Page, mitigations: Iterable[Mitigation], *, optimises: bool = True
) -> State:
    """The state of each mitigation, in a page that has loaded CONTENT. Raises CaptureError."""
    sequences = {entry.observed: entry.sequence for entry in mitigations if entry.sequence}
    recorder, architecture = instance.recorder(page), machine_of(page.pid).architecture
    has = has_sequence if optimises else has_sequence_in_caches
    for _ in range(_TRIES):
        page.call("canary", count=_CALLS)
        recorder.snapshot(time.monotonic_ns())
        blobs = recorder.collect()
        state: State = {
            key: has(blobs, sequence, architecture) for key, sequence in sequences.items()
        }
        if None not in state.values():
            break
    return state


def fill_gaps(instance: Instance, page: Page) -> State:
    """What the engine cannot report about that page, as a new page's machine code shows it."""
    reported = instance.observe(page)
    gaps = [
        entry
        for entry in instance.catalogue.values()
        if reported.get(entry.observed, False) is None
    ]
    if not (gaps := [entry for entry in gaps if entry.sequence]):
        return {}
    probe = instance.open(CONTENT)
    probe.load(CONTENT.scripts)
    return read(instance, probe, gaps, optimises=reported.get("tier:Ion") is not False)
