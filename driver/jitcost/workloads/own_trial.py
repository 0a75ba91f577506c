"""The cell in which a user's code is tried before a study, and the faults that it refuses."""

import math

from jitcost.arms.cell import Instrument, Part
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput
from jitcost.harness.page import Content, Page
from jitcost.workloads import callbacks, fixed_time, trial
from jitcost.workloads.trial import Batch, Growth
from jitstats.warnings import Notice
from jitstats.warnings.workloads import MOSTLY_WAITS

_AMBIGUOUS = (
    "{title} has both run() and a class Benchmark, and only one can be measured. "
    "Rename the one that you do not want to measure."
)
_UNAWAITED = (
    "the Workers of {title} keep working after run() has returned, so the measured time would "
    "miss part of the work. "
    "Make run() return a promise that waits for their answer, and do not let any Worker busy-wait."
)
_LEFT_TO_CALLBACKS = (
    "the work of {title} continues after the call has returned, in a timer, an animation frame or "
    "a message handler, and would not be measured. "
    "Make run() do that work itself, or return a promise that waits for it."
)
_BOUND_BY_THE_CLOCK = (
    "run() in {title} works for a fixed time, as benchmark.js and tinybench do, so a slower "
    "engine would do less work instead of taking longer. "
    "Make run() the function that the timing loop repeats."
)
_TOO_SHORT = (
    "runIteration() in {title} is too short to be timed separately from "
    "prepareForNextIteration(). "
    "Repeat the work inside runIteration() until it takes a millisecond or more."
)
_GROWS = {
    Growth.TIME: (
        "run() in {title} keeps getting slower in {engine}, so its cost would depend on how long "
        "it is measured. "
        "It has to do the same work in every call: reset any data that grows from call to call."
    ),
    Growth.MEMORY: (
        "run() in {title} retains hundreds of MiB more every second in {engine}, so the garbage "
        "collector's work would grow until memory runs out. "
        "Release the data that each call retains."
    ),
}


class OwnTrial(Instrument[bool]):
    """Tries a user's function, refuses one that cannot be measured, and keeps what it learns."""

    def __init__(self, title: str, *, cold: bool, threaded: bool) -> None:
        self._title = title
        self._cold = cold
        #: Whether the function's work is on other threads too.
        self.threaded = threaded
        #: Whether the code has no entry point, so that each call evaluates it anew.
        self.is_evaluated = False
        #: The CPU time of the first call, of a warm call, and of a call in the last batch.
        self.first_seconds = 0.0
        self.later_seconds = 0.0
        self.last_seconds = 0.0
        self.warnings: list[Notice] = []

    def open(self, session: Session, content: Content, task: str) -> None:
        session.open(content, task)
        self.is_evaluated = session.page.result["evaluated"]
        if session.page.result["ambiguous"]:
            raise BadInput(_AMBIGUOUS.format(title=self._title))

    def warm_up(self, part: Part) -> None:
        """Does nothing, since the trial looks at the first calls too."""

    def _run_batches(self, page: Page) -> list[Batch]:
        """Runs the batches. If the work is on other threads too, all their time is the call's."""
        batches = trial.run_batches(page)
        has_workers = bool(page.call("used")["workers"])
        if has_workers and trial.stays_busy(page):
            raise BadInput(_UNAWAITED.format(title=self._title))
        if has_workers or trial.is_mostly_elsewhere(batches):
            self.threaded = True
        if self.threaded:
            return [batch._replace(thread=batch.process) for batch in batches]
        return batches

    def _require_fixed_work(self, page: Page, usual: Batch) -> None:
        if fixed_time.ends_by_the_clock(page, usual) or fixed_time.follows_the_clock(page, usual):
            raise BadInput(_BOUND_BY_THE_CLOCK.format(title=self._title))

    def read(self, part: Part) -> bool:
        """Tries the function, and tells whether it does any work."""
        (session,) = part.sessions
        page = session.page
        engine = session.arm.engine.title
        part.prepare()
        first_call = callbacks.watched_calls(page, 1)
        left_seconds = callbacks.seconds_left(page, first_call)
        if math.isinf(left_seconds):  # Many calls would bury the page in callbacks.
            raise BadInput(_LEFT_TO_CALLBACKS.format(title=self._title))

        batches = self._run_batches(page)
        self.first_seconds = first_call.thread
        self.later_seconds = trial.later_seconds(batches)
        self.last_seconds = batches[-1].thread
        if callbacks.is_much_left(left_seconds, self.later_seconds):
            raise BadInput(_LEFT_TO_CALLBACKS.format(title=self._title))
        self._require_fixed_work(page, batches[-1])
        if part.prepares and trial.is_too_short_alone(page):
            raise BadInput(_TOO_SHORT.format(title=self._title))
        if trial.is_empty(page, batches, threaded=self.threaded, costly=self.is_evaluated):
            return False

        growth = None if self._cold else trial.growth(page, batches)
        if growth:
            raise BadInput(_GROWS[growth].format(title=self._title, engine=engine))
        if share := trial.share_on_cpu_if_waiting(batches):
            waits = MOSTLY_WAITS(engine=engine, title=self._title, share=round(share, 3))
            self.warnings.append(waits)
        return True
