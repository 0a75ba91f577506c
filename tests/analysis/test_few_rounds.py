"""Two rounds give an estimate, no interval, and no pass."""

import pytest

from helpers import synthetic
from helpers.reports import verdict_of
from jitstats.compare.pool import pooled
from jitstats.kinds.registry import report_of
from jitstats.render.numbers import WHY_NO_INTERVAL
from jitstats.store.format import Limits


def bounds_in(value):
    """Yields every bound of every interval in a document."""
    if isinstance(value, dict):
        yield from (value[end] for end in ("low", "high") if end in value)
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from bounds_in(item)


@pytest.mark.parametrize("schedule", ["rounds", "cells"])
def test_intervals_begin_with_the_third_round(tmp_path, schedule):
    two, three = (
        report_of(synthetic.study(tmp_path / str(rounds), rounds=rounds, schedule=schedule).results)
        for rounds in (2, 3)
    )
    assert set(bounds_in(two.summary)) == {None}
    assert None not in set(bounds_in(three.summary))
    assert WHY_NO_INTERVAL in two.terminal_sections()
    assert WHY_NO_INTERVAL not in three.terminal_sections()


def test_no_gate_passes_on_two_rounds_even_in_a_pool(tmp_path):
    runs = [
        synthetic.study(tmp_path / name, rounds=2, seed=seed, machine={"id": name}).results
        for seed, name in enumerate("abcdef")
    ]
    limits = Limits(cost={"index": 90})
    assert verdict_of(runs[0], limits)["outcome"] == "cannot tell"
    verdict = verdict_of(pooled(runs, tmp_path / "pool"), limits)
    assert (verdict["outcome"], verdict["cause"]) == ("cannot tell", "no interval")
