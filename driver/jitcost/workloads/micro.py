"""The microbenchmarks in driver/micro/, compiled on first use."""

import math
import os
import platform
import shutil
from collections.abc import Sequence
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.core.paths import ROOT
from jitcost.core.readings import Reading
from jitcost.harness.page import Page
from jitcost.harness.programs import ask
from jitcost.setup import cache, system
from jitcost.workloads.base import choose_subtests
from jitcost.workloads.command import Program, allowed_cores

SOURCES = ROOT / "driver" / "micro"
_SAMPLE_NS = 30_000_000


def compiled(install: bool) -> Path:
    files = sorted(SOURCES.iterdir())

    def make(build: cache.Build) -> None:
        if not shutil.which("cc"):
            system.require(["cc"], "micro", install=install)
        build.run(
            [
                "cc",
                "-O2",
                "-pthread",
                "-o",
                "micro",
                *(file for file in files if file.suffix == ".c"),
            ]
        )

    key = cache.digest(platform.machine(), *(file.read_text(encoding="utf-8") for file in files))
    return cache.ensure(f"micro-{key}", "the microbenchmarks", make) / "micro"


def listing(binary: str | Path) -> list[list[str]]:
    """Each benchmark's name, group and the CPUs that it needs."""
    return [line.split() for line in ask([binary], 30)[0].splitlines()]


class Micro(Program):
    title = "Microbenchmarks"
    whole_metric = "time"
    whole_seconds = 0.06

    def __init__(self, subtests: Sequence[str], cores: Sequence[int], *, install: bool) -> None:
        self.binary: str = str(compiled(install))
        self.sha256 = Path(self.binary).parent.name
        self.cores = allowed_cores(cores)
        self.choose(
            subtests,
            listing(self.binary),
            min(count or len(os.sched_getaffinity(0)) for count in self.cores),
        )

    def choose(self, subtests: Sequence[str], rows: Sequence[Sequence[str]], fewest: int) -> None:
        """Among the `rows` of a listing, those that run on `fewest` CPUs."""
        chosen = choose_subtests(subtests, [name for name, _, _ in rows])
        self.subtests = [name for name, _, cpus in rows if name in chosen and int(cpus) <= fewest]
        self.is_whole = set(chosen) >= {name for name, _, cpus in rows if int(cpus) <= fewest}
        self.unavailable = {
            name: "It needs two CPUs." for name in chosen if name not in self.subtests
        }
        if not self.subtests:
            raise BadInput(f"two CPUs are needed for {', '.join(chosen)}.")
        if not any(group == "sequence" for _, group, _ in rows):
            self.unavailable["the instruction sequences"] = "They are written for x86-64."
        lebench = [name for name, group, _ in rows if group == "lebench"]
        self.groups = (
            {"LEBench-style geometric mean": lebench} if set(lebench) <= set(self.subtests) else {}
        )
        self._counts: dict[str, int] = {}

    def _timed(self, page: Page, subtest: str, count: int, cpus: Sequence[int]) -> list[float]:
        """Nanoseconds and TSC cycles per operation, and the nanoseconds of the whole loop."""
        done = self.execute(page, [self.binary, subtest, str(count)], cpus, capture=True)
        return [float(word) for word in done["stdout"].split()]

    def prepare(self, page: Page, subtest: str) -> None:
        """The first time, it finds the count that all arms then use."""
        count = 4
        while subtest not in self._counts:
            elapsed = self._timed(page, subtest, count, ())[2]
            if elapsed > _SAMPLE_NS / 30:
                self._counts[subtest] = math.ceil(count * _SAMPLE_NS / elapsed)
            count *= 16

    def run_once(self, page: Page, subtest: str, cpus: Sequence[int]) -> tuple[list[Reading], int]:
        nanoseconds, cycles, _ = self._timed(page, subtest, self._counts[subtest], cpus)
        readings = [
            Reading("time", "ns", nanoseconds),
            Reading("tsc_cycles", "cycles", cycles or None),
        ]
        return readings, self._counts[subtest]
