"""Native programs, of which each sample is one run: what `exec` and `micro` share."""

import os
import signal
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from jitcost.arms.session import Session
from jitcost.core.errors import BadInput, LaunchFailure, Unverified, quoted
from jitcost.core.readings import Reading
from jitcost.engines.base import Settings
from jitcost.harness.page import Content, Page
from jitcost.setup.python_env import users_environment
from jitcost.workloads.base import Workload
from specctl import status

#: A failure shows this many of the last lines that the program printed.
QUOTED_LINES = 10


def ending(exit_code: int) -> str:
    """Says how a program ended. A negative exit code stands for a signal."""
    if exit_code > 0:
        return f"exited with {exit_code}"
    return f"was killed ({signal.strsignal(-exit_code)})"


def allowed_cores(counts: Sequence[int]) -> Sequence[int | None]:
    """Returns the core counts to run at, and refuses one that this process cannot have."""
    if not counts:
        return [None]
    available = len(os.sched_getaffinity(0))
    if max(counts) > available:
        raise BadInput(
            f"--cores asks for {max(counts)}, but this process may use only {available}."
        )
    return list(dict.fromkeys(counts))


def _require_success(program: str, outcome: Mapping[str, Any]) -> None:
    last_words = quoted(outcome["stderr"].strip(), QUOTED_LINES)
    if outcome.get("untraceable"):
        raise BadInput(
            "a shell pipeline hides the failures of its stages. jitcost detects them with ptrace, "
            "which this machine forbids. Run the pipeline with bash -o pipefail."
        )
    if outcome["exit"]:
        raise LaunchFailure(f"{program} {ending(outcome['exit'])}.{last_words}")
    if outcome.get("failed_stage"):
        stage, exit_code = outcome["failed_stage"]
        raise LaunchFailure(
            f"in a pipeline of {program}, {stage} {ending(exit_code)}. "
            f"If that stage is allowed to fail, write it as {{ ... || true; }}.{last_words}"
        )


def _require_same_speculation(program: str, page: Page, final_status: str) -> None:
    """Refuses a program that ended in another speculation state than the page started it in."""
    before = status.of_thread(page.pid)
    after = status.parse(final_status)

    def changed(feature: str, wanted: str | None, observed: str | None) -> Unverified:
        return Unverified(
            f'{program} changed its own {feature} state: wanted "{wanted}", observed "{observed}".'
        )

    if after.ssbd != before.ssbd:
        raise changed("ssbd", before.ssbd_text, after.ssbd_text)
    if after.stibp != before.stibp:
        raise changed("stibp", before.stibp_text, after.stibp_text)


class Program(Workload):
    """Runs a native program once for each sample."""

    protocols = ("sequential",)

    #: The measured program, unless --prepare has yet to build it.
    binary: str | None
    directory = "/"
    #: What the program gets on top of the variables of the user's shell.
    variables: Mapping[str, str] = MappingProxyType({})
    #: Whether the last run left processes running.
    left_processes = False

    def content(self, subtests: Sequence[str]) -> Content:
        return Content()

    def for_arm(self, settings: Settings) -> "Program":
        """Returns the program as an arm with those settings runs it."""
        return self

    def verify(self, session: Session) -> None:
        """Raises Unverified unless what only the program can show of an arm is in force."""

    def prepare(self, page: Page, subtest: str) -> None:
        """Does whatever goes before a sample, untimed."""

    @abstractmethod
    def run_once(self, page: Page, subtest: str, cpus: Sequence[int]) -> tuple[list[Reading], int]:
        """Returns the readings for one unit of work, and how many units were done."""

    def execute(
        self,
        page: Page,
        argv: Sequence[str],
        cpus: Sequence[int] = (),
        *,
        capture: bool = False,
        **options: object,
    ) -> dict[str, Any]:
        """Has the page run a program, and returns the outcome.

        A program that fails, or that leaves its speculation state, gives no sample.
        """
        outcome: dict[str, Any] = page.call(
            "run",
            argv=list(argv),
            env={**users_environment(), **self.variables},
            cwd=self.directory,
            cpus=list(cpus),
            capture=capture,
            **options,
        )
        self.left_processes = bool(outcome["leftovers"])
        _require_success(argv[0], outcome)
        _require_same_speculation(argv[0], page, outcome["status"])
        return outcome
