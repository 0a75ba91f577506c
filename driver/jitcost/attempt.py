"""One attempt at a round: its launches, each verified whenever it opens a page, and what became of them."""

import random
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from jitcost import verify
from jitcost.engines.base import State
from jitcost.engines.page import Content, Page
from jitcost.errors import JitcostError, LaunchFailure, Unverified
from jitcost.probes.base import Reading
from jitcost.study.arms import Arm
from jitstats import format as rows


class Subject:
    """An arm, launched."""

    page: Page

    def __init__(self, arm: Arm) -> None:
        self.arm = arm
        self.id = secrets.token_hex(6)
        self.launch = arm.engine.launch(arm.settings)
        self.observed: State = {}
        #: What it is running, for messages.
        self.task = ""
        self._used_pids: set[int] = set()
        self._from_code: State = {}

    @contextmanager
    def answerable(self) -> Iterator[None]:
        """A failure inside is this launch's."""
        try:
            yield
        except Unverified as mismatch:
            raise Blamed(self, mismatch) from None
        except (LaunchFailure, OSError) as failure:
            task = f", {self.task}" if self.task else ""
            message = f"arm {self.arm.name}{task}: {failure}{self.launch.last_words()}"
            raise Blamed(self, LaunchFailure(message)) from None

    def start(self) -> None:
        self.launch.start()
        if not self.arm.engine.reports_options:
            self._from_code = verify.from_code(self.launch)

    def verify(self) -> None:
        self.observed |= verify.observe(self.launch, self.page, self._from_code)
        verify.check(self.arm.name, self.arm.engine, self.arm.wanted, self.observed)

    def open(self, content: Content, task: str) -> None:
        self.task = task
        self.page = self.launch.open(content)
        if self.page.pid in self._used_pids:
            raise LaunchFailure("the page did not get a fresh process")
        self.verify()
        if not self._used_pids:
            self.observed["timer_resolution_ms"] = self.page.call("timer")
        self._used_pids.add(self.page.pid)
        self.page.load(content.scripts)


class Blamed(Exception):
    def __init__(self, subject: Subject, error: JitcostError) -> None:
        super().__init__(str(error))
        self.subject = subject
        self.error = error


def at_once(subjects: Sequence[Subject], action: Callable[[Subject], object]) -> None:
    """The first failure is raised without waiting for the rest, which end when their launches are closed."""

    def act(subject: Subject) -> None:
        with subject.answerable():
            action(subject)

    pool = ThreadPoolExecutor(len(subjects))
    try:
        for future in wait([pool.submit(act, subject) for subject in subjects], return_when=FIRST_EXCEPTION).done:
            future.result()
    finally:
        pool.shutdown(wait=False)


def call_all(subjects: Sequence[Subject], op: str, **arguments: Any) -> list[Any]:
    for subject in subjects:
        with subject.answerable():
            subject.page.send(op, **arguments)
    results = []
    for subject in subjects:
        with subject.answerable():
            results.append(subject.page.receive())
    return results


class Attempt:
    def __init__(self, seed: int, round: int, number: int, report: Callable[[float, str], None]) -> None:
        self.round = round
        self.number = number
        #: Every order in the round comes from here.
        self.random = random.Random(f"{seed}/{round}/{number}")
        #: Takes the share of the round that is done, and what is running.
        self.report = report
        self.samples: list[rows.Sample] = []
        self._subjects: list[Subject] = []
        self._started = datetime.now(UTC).isoformat(timespec="seconds")
        self._clock = time.monotonic()

    @contextmanager
    def launched(self, arms: Sequence[Arm]) -> Iterator[list[Subject]]:
        """The arms, started in random order."""
        subjects = [Subject(arm) for arm in self.random.sample(arms, len(arms))]
        self._subjects += subjects
        try:
            _require_unchanged(arms)
            at_once(subjects, Subject.start)
            yield subjects
        finally:
            at_once(subjects, lambda subject: subject.launch.close())
        _require_unchanged(arms)

    def record(
        self,
        subject: Subject,
        subtest: str,
        readings: Sequence[Reading],
        flags: Iterable[str] = (),
        *,
        group: int = 0,
        replicate: int = 0,
        factors: Mapping[str, int | str] | None = None,
    ) -> None:
        self.samples += [
            rows.Sample(
                launch=subject.id,
                round=self.round,
                group=group,
                replicate=replicate,
                arm=subject.arm.name,
                factors=dict(factors or {}),
                subtest=subtest,
                flags=sorted(flags),
                **asdict(reading),
            )
            for reading in readings
        ]

    def launches(self, blamed: Blamed | None = None) -> list[rows.Launch]:
        def outcome(subject: Subject) -> dict[str, Any]:
            if not blamed or subject is not blamed.subject:
                return {"outcome": "discarded" if blamed else "ok"}
            return {"outcome": "mismatch" if isinstance(blamed.error, Unverified) else "failed", "error": str(blamed)}

        seconds = round(time.monotonic() - self._clock, 3)
        return [
            rows.Launch(
                id=subject.id,
                round=self.round,
                attempt=self.number,
                arm=subject.arm.name,
                mitigations=sorted(subject.arm.mitigations),
                settings=asdict(subject.arm.settings),
                engine=subject.arm.engine.identity(),
                wanted=subject.arm.wanted,
                observed=dict(subject.observed),
                started=self._started,
                seconds=seconds,
                **outcome(subject),
            )
            for subject in self._subjects
        ]


def _require_unchanged(arms: Sequence[Arm]) -> None:
    for arm in arms:
        arm.engine.fingerprint.require_unchanged()
