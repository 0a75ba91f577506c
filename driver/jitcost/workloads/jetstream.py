"""JetStream 3, one iteration at a time: its tests as data, and which of them can run here."""

import json
import subprocess
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from jitcost.arms import cell
from jitcost.arms.cell import Instrument, Pace, Part
from jitcost.arms.session import Session, SessionFailed
from jitcost.core.errors import BadInput, quoted
from jitcost.core.paths import NODE, PAGE, ROOT, VERSION
from jitcost.core.readings import Reading
from jitcost.engines.base import Engine
from jitcost.harness.page import Content, Page
from jitcost.harness.programs import environment
from jitcost.harness.sites import Folder
from jitcost.setup import cache
from jitcost.workloads.base import (
    FailedSubtest,
    Launcher,
    Workload,
    cause_of,
    checked_scores,
    choose_subtests,
)
from jitcost.workloads.suites import JetStream
from jitstats.store.files import write_whole
from specctl.tree import Tree

#: This test takes as long as twenty others, so it runs in every other round.
_SLOW = "WSL"
#: A guess at what one arm adds to a cell beyond the time of the test's trial, for the forecast.
_CELL_OVERHEAD_SECONDS = 0.4


class _Test(TypedDict):
    """What driver/modules/jetstream.cjs says of one test."""

    name: str
    tags: list[str]
    files: list[str]
    has_iterations: bool
    #: Each part is a JetStreamPart of driver/page/globals.d.ts.
    parts: list[dict[str, Any]]


class _JetStreamTrial(Instrument[float]):
    """Runs a test briefly to see whether it passes its own check, and times one iteration."""

    def warm_up(self, part: Part) -> None:
        if not part.content.cold:
            part.run(1)

    def read(self, part: Part) -> float:
        part.prepare()
        began = time.monotonic()
        part.run(1)
        return time.monotonic() - began


class _TrialSeconds(NamedTuple):
    """The times that the forecast uses for a test. The defaults hold until it has been tried."""

    whole_trial: float = 0.5
    #: The time of one iteration of all its parts.
    iteration: float = 0.03


