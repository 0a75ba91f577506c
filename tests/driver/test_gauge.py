"""The gauge, its level, and the real watch over real processes."""

import os
import platform
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from helpers import recorded_gauge
from helpers.cli import wait_for
from jitcost.core import interrupts
from jitcost.host.cores import Cores, Reservation
from jitcost.neighbours import calibration, core_now, level
from jitcost.neighbours.calibration import CalibratedGauge
from jitcost.neighbours.gauge import Gauge, GaugeReading, NoGauge
from jitcost.neighbours.level import SETTLING_SECONDS, Level
from jitcost.neighbours.policy import Neighbours, WrongState, first_record
from jitcost.neighbours.programs import ProgramWatch
from jitcost.neighbours.watch import OFTEN_SECONDS, PinnedWatch
from specctl import procs


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def learn(known, clock, rates):
    for rate in rates:
        clock.now += 0.0007
        known.learn(rate)


@pytest.fixture
def clock():
    return Clock()


@pytest.mark.parametrize("host", ["quiet", "busy"])
def test_the_level_is_the_sharp_peak_of_recorded_readings(tmp_path, clock, host):
    for rates in recorded_gauge.readings(host):
        known = Level(tmp_path / "none", clock)
        learn(known, clock, rates)
        assert known.rate == pytest.approx(6.2, abs=0.06)
        assert not any(known.is_free(rate) for rate in rates if rate < 5.2)
        assert all(known.is_free(rate) for rate in rates if rate > 5.9)


def test_stray_high_readings_do_not_raise_it(tmp_path, clock):
    known = Level(tmp_path / "none", clock)
    learn(known, clock, ([6.2] * 7 + [9.0]) * 800)
    assert known.rate == 6.2


def test_one_odd_batch_does_not_raise_it_and_a_gap_is_not_watching(tmp_path, clock):
    known = Level(tmp_path / "none", clock)
    learn(known, clock, [6.2] * 64 + [9.0] * 64)
    clock.now += 2 * SETTLING_SECONDS
    learn(known, clock, [6.2] * 64)
    assert (known.rate, known.is_settled) == (6.2, False)


def test_a_steady_neighbour_is_provisional_and_the_best_level_is_remembered(tmp_path, clock):
    known = Level(tmp_path / "level.json", clock)
    learn(known, clock, [4.0] * 20_000)
    assert (known.rate, known.is_settled) == (4.0, False)
    learn(known, clock, [6.2] * 192 + [4.0] * round(0.7 * SETTLING_SECONDS / 0.0007))
    assert known.rate == 6.2
    assert not known.is_settled, "the time beside the neighbour does not count"
    learn(known, clock, [4.0] * 20_000)
    known.remember()
    later = Level(tmp_path / "level.json", clock)
    learn(later, clock, [4.0] * 640)
    assert (later.rate, later.is_settled, later.is_free(4.0)) == (6.2, True, False)


def test_a_level_that_is_damaged_or_not_seen_for_a_month_is_forgotten(tmp_path, clock, monkeypatch):
    known = Level(tmp_path / "level.json", clock)
    known.raise_to(6.2)
    known.remember()
    month_later = time.time() + 31 * 24 * 3600
    monkeypatch.setattr(level.time, "time", lambda: month_later)
    assert Level(tmp_path / "level.json", clock).rate == 0
    (tmp_path / "level.json").write_text("{")
    assert Level(tmp_path / "level.json", clock).rate == 0


@pytest.mark.slow
def test_the_real_gauge_finds_a_level_that_a_core_can_have(tmp_path, monkeypatch):
    monkeypatch.setenv("JITCOST_CACHE", str(tmp_path))
    if platform.machine() != "x86_64":
        with pytest.raises(NoGauge, match="x86-64"):
            Gauge()
        return
    gauge = calibration.calibrated(Cores.choose())
    assert 1.5 < gauge.level.rate < 12
    assert 0.5 < max(gauge.read()[1] for _ in range(100)) < 7
    assert "calibrates the gauge" in core_now.look()["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "reason"),
    [(lambda: 31.0, "emulator"), (lambda: 1.1 ** (time.time_ns() % 97), "no steady")],
)
def test_readings_that_no_core_gives_make_the_state_unknown(tmp_path, monkeypatch, rate, reason):
    monkeypatch.setenv("JITCOST_CACHE", str(tmp_path))
    monkeypatch.setattr(Gauge, "__init__", lambda gauge: None)
    monkeypatch.setattr(Gauge, "read", lambda gauge: GaugeReading(rate(), 2))
    core = core_now.look()
    assert (core["state"], core["own_pct_of_all_time"]) == ("unknown", None)
    assert reason in core["reason"]


