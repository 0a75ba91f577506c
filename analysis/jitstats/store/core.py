"""The state of the core in a study: its own, shared with another hyperthread, or unknown."""

from collections.abc import Sequence
from statistics import fmean, median
from typing import TypedDict

from jitstats.store.format import CoreRecord, CoreState, Manifest, Sample

#: The core is free while the gauge reads at least this share of its level. Free cores have read
#: down to 0.93 of it, and shared ones up to 0.81.
FREE_SHARE_OF_LEVEL = 0.88

_UNSETTLED = "The study ended before it could tell a free core from a shared one here."
_IN_WORDS: dict[CoreState, str] = {
    "own": "a core of its own",
    "shared": "a core shared with another hyperthread",
    "unknown": "a core that may have been shared",
}


class Core(TypedDict):
    """The JSON key `core`."""

    state: CoreState
    #: The share of a free core in the measured work, and in that work with all waiting.
    own_pct_while_measuring: float | None
    own_pct_of_all_time: float | None
    ghz: float | None
    #: The time that went to waiting for the state, and to work that did not count.
    waited_seconds: float | None
    #: Why the state is unknown.
    reason: str | None


def counts(sample: Sample, record: CoreRecord) -> bool:
    """Tells whether a sample is of the study's state. Another state is never mixed in.

    What was taken for a free core, under a level that proved to be a neighbour's, does not count.
    """
    if sample.core is None:
        return True
    if sample.core != record.state:
        return False
    if sample.core != "own":
        return True
    return (sample.core_level or 0) >= FREE_SHARE_OF_LEVEL * (record.level or 0)


def state_of(manifest: Manifest) -> CoreState:
    """Returns the state that the study may claim."""
    if manifest.core.state == "own" and not manifest.core.is_settled:
        return "unknown"
    return manifest.core.state


def describe(manifest: Manifest, samples: Sequence[Sample]) -> Core:
    """Returns the JSON key `core`, from the samples that count."""
    record = manifest.core
    state = state_of(manifest)
    shares = [sample.own_share for sample in samples if sample.own_share is not None]
    rates = [sample.ghz for sample in samples if sample.ghz is not None]
    described: Core = {
        "state": state,
        "own_pct_while_measuring": None,
        "own_pct_of_all_time": None,
        "ghz": round(median(rates), 2) if rates else None,
        "waited_seconds": round(record.lost_seconds, 1) if record.watched_seconds else None,
        "reason": record.reason if state == record.state else _UNSETTLED,
    }
    if record.is_settled and shares and record.watched_seconds:
        described["own_pct_while_measuring"] = round(100 * fmean(shares), 1)
        own_pct = 100 * record.own_seconds / record.watched_seconds
        described["own_pct_of_all_time"] = round(own_pct, 1)
    return described


def in_a_title(core: Core) -> str:
    """Returns what a headline has to add, since a shared core is not what its reader expects."""
    return ", on a SHARED core" if core["state"] == "shared" else ""


def sentence(core: Core) -> str:
    """Says what the figures were measured on."""
    words = f"Measured on {_IN_WORDS[core['state']]}."
    if core["reason"]:
        words += f" {core['reason']}"
    if core["state"] == "shared":
        words += " Costs can differ on a core of its own, where SSBD in particular costs more."
    if core["own_pct_while_measuring"] is not None:
        words += (
            f" The other hyperthread was idle for {core['own_pct_while_measuring']:.0f}% of the"
            f" timed work, and for {core['own_pct_of_all_time']:.0f}% of the elapsed time."
        )
    return words
