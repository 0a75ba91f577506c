"""Choosing regions, finding them again in another run, and comparing a trace with exact counts."""

import numpy as np
import pytest

from jitasm.decode.record_names import Function
from jitasm.execution import mix, regions
from jitasm.execution.stream import Block


def test_each_phase_gets_two_regions_or_more_with_its_weight_and_the_rates_agree():
    chance = np.random.default_rng(0)
    phases = np.repeat([0, 1, 2], [50, 800, 150])
    signatures = np.eye(3)[phases] + chance.normal(0, 0.01, (1000, 3))
    guards = np.zeros((1000, len(mix.KINDS)))
    guards[:, 0] = chance.uniform(0, 0.02, 1000) * phases
    tallies, candidates = np.hstack([guards, np.eye(3)[phases]]), np.arange(0, 1000, 10)
    chosen = regions.choose(signatures, candidates, tallies[candidates], tallies.mean(axis=0), 9, 0)
    picked = [candidates[region.candidate] for region in chosen]
    weights = [region.weight for region in chosen]
    assert np.bincount(phases[picked]).tolist() == [2, 5, 2]
    assert np.bincount(phases[picked], weights) == pytest.approx([0.05, 0.8, 0.15])
    assert weights @ guards[picked, 0] == pytest.approx(guards[:, 0].mean(), rel=0.02)


def test_more_regions_are_taken_where_so_few_are_unlike_the_work():
    # Four functions share the work equally, and no signature tells them apart.
    tallies = np.hstack([np.zeros((100, len(mix.KINDS))), np.eye(4)[np.arange(100) % 4]])
    chosen = regions.choose(np.ones((100, 3)), np.arange(100), tallies, tallies.mean(axis=0), 2, 0)
    assert sorted(region.candidate % 4 for region in chosen) == [0, 1, 2, 3]


def test_a_region_is_found_where_its_functions_are_and_in_a_loop_where_it_is_expected():
    within = np.random.default_rng(0).integers(5, size=2000)
    assert regions.align(within[700:900], within, 650, range(1800)) == (700, 1)
    assert regions.align(within[700:900], within[1000:], 0, range(800)).same < 0.5
    loop = np.tile([0, 1], 1000)
    assert regions.align(loop[:200], loop, 650, range(1800)) == (650, 1)


def test_a_trace_that_lacks_a_function_or_has_another_rate_is_named():
    big, small = Function("big", "a.js", 1), Function("small", "a.js", 2)
    exact = mix.Mix({big: 75, small: 9}, {"index": 60, "object": 0.5})
    assert exact.differences(mix.Mix({big: 71}, {"index": 58})) == []
    first, second = exact.differences(mix.Mix({small: 100}, {"index": 56}))
    assert (first, second[:15]) == ("big is 75% of the work and 0% of the trace", "index runs 60.0")


@pytest.mark.parametrize(
    ("code", "ticks"),
    [
        pytest.param("e900010000", 0, id="a jump to the next block of a function"),
        pytest.param("0f8500010000", 0, id="a branch forwards"),
        pytest.param("0f8500ffffff", 1, id="a branch backwards"),
        pytest.param("e900ffffff", 1, id="a jump backwards"),
        pytest.param("e900001000", 1, id="a far jump forwards"),
        pytest.param("488907", 1, id="a store"),
        pytest.param("48890424", 0, id="a spill"),
    ],
)
def test_the_clock_does_not_tick_at_what_guards_move(code, ticks):
    code = bytes.fromhex(code)
    assert regions._ticks(Block(1 << 32, bytes([len(code)]), code, True)) == ticks
