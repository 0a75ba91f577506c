"""The core on which the pages of a cell do their measured work."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from jitcost.arms.session import Session
from jitcost.core import interrupts
from jitcost.host import load
from jitcost.host.cores import Cores, Reservation
from jitcost.neighbours.policy import Neighbours
from jitcost.neighbours.watch import OFTEN_SECONDS, SELDOM_SECONDS, PinnedWatch
from jitstats.store.format import CoreRecord


@dataclass
class Occupancy:
    """Stands for one stretch on the measuring core. Each command goes inside `watch.running`."""

    watch: PinnedWatch
    #: Each session's flags are known once the stretch has ended.
    flags: dict[Session, set[str]] = field(default_factory=dict)


class MeasuringCore:
    """Gives one core to the pages of one cell at a time, and watches it meanwhile."""

    def __init__(self, cores: Cores) -> None:
        #: The measuring CPU among these is the one that was last seen to be free.
        self.cores = cores
        #: The runner replaces these by ones with a gauge.
        self.neighbours = Neighbours(None, CoreRecord(), interrupts.clock)
        self._one_cell_at_a_time = threading.Lock()

    def _reservation(
        self, sessions: Sequence[Session], roots: Sequence[int], short_turns: bool
    ) -> Reservation:
        threads = [tid for session in sessions for tid in session.page.threads()]
        # Other lanes have pages below jitcost too, on cores of their own.
        kept_away = roots if self.cores.is_lane else [os.getpid()]
        return Reservation(self.cores, threads, kept_away, short_turns=short_turns)

    @contextmanager
    def occupied_by(self, sessions: Sequence[Session], *, short_turns: bool) -> Iterator[Occupancy]:
        """Gives the core to those pages. Raises WrongState if their work does not count."""
        roots = list({session.page.tree.reaper_pid for session in sessions})
        interval = OFTEN_SECONDS if short_turns else SELDOM_SECONDS
        with (
            self._one_cell_at_a_time,
            self._reservation(sessions, roots, short_turns) as reservation,
            PinnedWatch(self.neighbours, reservation, interval) as watch,
        ):
            began_on = reservation.cores
            clocks = [*(session.page.cpu_ns for session in sessions), watch.cpu_ns]
            # Every launch of this jitcost is its own work, and no disturbance.
            own_work = roots if began_on.is_lane else [os.getpid()]
            pinned = (began_on.measuring, clocks)
            disturbance = load.Disturbance(began_on.allowed, own_work, pinned)
            for session in sessions:
                session.page.was_hidden = False
                session.page.held_seconds = watch.waited_seconds

            occupancy = Occupancy(watch)
            yield occupancy

            self.cores = reservation.cores
            had_it_alone = not reservation.has_moved and began_on.measuring not in began_on.others
            shared_flags = disturbance.flags(of_pinned_cpu=had_it_alone)
            for session in sessions:
                occupancy.flags[session] = {*shared_flags, *session.page.flags()}
