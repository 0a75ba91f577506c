"""Runs each subtest under every arm, by the same iterations, and saves the code as jitdump."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from jitasm import jitdump, trace
from jitcost.attempt import Attempt, Subject, at_once, call_all
from jitcost.capture.watching import Watched
from jitcost.protocols import grouping, warming
from jitcost.study.arms import Arm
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


def _exercise(watched: dict[Subject, Watched], part: int, share: float, windows: int) -> None:
    subjects = list(watched)

    def run(iterations: int, wanted: int = 0) -> None:
        at_once(subjects, lambda subject: watched[subject].run(part, iterations, wanted))

    call_all(subjects, "setup", part=part)
    iterations = warming.iterations_in(_BATCH_SECONDS * share, warming.warm_up(subjects, share, run))
    run(iterations)
    for _ in range(_MAX_BATCHES):
        if all(len(each.windows) >= windows for each in watched.values()):
            break
        run(iterations, windows)
    call_all(subjects, "teardown", part=part)


def _save(each: Watched, subtest: str, folder: Path) -> Saved:
    subject = each.subject
    file = folder / quote(subject.arm.name, safe="+").replace(".", "%2E") / f"{quote(subtest, safe='')}.jitdump"
    with subject.answerable():
        blobs = each.recorder.collect()
    file.parent.mkdir(exist_ok=True)
    with file.open("wb") as stream:
        jitdump.write(stream, blobs, pid=subject.page.pid)
    if each.windows:
        trace.save(trace.beside(file), each.windows)
    return Saved(subject.arm.name, subtest, file, each.recorder.accounting())


def _subtest(
    attempt: Attempt, subjects: Sequence[Subject], workload: Workload, name: str, windows: int
) -> list[Watched]:
    at_once(subjects, lambda subject: subject.open(workload.content([name]), name))
    watched = {subject: Watched(subject, attempt.random) for subject in subjects}
    parts = len(call_all(subjects, "parts", subtest=name)[0])
    for part in range(parts):
        _exercise(watched, part, 1 / parts, math.ceil(windows * (part + 1) / parts))
    return list(watched.values())


def capture(attempt: Attempt, arms: Sequence[Arm], workload: Workload, windows: int, folder: Path) -> list[Saved]:
    """`windows` is for each arm and subtest."""
    saved: dict[tuple[str, str], Saved] = {}
    recordable = [arm.capturing() for arm in arms]
    for group in grouping.split(recordable, grouping.capacity(recordable), attempt.random):
        with attempt.launched(group) as subjects:
            for index, name in enumerate(workload.subtests):
                attempt.report(index / len(workload.subtests), name)
                for each in _subtest(attempt, subjects, workload, name, windows):
                    saved[each.subject.arm.name, name] = _save(each, name, folder)
    return [saved[arm.name, name] for arm in arms for name in workload.subtests]
