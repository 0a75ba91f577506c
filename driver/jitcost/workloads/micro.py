"""The microbenchmarks in driver/micro/, compiled on first use."""

import math
import os
import platform
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jitcost.core.errors import BadInput
from jitcost.core.paths import ROOT
from jitcost.core.readings import Reading
from jitcost.harness.page import Page
from jitcost.harness.programs import ask
from jitcost.setup import cache, system
from jitcost.workloads.base import choose_subtests
from jitcost.workloads.program import Program, allowed_cores

SOURCES = ROOT / "driver" / "micro"
_LISTING_TIMEOUT_SECONDS = 30
_SAMPLE_NS = 30_000_000
#: The search for a sample's count starts here, and grows by this factor until a run is long
#: enough to extrapolate from.
_FIRST_COUNT = 4
_COUNT_GROWTH = 16
_LONG_ENOUGH_NS = _SAMPLE_NS / 30


class Microbenchmark(NamedTuple):
    """One line of the list that a program of microbenchmarks prints."""

    name: str
    group: str
    cpus_needed: int


class LoopTime(NamedTuple):
    """What one run of a microbenchmark prints."""

    ns_per_operation: float
    #: It is 0 where there is no TSC.
    tsc_cycles_per_operation: float
    total_ns: float

    @classmethod
    def parse(cls, line: str) -> "LoopTime":
        return cls(*map(float, line.split()))


def compiled(install: bool) -> Path:
    """Returns the program of microbenchmarks, and compiles it unless it is in the cache."""
    files = sorted(SOURCES.iterdir())

    def make(build: cache.Build) -> None:
        if not shutil.which("cc"):
            system.require(["cc"], "micro", install=install)
        c_files = [file for file in files if file.suffix == ".c"]
        build.run(["cc", "-O2", "-pthread", "-o", "micro", *c_files])

    key = cache.digest(platform.machine(), *(file.read_text(encoding="utf-8") for file in files))
    return cache.ensure(f"micro-{key}", "the microbenchmarks", make) / "micro"


def listing(binary: str | Path) -> list[Microbenchmark]:
    """Asks a program which microbenchmarks it has."""
    printed = ask([binary], _LISTING_TIMEOUT_SECONDS)[0]
    rows = [line.split() for line in printed.splitlines()]
    return [Microbenchmark(name, group, int(cpus)) for name, group, cpus in rows]


class Micro(Program):
    """Times instruction sequences and crossings into the kernel."""

    title = "Microbenchmarks"
    whole_metric = "time"
    whole_seconds = 0.06

    def __init__(self, subtests: Sequence[str], cores: Sequence[int], *, install: bool) -> None:
        self.binary: str = str(compiled(install))
        self.sha256 = Path(self.binary).parent.name
        self.cores = allowed_cores(cores)
        fewest_cpus = min(count or len(os.sched_getaffinity(0)) for count in self.cores)
        self.choose(subtests, listing(self.binary), fewest_cpus)

    def choose(self, asked: Sequence[str], benchmarks: Sequence[Microbenchmark], cpus: int) -> None:
        """Takes as subtests the benchmarks that were asked for, and that have enough CPUs."""
        chosen = choose_subtests(asked, [benchmark.name for benchmark in benchmarks])
        runnable = [benchmark.name for benchmark in benchmarks if benchmark.cpus_needed <= cpus]
        self.subtests = [name for name in runnable if name in chosen]
        if not self.subtests:
            raise BadInput(f"two CPUs are needed for {', '.join(chosen)}.")
        #: Whether every benchmark that can run here was chosen.
        self.is_whole = self.subtests == runnable
        self.unavailable = {name: "It needs two CPUs." for name in chosen if name not in runnable}
        if not any(benchmark.group == "sequence" for benchmark in benchmarks):
            self.unavailable["the instruction sequences"] = "They are available only on x86-64."
        lebench = [benchmark.name for benchmark in benchmarks if benchmark.group == "lebench"]
        self.groups = {}
        if set(lebench) <= set(self.subtests):
            self.groups = {"LEBench-style geometric mean": lebench}
        #: The operations in one sample of each subtest.
        self._counts: dict[str, int] = {}

    def _timed(self, page: Page, subtest: str, count: int, cpus: Sequence[int] = ()) -> LoopTime:
        outcome = self.execute(page, [self.binary, subtest, str(count)], cpus, capture=True)
        return LoopTime.parse(outcome["stdout"])

    def prepare(self, page: Page, subtest: str) -> None:
        """Finds, the first time, the count of operations that all arms then use."""
        count = _FIRST_COUNT
        while subtest not in self._counts:
            total_ns = self._timed(page, subtest, count).total_ns
            if total_ns > _LONG_ENOUGH_NS:
                self._counts[subtest] = math.ceil(count * _SAMPLE_NS / total_ns)
            count *= _COUNT_GROWTH

    def run_once(self, page: Page, subtest: str, cpus: Sequence[int]) -> tuple[list[Reading], int]:
        count = self._counts[subtest]
        loop = self._timed(page, subtest, count, cpus)
        readings = [
            Reading("time", "ns", loop.ns_per_operation),
            Reading("tsc_cycles", "cycles", loop.tsc_cycles_per_operation or None),
        ]
        return readings, count
