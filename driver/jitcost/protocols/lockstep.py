"""What `paired` and `turns` share: all arms up at once, a fresh process per subtest, and equal work for all."""

import math
import statistics
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from jitcost import defaults
from jitcost.attempt import Attempt, Subject, at_once, call_all
from jitcost.cores import Cores
from jitcost.probes import PROBES
from jitcost.probes.base import Probe, Reading
from jitcost.protocols.base import Protocol
from jitcost.study.arms import Arm
from jitcost.workloads.base import Workload
from specctl import procs

#: Early iterations say little about later ones, so each warm-up step is at most this many times the last.
_GROWTH = 4
_MAX_ITERATIONS = 1 << 30


def _cpu_seconds(subjects: Sequence[Subject]) -> float:
    """The mean over arms, so that no arm has a say of its own in how much work is done."""
    total = 0
    for subject in subjects:
        with subject.answerable():
            total += procs.thread_cpu_ns(subject.page.pid, subject.page.pid)
    return total / len(subjects) / 1e9


def warm_up(subjects: Sequence[Subject], part: int, seconds: float) -> float:
    """Run all arms for about that much CPU time. Returns the seconds of one warm iteration."""
    iterations = 1
    start = before = _cpu_seconds(subjects)
    while True:
        call_all(subjects, "run", part=part, iterations=iterations)
        now = _cpu_seconds(subjects)
        each = max(now - before, 1e-6) / iterations
        left = seconds - (now - start)
        if left < max(each / 2, seconds / 10):
            return each
        iterations, before = min(math.ceil(left / each), iterations * _GROWTH, _MAX_ITERATIONS), now


def combine(parts: Sequence[Sequence[Reading]]) -> list[Reading]:
    """A subtest's benchmarks weigh the same, as in Octane: this is their geometric mean."""
    combined = []
    for readings in zip(*parts, strict=True):
        values = [reading.value for reading in readings if reading.value is not None]
        mean = statistics.geometric_mean if all(value > 0 for value in values) else statistics.fmean
        combined.append(replace(readings[0], value=mean(values) if len(values) == len(readings) else None))
    return combined


class Lockstep(Protocol):
    metric = "cpu_time"
    one_at_a_time: ClassVar[bool]

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.sample_names = workload.subtests
        self.cores = Cores.choose()
        self.probes: list[Probe] = []
        for probe in (kind() for kind in PROBES):
            shared = probe.machine_wide and not self.one_at_a_time
            reason = probe.unavailable() or (
                "Arms that run at once share it: use --protocol turns." if shared else ""
            )
            if reason:
                self.unavailable[probe.name] = reason
            else:
                self.probes.append(probe)

    @abstractmethod
    def execute(self, subjects: Sequence[Subject], command: dict[str, Any]) -> list[list[Reading]]:
        """Have every arm carry out one "run" command. Returns what each used."""

    def watch(self, subject: Subject, probes: Sequence[Probe]) -> Callable[[], list[Reading]]:
        with subject.answerable():
            watches = [probe.start(subject.page.pid) for probe in probes]

        def finish() -> list[Reading]:
            with subject.answerable():
                return [reading for watch in watches for reading in watch()]

        return finish

    def forecast(self, arms: int) -> float:
        return arms * (1.5 + 1.45 * len(self.sample_names))

    def measure(self, attempt: Attempt, arms: Sequence[Arm]) -> None:
        subtests = attempt.random.sample(self.sample_names, len(self.sample_names))
        attempt.report(0, "launching")
        with attempt.launched(arms) as subjects:
            for index, subtest in enumerate(subtests):
                attempt.report(index / len(subtests), subtest)
                attempt.random.shuffle(subjects)
                self._subtest(attempt, subjects, subtest)

    def _subtest(self, attempt: Attempt, subjects: Sequence[Subject], subtest: str) -> None:
        content = self.workload.content([subtest])
        at_once(subjects, lambda subject: subject.open(content, subtest))
        count = len(call_all(subjects, "parts", subtest=subtest)[0])
        parts = []
        hidden: set[Subject] = set()
        for part in range(count):
            call_all(subjects, "setup", part=part)
            each = warm_up(subjects, part, defaults.WARM_UP_SECONDS / count)
            iterations = min(max(1, round(defaults.MEASURE_SECONDS / count / each)), _MAX_ITERATIONS)
            parts.append(self._per_iteration(subjects, part, iterations))
            hidden |= {subject for subject in subjects if subject.page.hidden}
            call_all(subjects, "teardown", part=part)
        for subject, readings in zip(subjects, zip(*parts, strict=True), strict=True):
            attempt.record(subject, subtest, combine(readings), ["hidden"] * (subject in hidden))

    def _per_iteration(self, subjects: Sequence[Subject], part: int, iterations: int) -> list[list[Reading]]:
        processes = procs.descendants(*(subject.page.tree.reaper_pid for subject in subjects))
        with self.cores.reserved_for([subject.page.pid for subject in subjects], processes):
            used = self.execute(subjects, {"part": part, "iterations": iterations})
        return [
            [
                replace(reading, value=None if reading.value is None else reading.value / iterations)
                for reading in readings
            ]
            for readings in used
        ]
