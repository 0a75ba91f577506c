"""The core in prefs/champsim.toml, as ChampSim is given it.

A test cannot fetch ChampSim. Its parser keeps a stated clock rate and derives a missing one from
the caches above, so these tests require every rate to be stated. tests/built_champsim.py
checks the real build.
"""

import pytest

from jitcost.study.mitigations import data


def clock_ratio(cache):
    core = data("champsim")["core"]
    [cpu] = core["ooo_cpu"]
    return core[cache]["frequency"] / cpu["frequency"]


@pytest.mark.parametrize("cache", ["L1I", "ITLB", "L2C", "LLC", "STLB"])
def test_a_cache_runs_at_the_clock_rate_of_the_core(cache):
    assert clock_ratio(cache) == 1


@pytest.mark.parametrize("cache", ["L1D", "DTLB"])
def test_only_the_first_level_for_data_runs_twice_as_fast(cache):
    assert clock_ratio(cache) == 2
