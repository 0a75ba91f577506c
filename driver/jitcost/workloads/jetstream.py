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
from specctl.tree import Tree

#: Its parts are each a JetStreamPart of driver/page/globals.d.ts.
_Test = TypedDict(
    "_Test",
    {
        "name": str,
        "tags": list[str],
        "files": list[str],
        "has_iterations": bool,
        "parts": list[dict[str, Any]],
    },
)
#: This test takes as long as twenty others, so it runs in every other block.
_SLOW = "WSL"


class _Trial(Instrument[float]):
    """Runs a test briefly, to see whether it passes its own check, and times one iteration for the forecast."""

    def warm_up(self, part: Part) -> None:
        if not part.content.cold:
            part.run(1)

    def read(self, part: Part) -> float:
        part.prepare()
        began = time.monotonic()
        part.run(1)
        return time.monotonic() - began


class _Times(NamedTuple):
    """These are the seconds of a test's whole trial, and of one iteration of all its benchmarks."""

    trial: float = 0.5
    iteration: float = 0.03


class JetStreamInSteps(JetStream):
    protocols = Workload.protocols
    needs_browser = False

    def __init__(self, argument: str, subtests: Sequence[str]) -> None:
        super().__init__(argument, subtests)
        #: This holds the compressed files, inflated. A reaper removes it.
        self._inflated = Tree()
        self._tests = self._catalogue()
        self._by_default = [name for name, test in self._tests.items() if "default" in test["tags"]]
        self._is_choice = bool(subtests)
        self.subtests = choose_subtests(subtests or self._by_default, list(self._tests))
        self._left_out: dict[str, str] = {}
        self._times: dict[str, _Times] = {}
        for name in self.subtests:
            if missing := [
                file for file in self._tests[name]["files"] if not (self._root / file).is_file()
            ]:
                self._leave_out(
                    name, "the checkout lacks their files", f"{self._root / missing[0]} is missing"
                )
            elif not self._tests[name]["has_iterations"]:
                self._leave_out(
                    name,
                    "they have no iterations",
                    "it has no iterations. Use --workload jetstream:DIR",
                )
        self._site = Folder(self._root, self._inflate())

    def _catalogue(self) -> dict[str, _Test]:
        command = [
            Path(NODE),
            ROOT / "driver" / "modules" / "jetstream.cjs",
            self._root,
            self._inflated.folder,
        ]
        done = subprocess.run(command, env=environment(), capture_output=True, encoding="utf-8")
        if done.returncode:
            said = next(
                (line for line in done.stderr.splitlines() if "Error: " in line), done.stderr
            )
            raise BadInput(
                f"{self._root} does not load as {self.title}:{quoted(said, 4)}\n"
                f"Give a checkout of its branch {self.repository.branch}."
            )
        return {
            test["name"]: test
            for test in sorted(json.loads(done.stdout), key=lambda test: test["name"].lower())
        }

    def _inflate(self) -> dict[str, Path]:
        """Writes out the chosen tests' compressed files, and returns them by their plain names."""
        files = {
            file
            for name in self.subtests
            for file in self._tests[name]["files"]
            if file.endswith(".z")
        }
        copies = {
            name: self._inflated.folder / name
            for name in (file.removesuffix(".z") for file in files)
        }
        for name, copy in copies.items():
            if not copy.resolve().is_relative_to(self._inflated.folder.resolve()):
                raise BadInput(f"{self._root} names {name}.z, which lies outside it.")
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                copy.write_bytes(zlib.decompress((self._root / f"{name}.z").read_bytes()))
            except zlib.error as error:
                raise BadInput(
                    f"{self._root / name}.z is damaged ({error}). Check it out again."
                ) from None
        return copies

    def _leave_out(self, name: str, reason: str, cause: str) -> None:
        """A test that the user named is refused with its `cause`. The others are listed by their `reason`."""
        if self._is_choice or len(self.subtests) == 1:
            raise FailedSubtest(name, f"{name} of {self.title} cannot run: {cause}.")
        self.subtests = [each for each in self.subtests if each != name]
        self._left_out[name] = reason

    def _has_workers(self, name: str) -> bool:
        return "workertests" in self._tests[name]["tags"]

    def _runs_once(self, name: str) -> bool:
        return all(
            part["inTwoSteps"] or part["iterations"] == 1 for part in self._tests[name]["parts"]
        )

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
        return 0.4 + self._times.get(subtest, _Times()).trial

    def pace(self, subtest: str) -> Pace:
        """The iterations are those of JetStream's score Average: all after the first, on a machine of any speed."""
        if self.cold or self._runs_once(subtest):
            return Pace.usual()
        iterations = self._tests[subtest]["parts"][0]["iterations"] - 1
        seconds = iterations * self._times.get(subtest, _Times()).iteration
        return Pace(0, 0, seconds, warm_up_iterations=1, measured_iterations=iterations)

    def run_whole(self, page: Page) -> dict[str, list[Reading]]:
        """Beside each test's score it gives the part of it that single iterations stand for."""
        readings = super().run_whole(page)
        averages = checked_scores(page.result["averages"], self.subtests)
        for name, average in averages.items():
            readings[name].append(Reading("average_score", "points", average, "higher"))
        return readings

    def _try(self, session: Session, name: str) -> None:
        """A test that has passed in a build is not tried there again."""
        engine = session.arm.engine
        if self._has_workers(name) and not engine.is_browser:
            self._leave_out(
                name, "they need a browser", f"it needs a browser, and {engine.title} is a shell"
            )
            return
        passed = (
            cache.root()
            / f"jetstream-trial-{cache.digest(VERSION, engine.fingerprint.sha256, str(self.sha256))}"
        )
        record = passed / f"{cache.digest(name)}.json"
        if not (record.exists() and record.stat().st_size):
            began = time.monotonic()
            try:
                iterations = cell.run(_Trial(), [session], self.content([name]), name)
            except SessionFailed as failure:
                build = f"{engine.title} {engine.version}"
                self._leave_out(
                    name, f"they fail in {build}", f"it fails in {build} with {cause_of(failure)}"
                )
                return
            passed.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps(_Times(time.monotonic() - began, sum(iterations))))
        self._times[name] = _Times(*json.loads(record.read_text()))

    def try_on(self, launch: Launcher) -> None:
        with launch() as session:
            for name in self.subtests:
                self._try(session, name)
        self.partial = any(name not in self.subtests for name in self._by_default)
        ran = sum(name in self.subtests for name in self._by_default)
        self.notes = (
            [f"This is {ran} of the {len(self._by_default)} tests that JetStream runs."]
            if self.partial
            else []
        )
        self.notes += [
            f"Left out, because {reason}: {', '.join(name for name, own in self._left_out.items() if own == reason)}."
            for reason in dict.fromkeys(self._left_out.values())
        ]

    def meaning(self) -> list[str]:
        score = (
            "First, the first iteration"
            if self.cold
            else "Average, all of its iterations after the first"
        )
        lines = [f"The figure stands for JetStream's score {score}."]
        once = [name for name in self.subtests if self._runs_once(name)]
        if once and not self.cold:
            lines.append(f"These have no Average, and their one run is timed: {', '.join(once)}.")
        if threaded := list(filter(self._has_workers, self.subtests)):
            lines.append(
                f"All threads are measured in the tests with Workers: {', '.join(threaded)}."
            )
        return lines
