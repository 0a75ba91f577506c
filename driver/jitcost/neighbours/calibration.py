"""Finds out whether the gauge works on this machine, and what its free core reads."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from jitcost.core import interrupts
from jitcost.host import machine
from jitcost.host.cores import Cores
from jitcost.neighbours.gauge import Gauge, GaugeReading, NoGauge
from jitcost.neighbours.level import Level
from jitcost.setup import cache

#: These facts tell one kind of core from another. The cache may be shared between machines.
_KIND_OF_CORE = ("vendor", "cpu", "family", "model", "stepping", "l1d", "l2")
_FIRST_LOOK_SECONDS = 0.05
_MOST_FIRST_LOOKS = 20
_PAUSE_SECONDS = 0.0002
#: No x86-64 core is narrower or wider than this. An emulator skips the NOPs, or interprets them.
_LEAST_RATE = 1.0
_MOST_RATE = 16.0
_MOST_CPUS = 4


@dataclass(frozen=True)
class CalibratedGauge:
    """Tells a free core from a shared one, by the gauge and the level of a free core."""

    read_gauge: Callable[[], GaugeReading]
    level: Level

    def read(self) -> tuple[bool, float]:
        """Returns whether the calling thread has its core to itself, and the core's GHz."""
        reading = self.read_gauge()
        if not self.level.is_free(reading.rate):  # An interrupt spoils one reading, and seldom two.
            reading = max(reading, self.read_gauge())
        self.level.learn(reading.rate)
        return self.level.is_free(reading.rate), reading.ghz

    def look(self, cpus: Sequence[int], seconds: float) -> list[tuple[bool, float]]:
        """Reads each of those CPUs in turn, for `seconds` in total."""
        cpus = cpus[:_MOST_CPUS]

        def read_each() -> list[tuple[bool, float]]:
            readings = []
            for cpu in cpus:
                os.sched_setaffinity(0, [cpu])
                deadline = time.monotonic() + seconds / len(cpus)
                while time.monotonic() < deadline:
                    time.sleep(_PAUSE_SECONDS)
                    readings.append(self.read())
            return readings

        # What the caller starts inherits its affinity, so another thread is pinned.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(read_each).result()


def level_file() -> Path:
    facts = machine.describe()
    kind = cache.digest(*(str(facts.get(key)) for key in _KIND_OF_CORE))
    return cache.root() / "gauge" / f"{kind}.json"


def calibrated(cores: Cores) -> CalibratedGauge:
    """Returns the gauge with a level, which may still rise. Raises NoGauge."""
    gauge = CalibratedGauge(Gauge().read, Level(level_file(), interrupts.clock))
    for _ in range(_MOST_FIRST_LOOKS):
        if gauge.level.rate:
            break
        gauge.look(cores.choices, _FIRST_LOOK_SECONDS)
    if not gauge.level.rate:
        raise NoGauge(
            "The loop that detects a shared core (the gauge) runs at no steady speed, so jitcost "
            "cannot tell when the core is free."
        )
    if not _LEAST_RATE <= gauge.level.rate <= _MOST_RATE:
        raise NoGauge(
            f"The loop that detects a shared core (the gauge) runs at {gauge.level.rate:.1f} "
            "instructions per cycle, which no real core does. This may be an emulator."
        )
    return gauge
