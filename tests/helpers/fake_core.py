"""A core with scripted neighbours, for the fake machine.

The level, the decisions and the watch are the real ones. The watch's thread is replaced by steps
that the fake clock drives.
"""

import math
from pathlib import Path
from types import SimpleNamespace

from jitcost.neighbours import calibration
from jitcost.neighbours.gauge import GaugeReading, NoGauge
from jitcost.neighbours.level import SETTLING_SECONDS, Level
from jitcost.neighbours.watch import Watch

#: What the gauge reads in each state of the core.
FREE = 6.0
SHARED = 4.0
TICK_SECONDS = 0.005
#: On a shared core the baseline takes this much longer in log time.
SLOWED = 0.4
#: An arm with SSBD is slowed by this much less.
SSBD_HIDDEN = 0.09


class Undisturbed:
    def __init__(self, *_):
        pass

    def flags(self, **_):
        return []


class FakeCore:
    """Scripts the core. Tests replace `rate`, the gauge's reading at a time and on a CPU."""

    def __init__(self, world, monkeypatch):
        self.world = world
        self.rate = None
        self.has_gauge = True
        self.watch = None
        self.cpu = 1
        #: For each step in which work ran or waited, this says whether the watched CPU was free.
        self.was_free = []
        self.forget()
        self.level.raise_to(FREE)
        self.level._known.watched_seconds = SETTLING_SECONDS
        monkeypatch.setattr(calibration, "calibrated", self._calibrated)
        monkeypatch.setattr(
            calibration.CalibratedGauge,
            "look",
            lambda gauge, *arguments: self._look(gauge, *arguments),
        )
        monkeypatch.setattr(Level, "remember", lambda level: None)
        monkeypatch.setattr(Watch, "__enter__", lambda watch: self._enter(watch))
        monkeypatch.setattr(Watch, "_sit_on", lambda watch, cpu: self._sit_on(watch, cpu))

    def forget(self):
        """Makes it a machine on which no study has run."""
        self.level = Level(Path("/nonexistent"), lambda: self.world.now)

    def _read(self):
        return GaugeReading(self.rate(self.world.now, self.cpu) if self.rate else FREE, 3.0)

    def _calibrated(self, cores):
        if not self.has_gauge:
            raise NoGauge("The script has no gauge.")
        gauge = calibration.CalibratedGauge(self._read, self.level)
        if not self.level.rate:
            self._look(gauge, cores.choices, 0.5)
        return gauge

    def _look(self, gauge, cpus, seconds):
        readings = []
        for tick in range(math.ceil(seconds / TICK_SECONDS)):
            self.cpu = cpus[tick % len(cpus)]
            self.world.now += TICK_SECONDS
            readings.append(gauge.read())
        return readings

    def _sit_on(self, watch, cpu):
        self.cpu = watch.cpu = cpu

    def _tick(self):
        self.world.now += TICK_SECONDS
        self.watch._step()
        self.was_free.append(self._read().rate == FREE)

    def _wait(self):
        while self.watch._is_waiting:
            self._tick()

    def _enter(self, watch):
        self.watch = watch
        self.cpu = watch.cpu
        watch._may_run = SimpleNamespace(wait=self._wait, set=lambda: None, clear=lambda: None)
        if watch._neighbours.gauge:
            watch._step()
        return watch

    def work(self, seconds, has_ssbd):
        """Does work that takes so long on a free core, and returns its CPU time."""
        if not (self.rate and self.watch and self.watch._has_work):
            self.world.now += seconds
            return seconds
        used = 0
        while seconds > 0:
            self._wait()
            is_free = self.rate(self.world.now, self.watch._place_of_work()) == FREE
            log_slowdown = SLOWED - SSBD_HIDDEN if has_ssbd else SLOWED
            slowdown = 1 if is_free else math.exp(log_slowdown)
            used += min(TICK_SECONDS, seconds * slowdown)
            seconds -= TICK_SECONDS / slowdown
            self._tick()
        return used
