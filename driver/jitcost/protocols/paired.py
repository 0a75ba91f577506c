"""All arms do the same work at once on one core, so that they feel the same noise."""

from collections.abc import Sequence

from jitcost.attempt import Subject, at_once
from jitcost.probes.base import Reading
from jitcost.protocols.lockstep import Lockstep


class Paired(Lockstep):
    one_at_a_time = False

    def execute(self, subjects: Sequence[Subject], part: int, iterations: int) -> list[list[Reading]]:
        watches = [self.watch(subject, self.probes) for subject in subjects]
        for subject in subjects:
            self.start(subject, part, iterations)
        used: dict[Subject, list[Reading]] = {}

        # Each is read as it finishes: an arm that is done would otherwise be charged for its idle-time GC.
        def finish(subject: Subject) -> None:
            subject.page.receive(subject.page.timeout * len(subjects))
            used[subject] = watches[subjects.index(subject)]()

        at_once(subjects, finish)
        return [used[subject] for subject in subjects]
