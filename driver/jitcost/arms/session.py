"""An arm, launched. It hands out no page that it has not verified."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from typing import Any

from jitcost.arms import verify
from jitcost.arms.arm import Arm
from jitcost.core.errors import JitcostError, LaunchFailure, Unverified
from jitcost.engines.base import Engine, Instance, Settings
from jitcost.harness.page import Content, Page
from jitstats.store.format import Observed, State


class Session:
    """Holds one launch of an arm, and its present page."""

    page: Page

    def __init__(self, arm: Arm, instance: Instance | None = None) -> None:
        self.arm = arm
        self.id = secrets.token_hex(6)
        self.instance = instance or arm.engine.launch(arm.settings)
        self.observed: Observed = {}
        #: What it is running, for messages.
        self.task = ""
        self._used_pids: set[int] = set()
        self._from_code: State = {}

    def join(self, launch: "Session") -> None:
        """Makes this session a second page of that launch of its arm, with one record for both."""
        self.id = launch.id
        self.observed = launch.observed

    @contextmanager
    def naming_failures(self) -> Iterator[None]:
        """Turns a failure inside into a SessionFailed that names this launch."""
        try:
            yield
        except Unverified as mismatch:
            raise SessionFailed(self, mismatch) from None
        except (LaunchFailure, OSError) as failure:
            task = f", {self.task}" if self.task else ""
            message = f"arm {self.arm.name}{task}: {failure}{self.instance.last_words()}"
            raise SessionFailed(self, LaunchFailure(message), failure) from None

    def start(self) -> None:
        """Starts the engine, and reads what only machine code can show of its state."""
        self.instance.start()
        if not self.arm.engine.reports_options:
            self._from_code = verify.from_code(self.instance)
        self._from_code |= verify.effects(self.instance, self.arm.wanted)

    def verify(self) -> None:
        """Raises Unverified unless the present page is in the arm's wanted state."""
        state = verify.observe(self.instance, self.page, self._from_code)
        self.observed.update(state)
        verify.check(self.arm.name, self.arm.engine, self.arm.wanted, state)

    def open(self, content: Content, task: str) -> None:
        """Opens a page in a fresh process, verifies it, and only then loads the content."""
        self.task = task
        self.page = self.instance.open(content)
        if self.page.pid in self._used_pids:
            raise LaunchFailure("the page did not get a fresh process")
        self.verify()
        if not self._used_pids:
            self.observed.update(self.instance.look_up(self.arm.watched))
            self.observed["timer_resolution_ms"] = self.page.call("timer")
        self._used_pids.add(self.page.pid)
        self.page.fill(content)


def sessions_together(arms: Sequence[Arm]) -> list[Session]:
    """Returns a session for each arm, in as few browsers as their engines need."""
    instances: dict[int, Instance] = {}
    for engine in dict.fromkeys(arm.engine for arm in arms):
        indices = [index for index, arm in enumerate(arms) if arm.engine is engine]
        launched = engine.launch_together([arms[index].settings for index in indices])
        instances.update(zip(indices, launched, strict=True))
    return [Session(arm, instances[index]) for index, arm in enumerate(arms)]


@contextmanager
def plain_session(engine: Engine) -> Iterator[Session]:
    """Gives a launch without settings, for questions and never for samples."""
    session = Session(Arm("plain", engine, frozenset(), Settings(), {}))
    with closing(session.instance):
        session.instance.start()
        yield session


class SessionFailed(Exception):
    """One launch has failed.

    `error` names the arm and its task, and `cause` is the failure as the page gave it.
    """

    def __init__(
        self, session: Session, error: JitcostError, cause: Exception | None = None
    ) -> None:
        super().__init__(str(error))
        self.session = session
        self.error = error
        self.cause = cause or error


def at_once(sessions: Sequence[Session], action: Callable[[Session], object]) -> None:
    """Runs the action for all sessions, each on its own thread.

    The first failure is raised without waiting for the rest, which end when their launches close.
    """

    def act(session: Session) -> None:
        with session.naming_failures():
            action(session)

    pool = ThreadPoolExecutor(len(sessions))
    try:
        futures = [pool.submit(act, session) for session in sessions]
        finished, _ = wait(futures, return_when=FIRST_EXCEPTION)
        for future in finished:
            future.result()
    finally:
        pool.shutdown(wait=False)


def call_all(sessions: Sequence[Session], op: str, **arguments: object) -> list[Any]:
    """Sends a command to the page of every session, and then returns their answers."""
    for session in sessions:
        with session.naming_failures():
            session.page.send(op, **arguments)
    results = []
    for session in sessions:
        with session.naming_failures():
            results.append(session.page.receive())
    return results
