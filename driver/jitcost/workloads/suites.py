"""Speedometer 3 and JetStream 3 as their own drivers run them, and Speedometer one iteration at a time."""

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


def _sources(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and name not in ("node_modules", "results")
        )
        files = (Path(folder, name) for name in sorted(names))
        yield from (
            file
            for file in files
            if file.suffix in (".html", ".js", ".mjs", ".wasm") and file.is_file()
        )


class Suite(Workload):
    protocols: ClassVar[tuple[str, ...]] = ("official",)
    needs_browser = whole_needs_browser = True
    whole_seconds = 5.0

    #: Its name after --workload, and of its script in driver/page/.
    key: ClassVar[str]
    repository: ClassVar[repositories.Repository]
    #: The file that lists its tests, and the query parameter that chooses among them.
    catalogue: ClassVar[str]
    parameter: ClassVar[str]
    isolated: ClassVar[bool] = False

    def __init__(self, argument: str, subtests: Sequence[str]) -> None:
        if not argument and "paired" in self.protocols:
            argument = str(self.repository.checkout())
        self._root = Path(argument).absolute()
        if not (
            argument
            and (self._root / self.catalogue).is_file()
            and (self._root / "index.html").is_file()
        ):
            found = f"{argument} has no {self.catalogue} or no index.html. " if argument else ""
            raise BadInput(
                f"{found}Give a checkout of the branch {self.repository.branch} of {self.title}, or have jitcost "
                f"fetch it with --workload {self.key}3."
            )
        self.fingerprint = Fingerprint(_sources(self._root))
        self.sha256 = self.fingerprint.sha256
        self.subtests = list(subtests)

    def content(self, subtests: Sequence[str]) -> Content:
        return self.whole_content(subtests)

    def whole_content(self, subtests: Sequence[str]) -> Content:
        query = f"?{self.parameter}={quote(','.join(subtests), safe=',')}" if subtests else ""
        return Content(
            [PAGE / f"{self.key}.js"],
            Folder(self._root),
            f"index.html{query}",
            isolated=self.isolated,
        )

    def require_steps(self, command: str) -> None:
        if "paired" not in self.protocols:
            raise BadInput(
                f"{command} needs single iterations. Give --workload {self.key}3:{self._root}"
            )

    def try_on(self, launch: Launcher) -> None:
        with launch() as session:
            try:
                session.open(self.content([]), self.title)
                by_default: dict[str, bool] = session.page.call("list")
            except LaunchFailure as failure:
                raise BadInput(f"{self._root} does not load as {self.title}: {failure}") from None
        asked = self.subtests or [name for name, runs in by_default.items() if runs]
        self.subtests = choose_subtests(asked, list(by_default))
        self.partial = any(runs and name not in self.subtests for name, runs in by_default.items())


class Speedometer(Suite):
    title, repository = "Speedometer 3", repositories.SPEEDOMETER
    key, catalogue, parameter = "speedometer", "resources/tests.mjs", "suites"

    def run_whole(self, page: Page) -> dict[str, list[Reading]]:
        readings = super().run_whole(page)
        total = checked_scores(page.result, ["total"])["total"]
        return readings | {"total": [Reading("speedometer_score", "points", total, "higher")]}


class SpeedometerInSteps(Speedometer):
    """An iteration is one suite's timed steps, in a frame that was loaded for it."""

    protocols = Workload.protocols
    least_cells = (
        4  # A single suite's interval is then 1.5 times as wide, and a fifth round takes long.
    )

    def __init__(self, argument: str, subtests: Sequence[str]) -> None:
        super().__init__(argument, subtests)
        self._site = Folder(self._root)

    def content(self, subtests: Sequence[str]) -> Content:
        return Content([PAGE / "speedometer.js"], self._site, compiles_anew=True, renders=True)

    def cell_seconds(self, subtest: str) -> float:
        return 1.2


class JetStream(Suite):
    """Its total is the geometric mean of its tests' scores, which is the total that is shown."""

    title, repository = "JetStream 3", repositories.JETSTREAM
    key, catalogue, parameter = "jetstream", "JetStreamDriver.js", "test"
    isolated = True
    least_cells = 1  # Its total needs no more than the fewest rounds, each of which takes minutes.

    def may_use_wasm(self) -> bool:
        return True
