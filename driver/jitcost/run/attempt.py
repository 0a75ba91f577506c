"""One launch of some arms, what became of it, and the retries after a failure."""

import itertools
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime

from jitcost.arms.arm import Arm
from jitcost.arms.session import Session, SessionFailed, at_once
from jitcost.core import defaults, interrupts
from jitcost.core.errors import JitcostError, Unverified
from jitcost.core.events import AttemptFailed, Listener
from jitstats.format import Launch, Outcome, Purpose


class Attempt:
    def __init__(self, purpose: Purpose, seed: int, round: int, number: int) -> None:
        """Only samples belong to a round. For any other purpose it is 0."""
        self.purpose, self.round, self.number = purpose, round, number
        #: Every order in the attempt comes from here.
        self.random = random.Random(f"{seed}/{round}/{number}")
        #: Those stored so far.
        self.cells = 0
        self._sessions: list[Session] = []
        self._started = datetime.now(UTC).isoformat(timespec="seconds")
        self._clock = time.monotonic()

    @contextmanager
    def launched(
        self, arms: Sequence[Arm], begin: Callable[[Sequence[Session]], None] | None = None
    ) -> Iterator[list[Session]]:
        """The arms in random order, each started, or else passed to `begin`."""
        sessions = [Session(arm) for arm in self.random.sample(arms, len(arms))]
        self._sessions += sessions
        try:
            self.require_unchanged()
            begin(sessions) if begin else at_once(sessions, Session.start)
            yield sessions
        finally:
            at_once(sessions, lambda session: session.instance.close())
        self.require_unchanged()

    def require_unchanged(self) -> None:
        for engine in {session.arm.engine for session in self._sessions}:
            engine.fingerprint.require_unchanged()

    def _outcome(self, session: Session, failure: SessionFailed | None) -> Outcome:
        if failure and session is failure.session:
            return "mismatch" if isinstance(failure.error, Unverified) else "failed"
        return "discarded" if failure and not self.cells else "ok"

    def rows(self, failure: SessionFailed | None = None) -> list[Launch]:
        return [
            Launch(
                id=session.id,
                purpose=self.purpose,
                round=self.round,
                attempt=self.number,
                arm=session.arm.name,
                mitigations=sorted(session.arm.mitigations),
                settings=asdict(session.arm.settings),
                engine=session.arm.engine.identity(),
                wanted=session.arm.wanted,
                observed=dict(session.observed),
                outcome=self._outcome(session, failure),
                error=str(failure) if failure and session is failure.session else None,
                cells=self.cells,
                started=self._started,
                seconds=round(time.monotonic() - self._clock, 3),
            )
            for session in self._sessions
        ]


def retry(
    work: Callable[[Attempt], None], attempts: Iterator[Attempt], keep: Callable[[list[Launch]], None], tell: Listener
) -> None:
    """Until one succeeds. Only failures with no stored cell between them count towards the limit."""
    failures = 0
    for attempt in attempts:
        failure = None
        try:
            work(attempt)
        except SessionFailed as caught:
            failure = caught
        with interrupts.held():
            keep(attempt.rows(failure))
        if not failure:
            return
        if isinstance(failure.error, Unverified):
            raise failure.error
        failures = 1 if attempt.cells else failures + 1
        tell(AttemptFailed(failures, str(failure)))
        if failures == defaults.ATTEMPTS:
            raise JitcostError(f"a cell failed {failures} times. The last time, {failure}")


def attempts(purpose: Purpose, seed: int, round: int = 0, earlier: int = 0) -> Iterator[Attempt]:
    return (Attempt(purpose, seed, round, number) for number in itertools.count(earlier + 1))
