"""One arm runs at a time, in short turns, while the others are frozen."""

import signal
import time
from collections.abc import Sequence

from jitcost.arms.session import Session
from jitcost.core import defaults
from jitcost.core.readings import Reading, merge
from jitcost.harness.page import hung
from jitcost.protocols.lockstep import Lockstep
from specctl import procs


class Turns(Lockstep):
    one_at_a_time = True

    def execute(self, sessions: Sequence[Session], part: int, iterations: int) -> list[list[Reading]]:
        trees = {session: session.page.tree.pids() for session in sessions}
        everyone = [pid for pids in trees.values() for pid in pids]
        # A frozen thread uses nothing, so only what reads the whole machine is summed turn by turn.
        own = [probe for probe in self.probes if not probe.machine_wide]
        shared = [probe for probe in self.probes if probe.machine_wide]
        turns: dict[Session, list[list[Reading]]] = {session: [] for session in sessions}
        used: dict[Session, list[Reading]] = {}
        procs.send(everyone, signal.SIGSTOP)
        try:
            watches = {session: self.watch(session, own) for session in sessions}
            for session in sessions:
                self.start(session, part, iterations)
            while waiting := [session for session in sessions if session not in used]:
                for session in waiting:
                    finish = self.watch(session, shared)
                    with session.naming_failures():
                        done = self._turn(session, trees[session], len(turns[session]))
                    turns[session].append(finish())
                    if done:
                        used[session] = watches[session]() + merge(turns[session], sum)
        finally:
            procs.send(everyone, signal.SIGCONT)
        return [used[session] for session in sessions]

    def _turn(self, session: Session, pids: Sequence[int], taken: int) -> bool:
        """Whether the arm finished its work in this turn."""
        page = session.page
        if taken * defaults.TURN_SECONDS > page.timeout:
            raise hung("run", page.timeout)
        procs.send(pids, signal.SIGCONT)
        done = page.poll(defaults.TURN_SECONDS)
        procs.send(pids, signal.SIGSTOP)
        time.sleep(0.0002)  # For the signal to land, and the thread's time to be booked.
        return done
