"""Reads an arm's state from machine code: five probes are compiled, found and classified."""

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
#: For each class of sequence, the constant in the function that shows it.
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
    """Tells whether the optimised code of that sequence's probe has the sequence.

    Returns None if the optimiser did not compile the probe, which says nothing of the mitigation.
    """
    optimised = [blob for blob in blobs if tiers.tier_of(blob.name) in tiers.OPTIMISING]
    marker = _MARKERS[sequence]
    marked = [blob for blob in optimised if sites.holds_constant(blob, architecture, marker)]
    if not marked:
        return None
    return _blob_has_sequence(marked[-1], sequence, architecture)


def has_sequence_in_caches(blobs: Iterable[Blob], sequence: str, architecture: str) -> bool | None:
    """Judges a page without an optimiser, by Baseline's inline caches and their stubs.

    Returns None if there is no inline cache.
    """
    stubs = [blob for blob in blobs if tiers.tier_of(blob.name) in ("BaselineIC", "Trampoline")]
    if not any(tiers.tier_of(blob.name) == "BaselineIC" for blob in stubs):
        return None
    return any(_blob_has_sequence(blob, sequence, architecture) for blob in stubs)


def _blob_has_sequence(blob: Blob, sequence: str, architecture: str) -> bool:
    code = sites.decode(blob, architecture)
    if sequence == "lfence":
        return bool(code.barriers)
    return any(site.kind == sequence for site in sites.find_sites(blob, code))


def read(
    instance: Instance, page: Page, mitigations: Iterable[Mitigation], *, optimises: bool = True
) -> State:
    """Returns each mitigation's state in a page that has loaded CONTENT. Raises CaptureError."""
    sequences = {entry.observed: entry.sequence for entry in mitigations if entry.sequence}
    recorder = instance.recorder(page)
    architecture = machine_of(page.pid).architecture
    judge = has_sequence if optimises else has_sequence_in_caches
    state: State = {}
    for _ in range(_TRIES):
        page.call("canary", count=_CALLS)
        recorder.snapshot(time.monotonic_ns())
        blobs = recorder.collect()
        state = {key: judge(blobs, sequence, architecture) for key, sequence in sequences.items()}
        if None not in state.values():
            break
    return state


def fill_gaps(instance: Instance, page: Page) -> State:
    """Returns what the engine cannot report about that page, as a new page's code shows it."""
    reported = instance.observe(page)
    unknown = {key for key, value in reported.items() if value is None}
    gaps = [
        mitigation
        for mitigation in instance.catalogue.values()
        if mitigation.observed in unknown and mitigation.sequence
    ]
    if not gaps:
        return {}
    canary_page = instance.open(CONTENT)
    canary_page.load(CONTENT.scripts)
    return read(instance, canary_page, gaps, optimises=reported.get("tier:Ion") is not False)
