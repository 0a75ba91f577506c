"""Speedometer 3 and JetStream 3 as their own drivers run them, and Speedometer in iterations."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar
from urllib.parse import quote

from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.paths import PAGE
from jitcost.core.readings import Reading
from jitcost.harness.page import Content, Page
from jitcost.harness.sites import Folder
from jitcost.setup import repositories
from jitcost.workloads.base import Launcher, Workload, checked_scores, choose_subtests

_CODE_SUFFIXES = (".html", ".js", ".mjs", ".wasm")


def _is_source_folder(name: str) -> bool:
    return not name.startswith(".") and name not in ("node_modules", "results")


def _code_files(root: Path) -> Iterator[Path]:
    """Yields the files of a checkout that hold its code, in a fixed order."""
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(filter(_is_source_folder, subfolders))
        for name in sorted(names):
            file = Path(folder, name)
            if file.suffix in _CODE_SUFFIXES and file.is_file():
                yield file


class Suite(Workload):
    """Runs a checkout of a benchmark suite in the suite's own page."""

    protocols: ClassVar[tuple[str, ...]] = ("official",)
    needs_browser = True
    whole_needs_browser = True
    whole_seconds = 5.0

    #: Its name after --workload, and of its script in driver/page/.
    key: ClassVar[str]
    repository: ClassVar[repositories.Repository]
    #: The file that lists its tests.
    catalogue: ClassVar[str]
    #: The query parameter that chooses among its tests.
    parameter: ClassVar[str]
    isolated: ClassVar[bool] = False

    def __init__(self, argument: str, subtests: Sequence[str]) -> None:
        if not argument and "paired" in self.protocols:
            argument = str(self.repository.checkout())
        self._root = Path(argument).absolute()
        advice = (
            f"Give a checkout of the branch {self.repository.branch} of {self.title}, "
            f"or have jitcost fetch it with --workload {self.key}3."
        )
        if not argument:
            raise BadInput(advice)
        if not all((self._root / name).is_file() for name in (self.catalogue, "index.html")):
            raise BadInput(f"{argument} has no {self.catalogue} or no index.html. {advice}")
        self.fingerprint = Fingerprint(_code_files(self._root))
        self.sha256 = self.fingerprint.sha256
        self.subtests = list(subtests)

    def content(self, subtests: Sequence[str]) -> Content:
        return self.whole_content(subtests)

    def whole_content(self, subtests: Sequence[str]) -> Content:
        page = "index.html"
        if subtests:
            names = quote(",".join(subtests), safe=",")
            page += f"?{self.parameter}={names}"
        return Content([PAGE / f"{self.key}.js"], Folder(self._root), page, isolated=self.isolated)

    def require_steps(self, command: str) -> None:
        if "paired" not in self.protocols:
            raise BadInput(
                f"{command} needs to run the suite one iteration at a time. "
                f"Give --workload {self.key}3:{self._root}"
            )

    def try_on(self, launch: Launcher) -> None:
        with launch() as session:
            try:
                session.open(self.content([]), self.title)
                runs_by_default: dict[str, bool] = session.page.call("list")
            except LaunchFailure as failure:
                raise BadInput(f"{self._root} does not load as {self.title}: {failure}") from None
        usual = [name for name, runs in runs_by_default.items() if runs]
        self.subtests = choose_subtests(self.subtests or usual, list(runs_by_default))
        self.partial = any(name not in self.subtests for name in usual)


class Speedometer(Suite):
    """Runs Speedometer by its own driver, and keeps its own total beside each suite's score."""

    title = "Speedometer 3"
    repository = repositories.SPEEDOMETER
    key = "speedometer"
    catalogue = "resources/tests.mjs"
    parameter = "suites"

    def run_whole(self, page: Page) -> dict[str, list[Reading]]:
        readings = super().run_whole(page)
        total = checked_scores(page.result, ["total"])["total"]
        return readings | {"total": [Reading("speedometer_score", "points", total, "higher")]}


class SpeedometerInSteps(Speedometer):
    """Runs single iterations, each of them one suite's timed steps in a freshly loaded frame."""

    protocols = Workload.protocols
    #: A single suite's interval is then 1.5 times as wide, and a fifth round takes long.
    least_cells = 4

    def __init__(self, argument: str, subtests: Sequence[str]) -> None:
        super().__init__(argument, subtests)
        self._site = Folder(self._root)

    def content(self, subtests: Sequence[str]) -> Content:
        return Content([PAGE / "speedometer.js"], self._site, compiles_anew=True, renders=True)

    def cell_seconds(self, subtest: str) -> float:
        return 1.2


class JetStream(Suite):
    """Runs JetStream by its own driver.

    JetStream's total is the geometric mean of its tests' scores, which is the total that is shown.
    """

    title = "JetStream 3"
    repository = repositories.JETSTREAM
    key = "jetstream"
    catalogue = "JetStreamDriver.js"
    parameter = "test"
    isolated = True
    #: Its total needs no more than the fewest rounds, each of which takes minutes.
    least_cells = 1

    def may_use_wasm(self) -> bool:
        return True
