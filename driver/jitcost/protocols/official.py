"""A fresh browser runs the workload as its authors wrote it, one arm at a time, in random order."""

import os
from collections.abc import Sequence

from jitcost import load
from jitcost.attempt import Attempt
from jitcost.protocols.base import Protocol
from jitcost.study.arms import Arm
from jitcost.workloads.base import Workload


class Official(Protocol):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.metric = workload.whole_metric
        self.sample_names = workload.score_names()

    def forecast(self, arms: int) -> float:
        return arms * (3 + self.workload.whole_seconds * len(self.workload.subtests))

    def measure(self, attempt: Attempt, arms: Sequence[Arm]) -> None:
        for index, arm in enumerate(attempt.random.sample(arms, len(arms))):
            attempt.report(index / len(arms), arm.name)
            with attempt.launched([arm]) as (subject,), subject.answerable():
                subject.open(self.workload.content(self.workload.subtests), self.workload.title)
                disturbed = load.watch(os.sched_getaffinity(0), [subject.page.tree.reaper_pid])
                scores, flags = self.workload.run_whole(subject.page), disturbed() + ["hidden"] * subject.page.hidden
                subject.verify()  # Again, with every frame that the run has added.
                for name, readings in scores.items():
                    attempt.record(subject, name, readings, flags)
