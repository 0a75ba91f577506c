"""Runs each subtest under every arm, by the same iterations, and saves the code as jitdump."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from jitasm import CaptureError, jitdump, trace
from jitasm.naming import Layout
from jitasm.process import machine_of
from jitasm.sites import HORIZON
from jitcost.arms import naming
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session, at_once, call_all
from jitcost.capture.document import arm_folder
from jitcost.capture.exact import Exact, Found
from jitcost.capture.watching import Watched
from jitcost.core.events import Listener, Working
from jitcost.engines.base import Engine
from jitcost.harness.page import Content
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


def _exercise(watched: dict[Session, Watched], part: int, share: float, windows: int, chance: random.Random) -> None:
    sessions = list(watched)

    def run(iterations: int, wanted: int = 0) -> None:
        at_once(sessions, lambda session: watched[session].run(part, iterations, wanted, chance))

    call_all(sessions, "setup", part=part)
    seconds = warming.warm_up(sessions, share, run, lambda: max(each.held_seconds for each in watched.values()))[0]
    iterations = warming.iterations_in(_BATCH_SECONDS * share, seconds)
    run(iterations)
    for _ in range(_MAX_BATCHES):
        if all(len(each.counting) >= windows for each in watched.values()):
            break
        run(iterations, windows)
    call_all(sessions, "teardown", part=part)


@dataclass(frozen=True)
class Native:
    """Runs pages as they are, and steps through that many windows of each."""

    chance: random.Random
    windows: int = 0
    horizon: int = HORIZON

    def prepared(self, arm: Arm) -> Arm:
        return arm

    def measure(self, layouts: dict[Session, Layout | None], content: Content, subtest: str) -> dict[Session, Found]:
        sessions, found = list(layouts), {}
        at_once(sessions, lambda session: session.open(content, subtest))
        watched = {session: Watched(session, layouts[session], self.horizon) for session in sessions}
        parts = len(call_all(sessions, "parts", subtest=subtest)[0])
        for part in range(parts):
            _exercise(watched, part, 1 / parts, math.ceil(self.windows * (part + 1) / parts), self.chance)
        for session, each in watched.items():
            with session.naming_failures():
                owners = each.owners(content.scripts)
            counted = each.counting.counted(owners) if len(each.counting) else None
            found[session] = Found(owners.blobs, counted, each.recorder.accounting())
        return found


def _save(session: Session, found: Found, subtest: str, folder: Path) -> Saved:
    file = arm_folder(folder, session.arm.name) / f"{quote(subtest, safe='')}.jitdump"
    file.parent.mkdir(exist_ok=True)
    with file.open("wb") as stream:
        jitdump.write(stream, found.blobs, machine_of(session.page.pid).architecture, session.page.pid)
    if found.counted:
        found.counted.code_sha256 = trace.digest(found.blobs)
        trace.beside(file).write_text(found.counted.model_dump_json(), encoding="utf-8")
    return Saved(session.arm.name, subtest, file, found.accounting)


def capture(
    attempt: Attempt, arms: Sequence[Arm], workload: Workload, method: Native | Exact, folder: Path, tell: Listener
) -> tuple[list[Saved], list[str]]:
    """With notes."""
    names = Names()
    saved: dict[tuple[str, str], Saved] = {}
    recordable = [method.prepared(arm.capturing()) for arm in arms]
    for group in grouping.split(recordable, grouping.capacity(recordable), attempt.random):
        with attempt.launched(group) as sessions:
            for session in sessions:
                names.learn(session)
            layouts = {session: names.layouts[session.arm.engine] for session in sessions}
            for index, name in enumerate(workload.subtests):
                tell(Working("capture", name, index / len(workload.subtests)))
                for session, found in method.measure(layouts, workload.content([name]), name).items():
                    saved[session.arm.name, name] = _save(session, found, name, folder)
    return [saved[arm.name, name] for arm in arms for name in workload.subtests], names.notes
