"""`micro` in a guest, with the two file workloads. init runs them, so the guest needs none of the host's files."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from jitcost.core.errors import Unverified
from jitcost.core.readings import Reading, merge
from jitcost.guest.agent import Agent
from jitcost.harness.page import Page
from jitcost.workloads.micro import Micro, listing
from jitstats.store.format import COUNTED, SPREAD

#: How many operations a counted run has: few enough for most runs to fit between two ticks of the kernel's timer.
_OPERATIONS = {
    "getppid": 1024,
    "fork": 8,
    "thread": 16,
    "context-switch": 64,
    "mmap": 64,
    "munmap": 64,
}
_USUAL_OPERATIONS = 128
#: These wait. The guest's clock runs on meanwhile, so they are counted from outside, with this many operations.
_WAITING = {
    "pipe-two-cpus": 128,
    "pipe-alternating": 128,
    "timer-wakeup": 128,
    "small-files": 16,
    "large-file": 2,
}
#: A timed run of the others lasts some milliseconds, but these have to be many and large: files, and MiB.
TIMED_ON_DISK = {"small-files": 1000, "large-file": 256}
_REPEATS, _FEW = 9, 3
#: Where the repeats do not agree, there are up to so many times as many, and then so many of the highest are left out.
_PATIENCE, _INTERRUPTED = 2, 2
#: The loop of `arithmetic` has exactly this many.
_KNOWN_INSTRUCTIONS = 6
#: Counts that differ by less than this share are the same.
_AGREEING = 0.0005


class Crossings(Micro):
    def __init__(self, subtests: Sequence[str], programs: Path, cpus: int, counted: bool) -> None:
        """Counting leaves out the instruction sequences unless they are named: no kernel changes them."""
        self.binary, self.sha256 = str(programs / "micro"), programs.name
        rows, on_disk = listing(self.binary), listing(programs / "files")
        self._on_disk = [name for name, _, _ in on_disk]
        usual = [name for name, group, _ in rows + on_disk if not (counted and group == "sequence")]
        self.choose(subtests or usual, rows + on_disk, cpus)
        self._counts |= TIMED_ON_DISK
        self.files = {name: (programs / name).read_bytes() for name in ("micro", "files")}
        self.needs_disk = any(name in self._on_disk for name in self.subtests)

    def _timed(self, page: Page, subtest: str, count: int, cpus: Sequence[int]) -> list[float]:
        assert isinstance(page, Agent)
        program = "/run/files" if subtest in self._on_disk else "/run/micro"
        return [float(word) for word in page.run(program, subtest, count).split()]

    def time(self, agent: Agent, subtest: str) -> tuple[list[Reading], int]:
        """A boot is dear and its first run is cold, so it gives the median of a few."""
        self.prepare(agent, subtest)
        runs = [self.run_once(agent, subtest, ()) for _ in range(_FEW)]
        return merge([readings for readings, _ in runs], statistics.median), runs[0][1]

    def require_counting(self, agent: Agent) -> None:
        """The TSC has to advance by exactly one for each instruction."""
        each = min(self._timed(agent, "arithmetic", 20_000, ())[1] for _ in range(_FEW))
        if abs(each / _KNOWN_INSTRUCTIONS - 1) > _AGREEING:
            raise Unverified(
                f"this guest cannot count: a loop of {_KNOWN_INSTRUCTIONS} instructions read {each:g}."
            )

    def _whole_run(self, agent: Agent, subtest: str, count: int) -> int:
        before = agent.instructions()
        self._timed(agent, subtest, count, ())
        return agent.instructions() - before

    def _from_outside(self, agent: Agent, subtest: str, count: int) -> list[float]:
        """Starting and ending the program is the same in a short run and a long one, and drops out."""
        short, long = (
            [self._whole_run(agent, subtest, size) for _ in range(_FEW)]
            for size in (count, 3 * count)
        )
        # pipe-two-cpus is asked for round trips, and its operation is one way.
        operations = 2 * count * (1 + (subtest == "pipe-two-cpus"))
        return [(more - fewer) / operations for fewer in short for more in long]

    def _uninterrupted(self, agent: Agent, subtest: str, count: int, repeats: int) -> list[float]:
        """An interrupt only ever adds. So if the least count comes up several times, the others were interrupted."""
        totals: list[float] = []
        for _ in range(_PATIENCE * repeats):
            totals = sorted([*totals, count * self._timed(agent, subtest, count, ())[1]])
            if len(totals) >= repeats and totals[_FEW - 1] <= totals[0] * (1 + _AGREEING):
                return totals[:_FEW]
        return totals[:-_INTERRUPTED]

    def _from_inside(self, agent: Agent, subtest: str, count: int) -> list[float]:
        """A short run holds what only the first operations pay, and the reading of the clock, so it is taken off."""
        first = statistics.median(self._uninterrupted(agent, subtest, few := count // 8, _FEW))
        return [
            (total - first) / (count - few)
            for total in self._uninterrupted(agent, subtest, count, _REPEATS)
        ]

    def count(self, agent: Agent, subtest: str) -> tuple[list[Reading], int]:
        count = (_OPERATIONS | _WAITING).get(subtest, _USUAL_OPERATIONS)
        found = (self._from_outside if subtest in _WAITING else self._from_inside)(
            agent, subtest, count
        )
        middle = statistics.median(found)
        spread = max(abs(each - middle) for each in found)
        return [Reading(COUNTED, "count", middle), Reading(SPREAD, "count", spread)], count
