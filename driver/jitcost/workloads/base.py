"""What a workload is: it names its subtests, says what a page needs, and checks the results."""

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

#: A whole run may take one timeout for each subtest, and this many more.
_EXTRA_TIMEOUTS = 4


class FailedSubtest(BadInput):
    """A subtest that cannot be left out failed its trial."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Workload(ABC):
    """Describes the code that is measured, for the plan and the protocols."""

    title: str
    sha256: str | None = None
    #: The fingerprint of the files that are the user's own.
    fingerprint = Fingerprint()
    #: The protocols that can run it, the default first.
    protocols: ClassVar[tuple[str, ...]] = ("paired", "turns", "official")
    needs_browser = False
    #: Whether a run by its own driver needs a browser, even if single iterations do not.
    whole_needs_browser = False
    #: Whether first iterations are measured. The plan sets it.
    cold = False
    #: Whether its work is on other threads too. A trial may find that out.
    threaded = False
    #: Whether every iteration is known to do the same work, so that only the JIT can speed it up.
    has_fixed_work = False
    #: The metric of a whole run that score loss is computed from.
    whole_metric = "score"
    #: With this many cells, a single subtest's interval is a third wider than a known variance
    #: would make it. With three it is twice as wide.
    least_cells: ClassVar[int] = 5
    #: A guess at one subtest's share of a whole run, for the forecast.
    whole_seconds: ClassVar[float] = 2.4

    #: The chosen subtests, in the workload's own order.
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
    def content(self, subtests: Sequence[str]) -> Content:
        """Returns what a page needs to run single iterations of those subtests."""

    def whole_content(self, subtests: Sequence[str]) -> Content:
        """Returns what a page needs to run those subtests as the workload's authors do."""
        return self.content(subtests)

    def may_use_wasm(self) -> bool:
        """Returns False only if the chosen subtests surely have no WebAssembly."""
        return False

    def meaning(self) -> list[str]:
        """Says what a figure from single iterations stands for, where that is not plain."""
        return []

    def try_on(self, launch: Launcher) -> None:  # noqa: B027 - optional
        """Settles, before a study, whatever takes an engine to know. Raises BadInput."""

    def require_steps(self, command: str) -> None:
        """Refuses a command that needs single iterations, if the workload has none."""
        if "paired" not in self.protocols:
            raise BadInput(
                f"{self.title} cannot be run one iteration at a time, which {command} needs. "
                "Choose another --workload."
            )

    def require_unchanged(self) -> None:
        """Raises BadInput if one of the user's files has changed. It is called after each cell."""
        self.fingerprint.require_unchanged()

    def label(self, subtest: str) -> str:
        """Returns the name of a subtest in messages."""
        return subtest

    def replicates(self, subtest: str) -> float:
        """Returns how many cells a subtest has in each round. Its weight stays the same.

        A half means one cell in every other round.
        """
        return 1

    def pace(self, subtest: str) -> Pace:
        """Returns how long a timed cell warms up and measures."""
        return Pace.usual()

    def is_uneven(self, subtest: str) -> bool:
        """Tells whether a subtest is known to differ much from one process to the next."""
        return False

    def cell_seconds(self, subtest: str) -> float:
        """Guesses the wall time that one arm adds to a cell, for the forecast."""
        return 0.55

    def score_names(self) -> list[str]:
        """Returns the names of the scores that a whole run reports."""
        return self.subtests

    def run_whole(self, page: Page) -> dict[str, list[Reading]]:
        """Runs the workload as its authors do, and returns the readings by score name."""
        page.send("whole", subtests=self.subtests)
        reported = page.receive(page.timeout * (_EXTRA_TIMEOUTS + len(self.subtests)))
        scores = checked_scores(reported, self.score_names())
        return {
            name: [Reading("score", "points", score, "higher")] for name, score in scores.items()
        }

    def cautions(self, compile_asm_js: Mapping[str, bool]) -> list[Notice]:
        """Warns of subtests that cannot be compared between the engines of a study.

        `compile_asm_js` tells, by each engine's title, whether it has a compiler for asm.js.
        """
        return []


def cause_of(failure: SessionFailed) -> str:
    """Returns a page's own words for a failure in a trial, without the command that met it."""
    return re.sub(r'^"\w+" failed with (Error: )?', "", str(failure.cause)).rstrip(".")


def choose_subtests(asked: Sequence[str], available: Sequence[str]) -> list[str]:
    """Returns the subtests that were asked for, or else all, in the order of `available`."""
    if not asked:
        return list(available)
    chosen = {pick("subtest", name, available) for name in asked}
    return [name for name in available if name in chosen]


def _checked_score(reported: Mapping[str, object], name: str) -> float:
    if name not in reported:
        hint = " A coarse timer can cause this in latency scores." if "Latency" in name else ""
        raise LaunchFailure(f"the run is invalid: {name} gave no score.{hint}")
    try:
        score = float(str(reported[name]))
    except ValueError:
        score = math.nan
    if not 0 < score < math.inf:
        raise LaunchFailure(f'the run is invalid: {name} gave "{reported[name]}".')
    return score


def checked_scores(reported: Mapping[str, object], names: Sequence[str]) -> dict[str, float]:
    """Returns the named scores, if every one is there, finite and above zero.

    Otherwise the run is invalid. The suites themselves print a total regardless.
    """
    return {name: _checked_score(reported, name) for name in names}
