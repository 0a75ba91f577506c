"""One arm runs at a time, in short turns, while the others are frozen."""

import signal
import time
from collections.abc import Sequence

from jitcost import defaults
from jitcost.attempt import Subject
from jitcost.engines.page import hung
from jitcost.probes.base import Reading, merge
from jitcost.protocols.lockstep import Lockstep
from specctl import procs


class Turns(Lockstep):
    one_at_a_time = True

    def execute(self, subjects: Sequence[Subject], part: int, iterations: int) -> list[list[Reading]]:
        trees = {subject: subject.page.tree.pids() for subject in subjects}
        everyone = [pid for pids in trees.values() for pid in pids]
        # A frozen thread uses nothing, so only what reads the whole machine is summed turn by turn.
        own = [probe for probe in self.probes if not probe.machine_wide]
        shared = [probe for probe in self.probes if probe.machine_wide]
        turns: dict[Subject, list[list[Reading]]] = {subject: [] for subject in subjects}
        used: dict[Subject, list[Reading]] = {}
        procs.send(everyone, signal.SIGSTOP)
        try:
            watches = {subject: self.watch(subject, own) for subject in subjects}
            for subject in subjects:
                self.start(subject, part, iterations)
            while waiting := [subject for subject in subjects if subject not in used]:
                for subject in waiting:
                    finish = self.watch(subject, shared)
                    with subject.answerable():
                        done = self._turn(subject, trees[subject], len(turns[subject]))
                    turns[subject].append(finish())
                    if done:
                        used[subject] = watches[subject]() + merge(turns[subject], sum)
        finally:
            procs.send(everyone, signal.SIGCONT)
        return [used[subject] for subject in subjects]

    def _turn(self, subject: Subject, pids: Sequence[int], taken: int) -> bool:
        """Whether the arm finished its work in this turn."""
        page = subject.page
        if taken * defaults.TURN_SECONDS > page.timeout:
            raise hung("run", page.timeout)
        procs.send(pids, signal.SIGCONT)
        done = page.poll(defaults.TURN_SECONDS)
        procs.send(pids, signal.SIGSTOP)
        time.sleep(0.0002)  # For the signal to land, and the thread's time to be booked.
        return done
