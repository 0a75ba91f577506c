"""Keeps a gate's limits and its verdict with a folder."""

from typing import cast

from jitstats.gate import Verdict
from jitstats.store.format import Facts, Limits
from jitstats.store.writing import Store


def added_up(stored: Limits, given: Limits) -> Limits:
    """Returns the stored limits, with those that are given on top. Waivers replace waivers."""
    return Limits(
        cost=stored.cost | given.cost,
        change=stored.change | given.change,
        allow_lost=list(dict.fromkeys([*stored.allow_lost, *given.allow_lost])),
        waivers=stored.waivers if given.waivers is None else given.waivers,
        decide=stored.decide or given.decide,
    )


def keep_verdict(store: Store, verdict: Verdict) -> None:
    """Stores the verdict in the folder's manifest."""
    store.update(verdict=cast(Facts, verdict))
