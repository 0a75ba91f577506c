"""What `exec` and `micro` share: each sample is one run of a native program, by the native engine's launcher."""

import signal
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from jitcost.core.errors import LaunchFailure, Unverified, quoted
from jitcost.core.readings import Reading
from jitcost.harness.page import Content, Page
from jitcost.setup.python_env import users_environment
from jitcost.workloads.base import Workload
from specctl import status


class Program(Workload):
    protocols = ("sequential",)

    #: The measured program, unless --prepare has yet to build it.
    binary: str | None
    directory = "/"
    #: Whether the last run left processes running.
    left_processes = False

    def content(self, subtests: Sequence[str]) -> Content:
        return Content()

    def prepare(self, page: Page, subtest: str) -> None:
        """Whatever goes before a sample, untimed."""

    @abstractmethod
    def run_once(self, page: Page, subtest: str, cpus: Sequence[int]) -> tuple[list[Reading], int]:
        """The readings for one unit of work, and how many units were done."""

    def execute(
        self, page: Page, argv: Sequence[str], cpus: Sequence[int] = (), *, capture: bool = False, **more: object
    ) -> dict[str, Any]:
        """A program that fails, or that leaves its speculation state, gives no sample."""
        terms = {"env": users_environment(), "cwd": self.directory, "cpus": list(cpus), "capture": capture}
        done: dict[str, Any] = page.call("run", argv=list(argv), **terms, **more)
        self.left_processes = bool(done["leftovers"])
        if code := done["exit"]:
            ending = f"exited with {code}" if code > 0 else f"was killed ({signal.strsignal(-code)})"
            said = quoted(done["stderr"].strip(), 10)
            raise LaunchFailure(f"{argv[0]} {ending}.{said}")
        ended, started = status.parse(done["status"]), status.of_thread(page.pid)
        for name in ("ssbd", "stibp"):
            if getattr(ended, name) != getattr(started, name):
                before, after = getattr(started, f"{name}_text"), getattr(ended, f"{name}_text")
                raise Unverified(f'{argv[0]} changed its own {name} state: wanted "{before}", observed "{after}".')
        return done
