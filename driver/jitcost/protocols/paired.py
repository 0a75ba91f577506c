"""All arms do the same work at once on one core, so that they feel the same noise."""

from collections.abc import Sequence

from jitcost.arms.session import Session, at_once
from jitcost.core.readings import Reading
from jitcost.protocols.lockstep import Lockstep


class Paired(Lockstep):
    one_at_a_time = False

    def execute(self, sessions: Sequence[Session], part: int, iterations: int) -> list[list[Reading]]:
        watches = [self.watch(session, self.probes) for session in sessions]
        for session in sessions:
            self.start(session, part, iterations)
        used: dict[Session, list[Reading]] = {}

        # Each is read as it finishes: an arm that is done would otherwise be charged for its idle-time GC.
        def finish(session: Session) -> None:
            session.page.receive(session.page.timeout * len(sessions))
            used[session] = watches[sessions.index(session)]()

        at_once(sessions, finish)
        return [used[session] for session in sessions]
