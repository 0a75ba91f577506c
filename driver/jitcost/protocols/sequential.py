"""Native programs: one run at a time, in random order within each round."""

from collections.abc import Sequence

from jitcost import load, probes
from jitcost.attempt import Attempt, Subject, at_once
from jitcost.cores import Cores
from jitcost.probes.base import Reading
from jitcost.protocols.base import Protocol
from jitcost.study.arms import Arm
from jitcost.workloads.base import Workload
from jitcost.workloads.program import Program


class Sequential(Protocol):
    workload: Program

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.metric, self.sample_names = workload.whole_metric, workload.subtests
        self.cores = Cores.choose()
        self.probes, lacking = probes.available(one_at_a_time=True)
        self.unavailable |= lacking

    def forecast(self, arms: int) -> float:
        return arms * (0.1 + self.workload.whole_seconds * len(self.sample_names) * len(self.workload.cores))

    def _sample(self, subject: Subject, subtest: str, cores: int | None) -> list[Reading]:
        self.workload.prepare(subject.page, subtest)
        watches = [probe.start(subject.page.pid, children=True) for probe in self.probes]
        readings, units = self.workload.run_once(subject.page, subtest, self.cores.first(cores) if cores else ())
        return readings + [reading.divided_by(units) for watch in watches for reading in watch()]

    def measure(self, attempt: Attempt, arms: Sequence[Arm]) -> None:
        cells = [(subtest, cores) for subtest in self.sample_names for cores in self.workload.cores]
        attempt.random.shuffle(cells)
        with attempt.launched(arms) as subjects:
            at_once(subjects, lambda subject: subject.open(self.workload.content([]), ""))
            for index, (subtest, cores) in enumerate(cells):
                attempt.report(index / len(cells), subtest)
                for subject in attempt.random.sample(subjects, len(subjects)):
                    disturbed = load.watch(self.cores.allowed, [subject.page.tree.reaper_pid])
                    with subject.answerable():
                        readings = self._sample(subject, subtest, cores)
                    attempt.record(subject, subtest, readings, disturbed(), factors={"cores": cores} if cores else None)
