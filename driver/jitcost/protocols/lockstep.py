"""What `paired` and `turns` share: all arms up at once, a fresh process per subtest, and equal work for all."""

import statistics
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from jitcost import defaults, load, probes
from jitcost.attempt import Attempt, Subject, at_once, call_all
from jitcost.cores import Cores
from jitcost.probes.base import Probe, Reading, merge
from jitcost.probes.cpu_time import CpuTime
from jitcost.protocols import grouping, warming
from jitcost.protocols.base import Protocol
from jitcost.study.arms import Arm
from jitcost.workloads.base import Workload
from specctl import procs


def _mean_of_parts(values: Sequence[float]) -> float:
    """A subtest's benchmarks weigh the same, as in Octane: this is their geometric mean."""
    return statistics.geometric_mean(values) if min(values) > 0 else statistics.fmean(values)


def _run_all(subjects: Sequence[Subject], part: int, iterations: int) -> None:
    call_all(subjects, "run", part=part, iterations=iterations)


class Lockstep(Protocol):
    metric = "cpu_time"
    one_at_a_time: ClassVar[bool]

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.sample_names = workload.subtests
        self.cores = Cores.choose()
        optional, lacking = probes.available(self.one_at_a_time)
        self.probes = [CpuTime(), *optional]
        self.unavailable |= lacking

    @abstractmethod
    def execute(self, subjects: Sequence[Subject], part: int, iterations: int) -> list[list[Reading]]:
        """Have every arm run those iterations. Returns what each used."""

    def start(self, subject: Subject, part: int, iterations: int) -> None:
        with subject.answerable():
            subject.page.send("run", part=part, iterations=iterations)

    def watch(self, subject: Subject, chosen: Sequence[Probe]) -> Callable[[], list[Reading]]:
        with subject.answerable():
            watches = [probe.start(subject.page.pid) for probe in chosen]

        def finish() -> list[Reading]:
            with subject.answerable():
                return [reading for watch in watches for reading in watch()]

        return finish

    def _schedule(self) -> list[tuple[str, int]]:
        return [(name, replicate) for name in self.sample_names for replicate in range(self.workload.replicates(name))]

    def forecast(self, arms: int) -> float:
        return arms * (1.5 + 0.75 * len(self._schedule()))

    def measure(self, attempt: Attempt, arms: Sequence[Arm]) -> None:
        groups = grouping.split(arms, grouping.capacity(arms), attempt.random)
        for group, members in enumerate(groups):
            schedule = self._schedule()
            attempt.random.shuffle(schedule)
            attempt.report(group / len(groups), "launching")
            with attempt.launched(members) as subjects:
                for index, (subtest, replicate) in enumerate(schedule):
                    attempt.report((group + index / len(schedule)) / len(groups), subtest)
                    attempt.random.shuffle(subjects)
                    for subject, readings, flags in self._subtest(subjects, subtest):
                        attempt.record(subject, subtest, readings, flags, group=group, replicate=replicate)

    def _subtest(self, subjects: Sequence[Subject], subtest: str) -> list[tuple[Subject, list[Reading], set[str]]]:
        content = self.workload.content([subtest])
        at_once(subjects, lambda subject: subject.open(content, subtest))
        count = len(call_all(subjects, "parts", subtest=subtest)[0])
        parts: dict[Subject, list[list[Reading]]] = {subject: [] for subject in subjects}
        flags: dict[Subject, set[str]] = {subject: set() for subject in subjects}
        for part in range(count):
            call_all(subjects, "setup", part=part)
            each = warming.warm_up(subjects, 1 / count, partial(_run_all, subjects, part))
            iterations = warming.iterations_in(defaults.MEASURE_SECONDS / count, each)
            roots = [subject.page.tree.reaper_pid for subject in subjects]
            with self.cores.reserved_for([subject.page.pid for subject in subjects], procs.descendants(*roots)):
                disturbed = load.watch(self.cores.allowed, roots)
                used = self.execute(subjects, part, iterations)
                shared_flags = disturbed()
            for subject, readings in zip(subjects, used, strict=True):
                parts[subject].append([reading.divided_by(iterations) for reading in readings])
                flags[subject].update(shared_flags, ["hidden"] * subject.page.hidden)
            call_all(subjects, "teardown", part=part)
        return [(subject, merge(parts[subject], _mean_of_parts), flags[subject]) for subject in subjects]
