"""How a trial judges the times of a user's function, on scripted and recorded batches."""

import itertools
import subprocess
from types import SimpleNamespace

import pytest

from jitcost.workloads import callbacks, first_call, trial
from jitcost.workloads.callbacks import Aftermath
from jitcost.workloads.first_call import Steps
from jitcost.workloads.trial import Batch, Growth


def batches(thread=lambda n: 1e-3, others=0, waiting=0, resident=lambda n: 0):
    return [
        Batch(thread(n), thread(n) + others, thread(n) + waiting, resident(n)) for n in range(1, 17)
    ]


def test_a_call_that_mostly_waits_is_told_from_one_that_shares_its_cpu():
    assert trial.share_on_cpu_if_waiting(batches(waiting=0.039)) == pytest.approx(0.025)
    queued = [batch._replace(queued=0.038) for batch in batches(waiting=0.039)]
    assert trial.share_on_cpu_if_waiting(queued) is None


def steady(_number):
    return 1


@pytest.mark.parametrize("speeds", [(1, 1), (1, 1.7), (1.7, 1)])
@pytest.mark.parametrize("change_at", [3, 10, 16, 40])
@pytest.mark.parametrize(
    ("milliseconds", "mebibytes", "growth"),
    [
        (steady, steady, None),
        (lambda n: n**0.5, steady, Growth.TIME),
        (lambda n: 1.4 if n > 6 else 1, steady, None),
        (steady, lambda n: 30 * n, Growth.MEMORY),
        (steady, lambda n: 30 * min(n, 24), None),
    ],
    ids=[
        "steady",
        "scans what it has added",
        "deoptimised once",
        "leaks",
        "a heap that reaches its size",
    ],
)
def test_only_growth_that_goes_on_is_found(
    monkeypatch, speeds, change_at, milliseconds, mebibytes, growth
):
    def batch(number):
        seconds = milliseconds(number) / 1000 * speeds[number >= change_at]
        return Batch(seconds, seconds, seconds, mebibytes(number) << 20)

    series = map(batch, itertools.count(1))
    monkeypatch.setattr(trial, "_full_batches", lambda page, op: series)
    assert trial.growth(None, trial.run_batches(None)) == growth


@pytest.mark.parametrize("change_at", [10, 24, 28, 32, 42, 45])
@pytest.mark.parametrize(
    ("work", "speeds", "empty"), [(1.25, (1.7, 1), True), (2.5, (1, 1.7), False)]
)
def test_a_change_in_the_machines_speed_decides_nothing(
    monkeypatch, change_at, work, speeds, empty
):
    count = itertools.count()

    def batch(_page, op, _iterations):
        seconds = 1e-8 * (work if op == "run" else 1) * speeds[next(count) >= change_at]
        return Batch(seconds, seconds, seconds, 0)

    monkeypatch.setattr(trial, "run_batch", batch)
    assert trial.is_empty(None, trial.run_batches(None), threaded=False, costly=False) == empty


def test_work_on_other_threads_is_told_from_a_compilers():
    assert trial.is_mostly_elsewhere(batches(others=0.01))
    assert not trial.is_mostly_elsewhere(batches(others=0.0005))


@pytest.mark.parametrize(("script", "busy"), [("while :; do :; done", True), ("read line", False)])
def test_a_thread_that_gets_no_cpu_is_still_at_work(monkeypatch, script, busy):
    monkeypatch.setattr(trial.procs, "process_cpu_ns", lambda pid: 0)
    monkeypatch.setattr(trial, "_IDLE_SECONDS", 0.02 if busy else 0.2)
    with subprocess.Popen(
        ["sh", "-c", f"echo; {script}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        found = trial.stays_busy(SimpleNamespace(pid=process.pid))
        process.kill()
    assert found == busy


#: Recorded in Node: the seconds of the first call, its ratio to later calls, and the steps.
ORDINARY = {
    "sort-fresh.js": (0.0032, 5, Steps(1121529, 1121529, 1121529, 0.012, 422, 0)),
    "a function of 2 MB that is parsed lazily": (
        0.074,
        459674,
        Steps(17, 17, 17, 0.098, 2195683, 0),
    ),
    "a long regular expression": (0.0123, 365295, Steps(1, 1, 1, 0.014, 172926, 0)),
    "a wasm compile": (0.0025, 5416, Steps(1, 1, 1, 0.003, 2113909, 1056860)),
    "acorn": (0.0018, 641, Steps(840, 840, 840, 0.008, 458821, 4040)),
    "marked": (0.0036, 2058, Steps(105, 105, 105, 0.004, 325688, 0)),
    "hash-wasm, which decodes its wasm": (0.0012, 2664, Steps(2630, 39, 39, 0.002, 275735, 3798)),
    "TypeScript": (0.0226, 43, Steps(16359, 15575, 5811, 0.028, 9115814, 3130)),
    "highlight.js": (0.0082, 419, Steps(10216, 1682, 1188, 0.01, 1787647, 100160)),
}
ONLY_AT_FIRST = {
    "cached.js": (0.029, 176794, Steps(9000003, 1, 1, 0.061, 387, 0)),
    "sort-in-place.js": (0.0037, 1271, Steps(1121529, 1121529, 4499, 0.017, 407, 0)),
    "Array.prototype.sort, in place": (0.0011, 44, Steps(19261, 19261, 2000, 0.004, 98, 0)),
    "JSON.parse, cached": (0.0709, 700850, Steps(1, 1, 1, 0.093, 162, 0)),
}


@pytest.mark.parametrize("name", ORDINARY | ONLY_AT_FIRST)
def test_a_first_call_that_works_is_told_from_one_that_compiles_on_any_machine(name):
    first, ratio, steps = (ORDINARY | ONLY_AT_FIRST)[name]
    for on_first, on_counted, on_later in itertools.product((0.5, 1, 3), repeat=3):
        times = first * on_first, first / ratio * on_later
        noisy = steps._replace(first_seconds=steps.first_seconds * on_counted)
        is_refused = first_call.is_in_doubt(*times) and first_call.excess(*times, noisy) is not None
        assert is_refused == (name in ONLY_AT_FIRST)


@pytest.mark.parametrize(
    ("in_callbacks", "is_left"),
    [
        ([1e-3] * 5, True),
        ([0, 1e-3, 0, 1e-3, 1e-3], True),
        ([1e-5] * 5, False),
        ([0.02, 1e-5, 0.02, 1e-5, 1e-5], False),
    ],
    ids=[
        "work",
        "work by a coarse clock",
        "an empty callback",
        "an empty callback that was interrupted twice",
    ],
)
def test_work_that_is_left_to_one_frame_at_a_time_is_found_by_most_tries(
    monkeypatch, in_callbacks, is_left
):
    """A frame's work is the same after any number of calls, and too short for the CPU clock."""
    tries = iter([1e-3] * 3 + in_callbacks)
    monkeypatch.setattr(
        callbacks,
        "_aftermath",
        lambda page, calls: Aftermath(calls * 3e-4, 2e-3, 1, next(tries), False),
    )
    page = SimpleNamespace(call=lambda op: {"late": 0})
    left = callbacks.seconds_left(page, Batch(3e-4, 3e-4, 3e-4, 0))
    assert callbacks.is_much_left(left, call_seconds=1e-5) == is_left
    assert not callbacks.is_much_left(left, call_seconds=0.02)
