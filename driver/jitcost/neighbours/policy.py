"""Chooses the state of the core that a study measures, and says when to stop waiting for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

from jitcost.core import defaults
from jitcost.core.errors import JitcostError
from jitcost.core.events import Holding, Listener, Said
from jitcost.neighbours.calibration import CalibratedGauge
from jitcost.neighbours.stretch import Stretch, Tally
from jitstats.store.format import CoreRecord, CoreState

Result = TypeVar("Result")

#: A whole study on a shared core takes about this many times the measured work of one on a free
#: core. Waiting is worth it for as long as it would finish the study sooner than that.
_COST_OF_STARTING_AGAIN = 5
#: A study that has its fewest cells may still need more, so at least this share counts as left.
_LEAST_SHARE_LEFT = 0.2
#: The study waits at least this long for a state, unless that is much of its budget. Each change
#: of state doubles it, so that the changes end.
_PATIENCE_SECONDS = 40.0
_PATIENCE_SHARE_OF_BUDGET = 0.25
_MOST_WAITING_SHARE_OF_BUDGET = 0.5
#: A state with a smaller share of the time is too rare to wait for.
_RARE_SHARE = 1 / _COST_OF_STARTING_AGAIN
#: Progress is told of a wait each time that it has grown by this much.
_TELL_SECONDS = 2.0
_SETTLING_LOOK_SECONDS = 0.25

_IGNORED = "With --shared-core ignore, the study ran regardless of whether the core was shared."
_RESTLESS = (
    "Too few samples ran entirely on a free core or entirely on a shared one, "
    "so the study ran regardless of whether the core was shared."
)


class WrongState(Exception):
    """A stretch of work did not run in the study's state of the core, and does not count."""


@dataclass(frozen=True)
class CoreUse:
    """Holds the state of the core that some measured work ran in, as its samples store it."""

    core: CoreState
    core_level: float | None = None
    own_share: float | None = None
    ghz: float | None = None

    @classmethod
    def of_all(cls, uses: Sequence["CoreUse"]) -> "CoreUse":
        """Returns the use of a cell with several stretches. Raises WrongState if they differ."""
        if len({use.core for use in uses}) > 1:
            raise WrongState
        shares = [use.own_share for use in uses if use.own_share is not None]
        rates = [use.ghz for use in uses if use.ghz is not None]
        return cls(
            core=uses[0].core,
            core_level=uses[0].core_level,  # The level only rises, so the first is the lowest.
            own_share=round(fmean(shares), 4) if shares else None,
            ghz=round(fmean(rates), 3) if rates else None,
        )


