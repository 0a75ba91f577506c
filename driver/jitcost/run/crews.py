"""Lets two sets of pages work through a round: one warms up while the other is measured.

The measuring core takes one cell at a time. So the time in which it is busy, or shared with a
neighbour, goes to opening and warming up the next cell's pages on the other CPUs.
"""

import queue
import threading
from collections.abc import Callable, Sequence

from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.host import machine
from jitcost.protocols.base import Protocol

#: With fewer cells, starting a second crew takes longer than it saves.
_LEAST_CELLS = 8


def how_many(protocol: Protocol, arms: Sequence[Arm], cells: int) -> int:
    """Returns the number of crews for a launch of those arms."""
    if not protocol.may_prepare_ahead or cells < _LEAST_CELLS:
        return 1
    fits_twice = 2 * sum(arm.engine.memory_bytes for arm in arms) <= machine.available_memory()
    return 2 if fits_twice else 1


def split(sessions: list[Session], arms: int) -> list[list[Session]]:
    """Returns the crews of a launch, in which the arms come once for each crew."""
    return [sessions[start : start + arms] for start in range(0, len(sessions), arms)]


def work_in_turns(crews: Sequence[list[Session]], work: Callable[[list[Session]], None]) -> None:
    """Has each crew work. The first failure is raised at once; the others end with their pages."""
    if len(crews) == 1:
        work(crews[0])
        return
    outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def run(crew: list[Session]) -> None:
        try:
            work(crew)
        except BaseException as failure:
            outcomes.put(failure)
        else:
            outcomes.put(None)

    # A crew may be waiting for the core, which must not keep an interrupted jitcost alive.
    for crew in crews:
        threading.Thread(target=run, args=[crew], daemon=True).start()
    for _ in crews:
        failure = outcomes.get()
        if failure:
            raise failure