class JetStreamInSteps(JetStream):
    """Runs single iterations of JetStream's tests, in a browser or a shell."""

    protocols = Workload.protocols
    needs_browser = False

    def __init__(self, argument: str, subtests: Sequence[str]) -> None:
        super().__init__(argument, subtests)
        #: The folder for the compressed files, once inflated. A reaper removes it.
        self._inflated = Tree()
        self._tests = self._read_tests()
        self._by_default = [name for name, test in self._tests.items() if "default" in test["tags"]]
        self._are_named = bool(subtests)
        self.subtests = choose_subtests(subtests or self._by_default, list(self._tests))
        #: The tests that are left out, by the reason.
        self._left_out: dict[str, list[str]] = {}
        self._seconds: dict[str, _TrialSeconds] = {}
        for name in self.subtests:
            self._check_without_engine(name)
        self._site = Folder(self._root, self._inflate())

    def _read_tests(self) -> dict[str, _Test]:
        """Asks the checkout's own driver for its tests, and returns them in alphabetical order."""
        script = ROOT / "driver" / "modules" / "jetstream.cjs"
        command = [Path(NODE), script, self._root, self._inflated.folder]
        done = subprocess.run(command, env=environment(), capture_output=True, encoding="utf-8")
        if done.returncode:
            errors = [line for line in done.stderr.splitlines() if "Error: " in line]
            cause = errors[0] if errors else done.stderr
            raise BadInput(
                f"{self._root} does not load as {self.title}:{quoted(cause, 4)}\n"
                f"Give a checkout of its branch {self.repository.branch}."
            )
        tests = sorted(json.loads(done.stdout), key=lambda test: test["name"].lower())
        return {test["name"]: test for test in tests}

    def _check_without_engine(self, name: str) -> None:
        test = self._tests[name]
        files = [self._root / file for file in test["files"]]
        missing = [file for file in files if not file.is_file()]
        if missing:
            self._leave_out(name, "the checkout lacks their files", f"{missing[0]} is missing")
        elif not test["has_iterations"]:
            cause = "it cannot be run one iteration at a time. Use --workload jetstream:DIR"
            self._leave_out(name, "they cannot be run one iteration at a time", cause)

    def _inflate_file(self, plain_name: str) -> Path:
        copy = self._inflated.folder / plain_name
        if not copy.resolve().is_relative_to(self._inflated.folder.resolve()):
            raise BadInput(f"{self._root} refers to {plain_name}.z, which is outside that folder.")
        copy.parent.mkdir(parents=True, exist_ok=True)
        compressed = self._root / f"{plain_name}.z"
        try:
            copy.write_bytes(zlib.decompress(compressed.read_bytes()))
        except zlib.error as error:
            raise BadInput(f"{compressed} is damaged ({error}). Check it out again.") from None
        return copy

    def _inflate(self) -> dict[str, Path]:
        """Writes out the chosen tests' compressed files, and returns them by their plain names."""
        files = {file for name in self.subtests for file in self._tests[name]["files"]}
        plain_names = [file.removesuffix(".z") for file in files if file.endswith(".z")]
        return {name: self._inflate_file(name) for name in plain_names}

    def _leave_out(self, name: str, reason: str, cause: str) -> None:
        """Drops a test, to be listed in a note under its `reason`.

        A test that the user named, or the last one left, is refused with its `cause` instead.
        """
        if self._are_named or len(self.subtests) == 1:
            raise FailedSubtest(name, f"{name} of {self.title} cannot run: {cause}.")
        self.subtests = [other for other in self.subtests if other != name]
        self._left_out.setdefault(reason, []).append(name)

    def _has_workers(self, name: str) -> bool:
        return "workertests" in self._tests[name]["tags"]

    def _runs_once(self, name: str) -> bool:
        parts = self._tests[name]["parts"]
        return all(part["inTwoSteps"] or part["iterations"] == 1 for part in parts)

    def content(self, subtests: Sequence[str]) -> Content:
        parts = [part for name in subtests for part in self._tests[name]["parts"]]
        return Content(
            [PAGE / "script.js", PAGE / "jetstream.js"],
            self._site,
            own={"folder": str(self._root), "parts": parts},
            threaded=any(map(self._has_workers, subtests)),
            isolated=True,
            cold=all(map(self._runs_once, subtests)),
        )

    def may_use_wasm(self) -> bool:
        return any("wasm" in self._tests[name]["tags"] for name in self.subtests)

    def replicates(self, subtest: str) -> float:
        return 0.5 if subtest == _SLOW else 1

    def cell_seconds(self, subtest: str) -> float:
        return _CELL_OVERHEAD_SECONDS + self._seconds.get(subtest, _TrialSeconds()).whole_trial

    def pace(self, subtest: str) -> Pace:
        """Returns the iterations of JetStream's score Average, on a machine of any speed.

        Those are all iterations after the first.
        """
        if self.cold or self._runs_once(subtest):
            return Pace.usual()
        iterations = self._tests[subtest]["parts"][0]["iterations"] - 1
        seconds = iterations * self._seconds.get(subtest, _TrialSeconds()).iteration
        return Pace(0, 0, seconds, warm_up_iterations=1, measured_iterations=iterations)

    def run_whole(self, page: Page) -> dict[str, list[Reading]]:
        """Gives each test's score, and the part of it that single iterations stand for."""
        readings = super().run_whole(page)
        averages = checked_scores(page.result["averages"], self.subtests)
        for name, average in averages.items():
            readings[name].append(Reading("average_score", "points", average, "higher"))
        return readings

    def _trial_record(self, engine: Engine, name: str) -> Path:
        """Returns the file in the cache that holds a test's times, once it has passed there."""
        key = cache.digest(VERSION, engine.fingerprint.sha256, str(self.sha256))
        return cache.root() / f"jetstream-trial-{key}" / f"{cache.digest(name)}.json"

    def _try(self, session: Session, name: str) -> None:
        """Tries one test, unless it has passed in that build before."""
        engine = session.arm.engine
        if self._has_workers(name) and not engine.is_browser:
            cause = f"it needs a browser, but {engine.title} is a shell"
            self._leave_out(name, "they need a browser", cause)
            return
        record = self._trial_record(engine, name)
        if not record.exists():
            began = time.monotonic()
            try:
                part_seconds = cell.run(_JetStreamTrial(), [session], self.content([name]), name)
            except SessionFailed as failure:
                build = f"{engine.title} {engine.version}"
                cause = f"it fails in {build} with {cause_of(failure)}"
                self._leave_out(name, f"they fail in {build}", cause)
                return
            seconds = _TrialSeconds(time.monotonic() - began, sum(part_seconds))
            record.parent.mkdir(parents=True, exist_ok=True)
            write_whole(record, json.dumps(seconds).encode())
        self._seconds[name] = _TrialSeconds(*json.loads(record.read_text()))

    def try_on(self, launch: Launcher) -> None:
        with launch() as session:
            for name in self.subtests:
                self._try(session, name)
        usual = self._by_default
        kept = [name for name in usual if name in self.subtests]
        self.partial = len(kept) < len(usual)
        notes = []
        if self.partial:
            notes.append(
                f"This study covers {len(kept)} of the {len(usual)} tests that JetStream runs."
            )
        for reason, names in self._left_out.items():
            notes.append(f"Left out, because {reason}: {', '.join(names)}.")
        self.notes = notes

    def meaning(self) -> list[str]:
        if self.cold:
            score = "First score, which covers the first iteration"
        else:
            score = "Average score, which covers all of its iterations after the first"
        lines = [f"The result corresponds to JetStream's {score}."]
        once = ", ".join(filter(self._runs_once, self.subtests))
        if once and not self.cold:
            lines.append(
                f"These tests have no Average score, so their single run is timed: {once}."
            )
        threaded = ", ".join(filter(self._has_workers, self.subtests))
        if threaded:
            lines.append(f"All threads are measured in the tests with Workers: {threaded}.")
        return lines
