"""What a workload is: it names its subtests, says what a page needs to run them, and checks their results."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from types import MappingProxyType
from typing import ClassVar

from jitcost.arms.cell import Pace
from jitcost.arms.session import Session, SessionFailed
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.inputs import pick
from jitcost.core.readings import Reading
from jitcost.harness.page import Content, Page
from jitstats.warnings import Notice

#: Launches an engine, for questions and never for samples.
Launcher = Callable[[], AbstractContextManager[Session]]


class FailedSubtest(BadInput):
    """A subtest that cannot be left out failed its trial."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Workload(ABC):
    title: str
    sha256: str | None = None
    #: Of the files that are the user's own.
    fingerprint = Fingerprint()
    #: The protocols that can run it, the default first.
    protocols: ClassVar[tuple[str, ...]] = ("paired", "turns", "official")
    #: The second holds where only a run by its own driver needs one.
    needs_browser = whole_needs_browser = False
    #: Whether first iterations are measured. The plan sets it.
    cold = False
    #: Whether its work is on other threads too. A trial may find that out.
    threaded = False
    #: The metric of a whole run that score loss is computed from.
    whole_metric = "score"
    #: With this many cells, a single subtest's interval is a third wider than a known variance
    #: would make it. With three it is twice as wide.
    least_cells: ClassVar[int] = 5
    #: A guess at one subtest's share of a whole run, for the forecast.
    whole_seconds: ClassVar[float] = 2.4

    #: Those chosen, in the workload's own order.
    subtests: list[str]
    #: Named sets of subtests that get a geometric mean.
    groups: Mapping[str, list[str]] = MappingProxyType({})
    #: What it cannot measure here, with the reasons.
    unavailable: Mapping[str, str] = MappingProxyType({})
    notes: Sequence[str] = ()
    #: What a trial found that the figure does not cover.
    warnings: Sequence[Notice] = ()
    #: The digests of the user's files that `sha256` leaves out.
    inputs: Mapping[str, str] = MappingProxyType({})
    #: Whether it has subtests that were not chosen.
    partial = False
    #: The core counts to run at. None leaves it all CPUs.
    cores: Sequence[int | None] = (None,)

    @abstractmethod
    def content(self, subtests: Sequence[str]) -> Content: ...

    def whole_content(self, subtests: Sequence[str]) -> Content:
        """Returns what a page needs to run them as the workload's authors do."""
        return self.content(subtests)

    def may_use_wasm(self) -> bool:
        """It is false only where the chosen subtests surely have none."""
        return False

    def meaning(self) -> list[str]:
        """Says what a figure from its single iterations stands for, where that is not plain."""
        return []

    def try_on(self, launch: Launcher) -> None:  # noqa: B027 - optional
        """Before a study, settle whatever takes an engine to know. Raises BadInput."""

    def require_steps(self, command: str) -> None:
        """Refuses a command that needs single iterations, unless there are any."""
        if "paired" not in self.protocols:
            raise BadInput(f"{self.title} cannot be run step by step, which {command} needs.")

    def require_unchanged(self) -> None:
        """After each cell. Raises BadInput."""
        self.fingerprint.require_unchanged()

    def label(self, subtest: str) -> str:
        """For messages."""
        return subtest

    def replicates(self, subtest: str) -> float:
        """Returns its cells in each block, where a half is one in every other. Its weight stays the same."""
        return 1

    def pace(self, subtest: str) -> Pace:
        """Returns how long a timed cell warms up and measures."""
        return Pace.usual()

    def is_uneven(self, subtest: str) -> bool:
        """Tells whether it is known to differ much from one process to the next."""
        return False

    def cell_seconds(self, subtest: str) -> float:
        """A guess at the wall time that one arm adds to a cell, for the forecast."""
        return 0.55

    def score_names(self) -> list[str]:
        """What a whole run reports."""
        return self.subtests

    def run_whole(self, page: Page) -> dict[str, list[Reading]]:
        """Run it as its authors do, and return the readings by score name."""
        page.send("whole", subtests=self.subtests)
        scores = checked_scores(
            page.receive(page.timeout * (4 + len(self.subtests))), self.score_names()
        )
        return {
            name: [Reading("score", "points", score, "higher")] for name, score in scores.items()
        }

    def cautions(self, compile_asm_js: Mapping[str, bool]) -> list[Notice]:
        """Where its subtests cannot be compared between these engines."""
        return []


def cause_of(failure: SessionFailed) -> str:
    """Returns a page's own words for a failure in a trial, without the command that met it."""
    return re.sub(r'^"\w+" failed with (Error: )?', "", str(failure.cause)).rstrip(".")


def choose_subtests(asked: Sequence[str], available: Sequence[str]) -> list[str]:
    chosen = {pick("subtest", name, available) for name in asked}
    return [name for name in available if name in chosen or not chosen]


def checked_scores(reported: Mapping[str, object], names: Sequence[str]) -> dict[str, float]:
    """A run is valid only if every score is there, finite and above zero. Suites print totals regardless."""
    scores = {}
    for name in names:
        try:
            scores[name] = float(str(reported.get(name)))
        except ValueError:
            scores[name] = math.nan
        if not 0 < scores[name] < math.inf:
            said = f'"{reported[name]}"' if name in reported else "no score"
            hint = (
                " A coarse timer does this to latencies."
                if name not in reported and "Latency" in name
                else ""
            )
            raise LaunchFailure(f"the run is invalid: {name} gave {said}.{hint}")
    return scores
