"""Runs each subtest under every arm, by the same iterations, and saves the code as jitdump."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from jitasm import CaptureError, jitdump, trace
from jitasm.naming import Layout
from jitasm.process import machine_of
from jitcost.arms import naming
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session, at_once, call_all
from jitcost.capture.document import arm_folder
from jitcost.capture.watching import Watched
from jitcost.core.events import Listener, Working
from jitcost.engines.base import Engine
from jitcost.protocols import warming
from jitcost.run import grouping
from jitcost.run.attempt import Attempt
from jitcost.workloads.base import Workload

#: CPU seconds of one batch of iterations after the warm-up.
_BATCH_SECONDS = 0.3
#: A subtest that mostly sleeps gives few windows, however long it runs.
_MAX_BATCHES = 30


@dataclass(frozen=True)
class Saved:
    arm: str
    subtest: str
    file: Path
    accounting: dict[str, int]


class Names:
    """Where each build keeps the names of its functions."""

    def __init__(self) -> None:
        self.layouts: dict[Engine, Layout | None] = {}
        self.notes: list[str] = []

    def learn(self, session: Session) -> None:
        if (engine := session.arm.engine) not in self.layouts:
            with session.naming_failures():
                session.open(naming.CONTENT, "the canary")
                try:
                    self.layouts[engine] = naming.find_layout(session)
                except CaptureError as error:
                    self.layouts[engine] = None
                    self.notes.append(f"The code of {engine.title} {engine.version} is unnamed: {error}")


def _exercise(watched: dict[Session, Watched], part: int, share: float, windows: int) -> None:
    sessions = list(watched)

    def run(iterations: int, wanted: int = 0) -> None:
        at_once(sessions, lambda session: watched[session].run(part, iterations, wanted))

    call_all(sessions, "setup", part=part)
    iterations = warming.iterations_in(_BATCH_SECONDS * share, warming.warm_up(sessions, share, run)[0])
    run(iterations)
    for _ in range(_MAX_BATCHES):
        if all(len(each.windows) >= windows for each in watched.values()):
            break
        run(iterations, windows)
    call_all(sessions, "teardown", part=part)


def _save(each: Watched, subtest: str, scripts: Sequence[Path], folder: Path) -> Saved:
    session = each.session
    file = arm_folder(folder, session.arm.name) / f"{quote(subtest, safe='')}.jitdump"
    with session.naming_failures():
        blobs = naming.Files(session.page, scripts).shortened(each.recorder.collect())
    file.parent.mkdir(exist_ok=True)
    with file.open("wb") as stream:
        jitdump.write(stream, blobs, machine_of(session.page.pid).architecture, session.page.pid)
    if each.windows:
        trace.save(trace.beside(file), each.windows)
    return Saved(session.arm.name, subtest, file, each.recorder.accounting())


def _subtest(
    attempt: Attempt, sessions: Sequence[Session], workload: Workload, name: str, windows: int, names: Names
) -> list[Watched]:
    at_once(sessions, lambda session: session.open(workload.content([name]), name))
    watched = {session: Watched(session, attempt.random, names.layouts[session.arm.engine]) for session in sessions}
    parts = len(call_all(sessions, "parts", subtest=name)[0])
    for part in range(parts):
        _exercise(watched, part, 1 / parts, math.ceil(windows * (part + 1) / parts))
    return list(watched.values())


def capture(
    attempt: Attempt, arms: Sequence[Arm], workload: Workload, windows: int, folder: Path, tell: Listener
) -> tuple[list[Saved], list[str]]:
    """With notes. `windows` is for each arm and subtest."""
    names = Names()
    saved: dict[tuple[str, str], Saved] = {}
    recordable = [arm.capturing() for arm in arms]
    for group in grouping.split(recordable, grouping.capacity(recordable), attempt.random):
        with attempt.launched(group) as sessions:
            for session in sessions:
                names.learn(session)
            for index, name in enumerate(workload.subtests):
                tell(Working("capture", name, index / len(workload.subtests)))
                for each in _subtest(attempt, sessions, workload, name, windows, names):
                    saved[each.session.arm.name, name] = _save(each, name, workload.content([name]).scripts, folder)
    return [saved[arm.name, name] for arm in arms for name in workload.subtests], names.notes
