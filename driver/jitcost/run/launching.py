"""One launch of some arms: what became of it, its retries, and the check of its machine code."""

import itertools
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime

from jitasm import CaptureError
from jitcost.arms import canary, verify
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session, SessionFailed, at_once, sessions_together
from jitcost.core import defaults, interrupts
from jitcost.core.errors import JitcostError, Unverified
from jitcost.core.events import Listener, Said, Verifying
from jitcost.protocols.base import Protocol
from jitcost.study.mitigations import HARDENING
from jitstats.store.format import Launch, Outcome, Purpose

_INSPECTED_AT_ONCE = 3


class Attempt:
    """One try at a round. What is in no estimate, such as the canary, has round 0."""

    def __init__(self, purpose: Purpose, seed: int, round: int, number: int) -> None:
        self.purpose = purpose
        self.round = round
        self.number = number
        #: Every order in the attempt comes from here.
        self.random = random.Random(f"{seed}/{round}/{number}")
        #: How many cells are stored so far.
        self.cells = 0
        #: Once this is set, a cell that is still running is not stored.
        self.has_ended = False
        self._sessions: list[Session] = []
        self._started = datetime.now(UTC).isoformat(timespec="seconds")
        self._began = time.monotonic()

    @contextmanager
    def launched(
        self,
        arms: Sequence[Arm],
        begin: Callable[[Sequence[Session]], None] | None = None,
        *,
        together: bool = False,
        crews: int = 1,
    ) -> Iterator[list[Session]]:
        """Gives the arms in random order, each started, or else passed to `begin`.

        With `together`, arms may share a browser. The arms come once for each of the `crews`.
        """
        shuffled = self.random.sample(arms, len(arms)) * crews
        sessions = sessions_together(shuffled) if together else [Session(arm) for arm in shuffled]
        self._sessions += sessions[: len(arms)]
        for earlier, later in zip(sessions, sessions[len(arms) :], strict=False):
            later.join(earlier)
        try:
            self.require_unchanged()
            if begin:
                begin(sessions)
            else:
                at_once(sessions, Session.start)
            yield sessions
        finally:
            at_once(sessions, lambda session: session.instance.close())
        self.require_unchanged()

    def require_unchanged(self) -> None:
        """Raises BadInput if the build of one of its arms has changed."""
        for engine in {session.arm.engine for session in self._sessions}:
            engine.fingerprint.require_unchanged()

    def _outcome(self, session: Session, failure: SessionFailed | None) -> Outcome:
        if not failure:
            return "ok"
        if session.id == failure.session.id:
            return "mismatch" if isinstance(failure.error, Unverified) else "failed"
        return "ok" if self.cells else "discarded"

    def _row(self, session: Session, failure: SessionFailed | None) -> Launch:
        has_failed = failure is not None and session.id == failure.session.id
        return Launch(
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
            error=str(failure) if has_failed else None,
            cells=self.cells,
            started=self._started,
            seconds=round(time.monotonic() - self._began, 3),
        )

    def rows(self, failure: SessionFailed | None = None) -> list[Launch]:
        """Returns the record of each arm's launch, as it stands now."""
        return [self._row(session, failure) for session in self._sessions]


def retry(
    work: Callable[[Attempt], None],
    attempts: Iterator[Attempt],
    keep: Callable[[list[Launch]], None],
    tell: Listener,
) -> None:
    """Makes attempts until one succeeds. Only failures with no stored cell between them add up."""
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
        tell(Said(f"Attempt {failures} of {defaults.ATTEMPTS} failed and was discarded: {failure}"))
        if failures == defaults.ATTEMPTS:
            raise JitcostError(
                f"a measurement failed {failures} times in a row. The last failure: {failure}"
            )


def attempts(purpose: Purpose, seed: int, round: int = 0, earlier: int = 0) -> Iterator[Attempt]:
    """Gives attempts at a round without end, numbered on from the `earlier` ones."""
    return (Attempt(purpose, seed, round, number) for number in itertools.count(earlier + 1))


def _inspect(session: Session) -> None:
    arm = session.arm
    session.open(canary.CONTENT, "the canary")
    try:
        seen = canary.read(session.instance, session.page, arm.engine.mitigations.values())
    except CaptureError as error:
        session.observed["canary"] = f"unavailable: {error}"
        return
    session.observed["canary"] = seen
    known = {key: value for key, value in arm.wanted.items() if seen.get(key) is not None}
    verify.check(arm.name, arm.engine, known, seen, "in the code")


def _needs_inspection(arm: Arm) -> bool:
    """Tells whether the arm's code is to be checked here.

    An engine that cannot report its options is left out: the canary runs in its every launch.
    """
    if arm.wanted.get("no_optimizer") and not arm.sequences():
        return False  # The canary reads optimised code, and this arm has neither that nor guards.
    has_sequences = any(mitigation.sequence for mitigation in arm.engine.mitigations.values())
    return arm.engine.reports_options and has_sequences and not arm.wanted.get("jitless")


def _in_place(arm: Arm, protocol: Protocol) -> bool:
    """Tells whether a launch that measures can show its code too, which saves a launch."""
    return protocol.shares_memory and arm.capturing() is arm


def inspect_in_place(
    sessions: Sequence[Session], protocol: Protocol, earlier: Sequence[Launch]
) -> None:
    """Verifies each arm from its machine code, if its launch can show that and none has yet."""
    chosen = {
        session.arm.name: session
        for session in sessions
        if _needs_inspection(session.arm) and _in_place(session.arm, protocol)
    }
    if not chosen:
        return
    inspected = {row.arm for row in earlier if "canary" in row.observed and row.verified}
    uninspected = [session for name, session in chosen.items() if name not in inspected]
    if uninspected:
        at_once(uninspected, _inspect)


def _for_the_canary(arm: Arm) -> Arm:
    """Returns the arm as it records its code.

    Recording can switch hardening off, so that is verified only in the launches that measure.
    """
    of_hardening = {hardening.observed for hardening in HARDENING.values()}
    wanted = {key: value for key, value in arm.wanted.items() if key not in of_hardening}
    return replace(arm, wanted=wanted).capturing()


def inspect_apart(
    attempt: Attempt, arms: Sequence[Arm], protocol: Protocol, tell: Listener
) -> None:
    """Verifies, in launches of their own, the arms whose code a measuring launch cannot show."""
    chosen = [
        _for_the_canary(arm)
        for arm in arms
        if _needs_inspection(arm) and not _in_place(arm, protocol)
    ]
    for start in range(0, len(chosen), _INSPECTED_AT_ONCE):
        tell(Verifying("the machine code of each arm", start / len(chosen)))
        with attempt.launched(chosen[start : start + _INSPECTED_AT_ONCE]) as sessions:
            at_once(sessions, _inspect)