class Neighbours:
    """Follows the state of the core over one run of a study. Without a gauge it is unknown."""

    def __init__(
        self,
        gauge: CalibratedGauge | None,
        record: CoreRecord,
        clock: Callable[[], float],
        tell: Listener = lambda event: None,
        budget_seconds: float | None = None,
        lanes: int = 1,
    ) -> None:
        """`record` is what the study has stored so far. Its state is the one that is wanted."""
        self.gauge = gauge
        self.clock = clock
        self._record = record.model_copy()
        self._tell = tell
        self._budget_seconds = budget_seconds or math.inf
        self._lanes = lanes
        self._changes = 0
        #: The states that were not rare, but whose spells were too short to measure in.
        self._too_brief: set[CoreState] = set()
        self._is_cancelled = False
        #: The runner sets this once the budget may end the study. No wait goes beyond it.
        self.deadline = math.inf
        #: The share of the study's fewest cells that is still to be measured. The runner sets it.
        self.share_left = 1.0
        self._begin_state()
        if gauge and record.level:
            gauge.level.raise_to(record.level)

    def _begin_state(self) -> None:
        self._began = self.clock()
        self._lost_seconds = 0.0
        self._forgive()

    def _forgive(self) -> None:
        #: Lost time that the work since then has not made up for.
        self._debt_seconds = 0.0
        self._debt_began = self.clock()
        self._seen_in_debt = Tally()

    @property
    def wanted(self) -> CoreState:
        return self._record.state

    def record(self) -> CoreRecord:
        """Returns what the manifest is to say now."""
        if self.gauge:
            self._record.level = self.gauge.level.rate
            self._record.is_settled = self.gauge.level.is_settled
        return self._record.model_copy()

    def _wait_worth(self, measured_seconds: float) -> float:
        """Returns the waiting that so much measured work makes up for."""
        share_left = max(self.share_left, _LEAST_SHARE_LEFT)
        return measured_seconds * (_COST_OF_STARTING_AGAIN / share_left - 1)

    def is_hopeless(self, waiting_seconds: float = 0) -> bool:
        """Tells whether the wanted state is too rare to wait for, counting a wait in progress.

        A study that has measured for long waits about as long as starting again would take.
        """
        patience = max(_PATIENCE_SECONDS * 2**self._changes, self._debt_began - self._began)
        patience = min(patience, _PATIENCE_SHARE_OF_BUDGET * self._budget_seconds)
        if self._debt_seconds + waiting_seconds >= patience:
            return True
        most_lost = _MOST_WAITING_SHARE_OF_BUDGET * self._budget_seconds
        return self._lost_seconds + waiting_seconds >= most_lost

    def is_past_deadline(self) -> bool:
        return self._is_cancelled or self.clock() >= self.deadline

    def cancel(self) -> None:
        """Ends every wait, now and later."""
        self._is_cancelled = True

    def gives_up(self, stretch: Stretch) -> bool:
        """Tells whether a stretch that is waiting has to be abandoned."""
        if self.is_past_deadline() or stretch.wanted != self.wanted:
            return True
        return self.is_hopeless(stretch.waited.seconds - self._wait_worth(stretch.ran.seconds))

    def until_it_counts(self, work: Callable[[], Result]) -> Result:
        """Repeats work that raises WrongState, for as long as there is hope."""
        wanted = self.wanted
        while True:
            try:
                return work()
            except WrongState:
                if self.is_hopeless() or self.is_past_deadline() or self.wanted != wanted:
                    raise

    def tell_of_wait(self, stretch: Stretch, told_seconds: float) -> float:
        """Tells progress if the wait has grown since `told_seconds`, and returns the new value."""
        if stretch.waited.seconds < told_seconds + _TELL_SECONDS:
            return told_seconds
        self._tell(Holding(self.wanted, stretch.waited.seconds))
        return stretch.waited.seconds

    def account(self, stretch: Stretch, *, counts: bool) -> None:
        """Adds a stretch that has ended."""
        lost = stretch.waited.seconds
        useful = 0.0
        if counts:
            useful = stretch.ran.seconds
        else:
            lost += stretch.seconds_run
        self._record.watched_seconds += lost + useful
        self._record.own_seconds += stretch.waited.own + stretch.ran.own
        self._record.lost_seconds += lost
        if stretch.wanted != self.wanted:  # It began before the study changed its state.
            return
        self._lost_seconds += lost / self._lanes
        self._debt_seconds += (lost - self._wait_worth(useful)) / self._lanes
        self._seen_in_debt.include(stretch.waited)
        self._seen_in_debt.include(stretch.ran)
        if self._debt_seconds <= 0:
            self._forgive()

    def reconsider(self, *, may_change: bool) -> None:
        """Changes the wanted state if there is no hope of it, after work that did not count.

        Raises JitcostError if that state is the only one that the user wants.
        """
        if not self.is_hopeless():
            return
        if may_change:
            self._change()
        self._begin_state()

    def _change(self) -> None:
        if self._record.mode == "only":
            raise JitcostError(
                "this core is hardly ever shared, so there is nothing to measure with "
                "--shared-core only. "
                "Leave out that option, or keep the core's other hyperthread busy."
            )
        other: CoreState = "shared" if self.wanted == "own" else "own"
        if self._share_seen(self.wanted) >= _RARE_SHARE:
            self._too_brief.add(self.wanted)
        self._changes += 1
        if self._is_worth_trying(other):
            self._record.state = other
            self._tell(Said(self._words_of_change()))
        else:
            self._record.state = "unknown"
            self._record.reason = _RESTLESS
            self._tell(Said(_RESTLESS))

    def _share_seen(self, state: CoreState) -> float:
        return self._seen_in_debt.share(state) or 0

    def _is_worth_trying(self, state: CoreState) -> bool:
        """Tells whether enough work may run in that state, judging by the wait that has failed."""
        if state in self._too_brief:  # Its spells are long only once the other state is rare.
            return self._share_seen(self.wanted) < _RARE_SHARE
        return self._share_seen(state) >= _RARE_SHARE

    def _words_of_change(self) -> str:
        if self.wanted == "own":
            return "The core is free again, so the study now measures only while it is free."
        if "own" in self._too_brief:
            return (
                "The core is never free for long enough, "
                "so the study now measures only while it is shared."
            )
        assert self.gauge
        return (
            "The core is hardly ever free, so the study now measures only while it is shared. If "
            f"nothing else can be using this core, delete {self.gauge.level.file} to calibrate "
            "again."
        )

    def settle(self, cpus: list[int]) -> None:
        """Watches until the level is known not to be a neighbour's, or until the deadline."""
        if not self.gauge or self.wanted != "own" or self.gauge.level.is_settled:
            return
        self._tell(
            Said(
                "Calibrating the detection of a shared core. "
                "This takes up to 30 s, once on each machine."
            )
        )
        while not self.gauge.level.is_settled and not self.is_past_deadline():
            self.gauge.look(cpus, _SETTLING_LOOK_SECONDS)

    def remember(self) -> None:
        if self.gauge:
            self.gauge.level.remember()


def first_record(mode: str | None, why_unknown: str | None) -> CoreRecord:
    """Returns the record that a study begins with. `why_unknown` says why it cannot choose."""
    record = CoreRecord.model_validate({"mode": mode or defaults.SHARED_CORE})
    if why_unknown and record.mode == "only":
        raise JitcostError(
            f"--shared-core only cannot be used here. {why_unknown} Leave out that option."
        )
    if why_unknown:
        record.reason = why_unknown
    elif record.mode == "ignore":
        record.reason = _IGNORED
    else:
        record.state = "shared" if record.mode == "only" else "own"
        record.reason = None
    return record
