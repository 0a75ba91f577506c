import itertools
import subprocess
from types import SimpleNamespace

import pytest

from jitcost.study.model import CommandSpec
from jitcost.workloads import trial
from jitcost.workloads.command import Command
from jitcost.workloads.trial import Batch


def batches(thread=lambda n: 1e-3, others=0, waiting=0, resident=lambda n: 0):
    return [Batch(thread(n), thread(n) + others, thread(n) + waiting, resident(n)) for n in range(1, 17)]


@pytest.mark.parametrize(
    ("found", "warning"),
    [
        (batches(), ""),
        (batches(lambda n: 1e-3 * (1.7 if n > 6 else 1)), ""),
        (batches(lambda n: 1e-3 * n**0.5), "4 times as long"),
        (batches(resident=lambda n: n * (30 << 20)), "leaks"),
        (batches(waiting=0.04), "mostly waits"),
    ],
)
def test_what_a_trial_warns_of(found, warning):
    assert [warning in each for each in trial.warnings(found)] == [True] * bool(warning)


@pytest.mark.parametrize("change_at", [10, 24, 28, 32, 42, 45])
@pytest.mark.parametrize(("work", "speeds", "empty"), [(1.25, (1.7, 1), True), (2.5, (1, 1.7), False)])
def test_a_change_in_the_machines_speed_decides_nothing(monkeypatch, change_at, work, speeds, empty):
    count = itertools.count()

    def batch(_page, op, _iterations):
        seconds = 1e-8 * (work if op == "run" else 1) * speeds[next(count) >= change_at]
        return Batch(seconds, seconds, seconds, 0)

    monkeypatch.setattr(trial, "_batch", batch)
    assert trial.is_empty(None, trial.batches(None), threaded=False, costly=False) == empty


def test_work_on_other_threads_is_told_from_a_compilers():
    assert trial.is_mostly_elsewhere(batches(others=0.01))
    assert not trial.is_mostly_elsewhere(batches(others=0.0005))


@pytest.mark.parametrize(("script", "busy"), [("while :; do :; done", True), ("read line", False)])
def test_a_thread_that_gets_no_cpu_is_still_at_work(monkeypatch, script, busy):
    monkeypatch.setattr(trial.procs, "process_cpu_ns", lambda pid: 0)
    monkeypatch.setattr(trial, "_IDLE_SECONDS", 0.02 if busy else 0.2)
    with subprocess.Popen(["sh", "-c", f"echo; {script}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        found = trial.stays_busy(SimpleNamespace(pid=process.pid))
        process.kill()
    assert found == busy


@pytest.mark.parametrize(("first", "warnings"), [(0.02, 1), (0.0005, 0)])
def test_a_result_that_is_cached_is_warned_of(first, warnings):
    found = trial.warnings(batches(lambda n: 1e-7), Batch(first, first, first, 0))
    assert ["caches its result" in each for each in found] == [True] * warnings


@pytest.mark.parametrize(
    ("argv", "warnings"),
    [
        (["sh", "-c", "cat gone | wc"], 1),
        (["bash", "-o", "pipefail", "-c", "cat gone | wc"], 0),
        (["sh", "-c", "true || false"], 0),
        (["grep", "a|b"], 0),
    ],
)
def test_a_pipeline_that_would_hide_a_failure_is_warned_of(argv, warnings):
    assert len(Command(CommandSpec(argv=argv), []).warnings) == warnings