class Scripted:
    """Puts neighbours on the CPUs in `shared`."""

    def __init__(self, folder):
        self.shared = set()
        known = Level(folder / "none", time.monotonic)
        known.raise_to(6)
        self.neighbours = Neighbours(
            CalibratedGauge(self.read, known), first_record("wait", None), time.monotonic
        )

    def read(self):
        return GaugeReading(4 if os.sched_getaffinity(0) <= self.shared else 6, 3)


def is_stopped(pid):
    return procs._stat(pid)[0] == b"T"


@pytest.fixture
def loop():
    """Gives a launcher, and the busy loop that it has started."""
    command = ["sh", "-c", f"{sys.executable} -c 'while True: pass'; true"]
    with subprocess.Popen(command) as launcher:
        [pid] = wait_for(lambda: procs.offspring(launcher.pid))
        yield launcher.pid, pid
        os.kill(pid, 9)


def test_pinned_work_is_stopped_moved_and_let_go(tmp_path, loop, two_cpus):
    script = Scripted(tmp_path)
    cores = Cores.choose()
    _, pid = loop
    with Reservation(cores, [pid], [], short_turns=True) as reservation:
        watch = PinnedWatch(script.neighbours, reservation, OFTEN_SECONDS)
        with pytest.raises(KeyboardInterrupt), watch, watch.running([pid]):
            script.shared = set(cores.allowed)
            wait_for(lambda: is_stopped(pid))
            script.shared = set(cores.allowed) - {cores.choices[1]}
            wait_for(lambda: not is_stopped(pid))
            assert os.sched_getaffinity(pid) == {cores.choices[1]}
            script.shared = set(cores.allowed)
            wait_for(lambda: is_stopped(pid))
            raise KeyboardInterrupt
    assert not is_stopped(pid)
    assert os.sched_getaffinity(pid) == cores.allowed
    assert watch.waited_seconds() > 0


def test_a_program_is_never_stopped_and_its_sample_is_set_aside(tmp_path, loop):
    script = Scripted(tmp_path)
    cores = Cores.choose()
    launcher, pid = loop
    watch = ProgramWatch(script.neighbours, cores, (), launcher)
    with pytest.raises(WrongState), watch, watch.running():
        script.shared = set(cores.allowed)
        wait_for(lambda: watch.use().own_share is not None and watch.use().own_share < 0.5)
        assert not is_stopped(pid)


def test_work_on_a_core_of_another_kind_does_not_count(tmp_path, loop, two_cpus):
    cores = Cores.choose()
    launcher, pid = loop
    os.sched_setaffinity(pid, [cores.choices[1]])
    one_of_its_kind = replace(cores, alike=frozenset([cores.measuring]))
    watch = ProgramWatch(Scripted(tmp_path).neighbours, one_of_its_kind, (), launcher)
    with pytest.raises(WrongState), watch, watch.running():
        wait_for(lambda: not watch._stretch.is_pure)


def test_work_that_ran_on_through_ctrl_z_does_not_count(tmp_path, loop, monkeypatch):
    watch = ProgramWatch(Scripted(tmp_path).neighbours, Cores.choose(), (), loop[0])
    with pytest.raises(WrongState), watch, watch.running():
        monkeypatch.setattr(interrupts, "_suspended_seconds", interrupts.suspended_seconds() + 2)


def test_cancelling_ends_a_wait(tmp_path, loop):
    script = Scripted(tmp_path)
    cores = Cores.choose()
    script.shared = set(cores.allowed)
    threading.Timer(0.05, script.neighbours.cancel).start()
    watch = ProgramWatch(script.neighbours, cores, (), loop[0])
    with pytest.raises(WrongState), watch, watch.running():
        pytest.fail("the work began on a shared core")
    assert not script.neighbours.is_hopeless()


def test_a_watch_that_fails_leaves_nothing_waiting(tmp_path, loop):
    script = Scripted(tmp_path)
    script.neighbours.gauge = CalibratedGauge(lambda: 1 / 0, script.neighbours.gauge.level)
    watch = ProgramWatch(script.neighbours, Cores.choose(), (), loop[0])
    with pytest.raises(ZeroDivisionError), watch, watch.running():
        pass
