"""`micro` in a guest, with two more benchmarks that use a disk.

The guest's init runs them, so the guest needs none of the host's files.
"""

import statistics
from collections.abc import Sequence
from pathlib import Path

from jitcost.core.errors import Unverified
from jitcost.core.readings import Reading, merge
from jitcost.guest.agent import Agent
from jitcost.harness.page import Page
from jitcost.workloads.micro import LoopTime, Micro, listing
from jitstats.store.format import COUNTED, SPREAD

#: How many operations a counted run has. They are few enough for most runs to fit between two
#: ticks of the kernel's timer.
_OPERATIONS = {
    "getppid": 1024,
    "fork": 8,
    "thread": 16,
    "context-switch": 64,
    "mmap": 64,
    "munmap": 64,
}
_USUAL_OPERATIONS = 128
#: These benchmarks wait. The guest's clock runs on meanwhile, so they are counted from outside,
#: with this many operations.
_OPERATIONS_THAT_WAIT = {
    "pipe-two-cpus": 128,
    "pipe-alternating": 128,
    "timer-wakeup": 128,
    "small-files": 16,
    "large-file": 2,
}
#: The operations of a timed run on the disk: files, and MiB. They have to be many and large,
#: whereas a run of any other benchmark lasts some milliseconds.
TIMED_ON_DISK = {"small-files": 1000, "large-file": 256}

#: A run that is counted from inside is repeated this often, and any other a few times.
_REPEATS = 9
_FEW = 3
#: Counts that differ by less than this share are the same.
_AGREEING = 0.0005
#: Where the repeats do not agree, there are up to this many times as many.
_PATIENCE = 2
#: If they still do not agree, this many of the highest are left out.
_INTERRUPTED = 2
#: Counted from inside, the short run has this many times fewer operations than the usual one.
_SHORT_RUN_DIVISOR = 8
#: Counted from outside, the long run has this many times as many.
_LONG_RUN_FACTOR = 3

#: The loop of `arithmetic` has exactly this many instructions. It is checked with so many turns.
_KNOWN_INSTRUCTIONS = 6
_CHECKED_TURNS = 20_000


class Crossings(Micro):
    """Times the microbenchmarks in a guest, or counts their instructions in an emulated one."""

    def __init__(self, subtests: Sequence[str], programs: Path, cpus: int, counted: bool) -> None:
        self.binary = str(programs / "micro")
        self.sha256 = programs.name
        on_disk = listing(programs / "files")
        benchmarks = listing(self.binary) + on_disk
        self._on_disk = [benchmark.name for benchmark in on_disk]
        # No kernel changes the instruction sequences, so they are counted only if they are named.
        left_out = "sequence" if counted else None
        usual = [benchmark.name for benchmark in benchmarks if benchmark.group != left_out]
        self.choose(subtests or usual, benchmarks, cpus)
        self._counts |= TIMED_ON_DISK
        #: The programs that the guest gets, by name.
        self.files = {name: (programs / name).read_bytes() for name in ("micro", "files")}
        self.needs_disk = any(name in self._on_disk for name in self.subtests)

    def _timed(self, page: Page, subtest: str, count: int, cpus: Sequence[int] = ()) -> LoopTime:
        assert isinstance(page, Agent)
        program = "/run/files" if subtest in self._on_disk else "/run/micro"
        return LoopTime.parse(page.run(program, subtest, count))

    def time(self, agent: Agent, subtest: str) -> tuple[list[Reading], int]:
        """Returns the readings for one operation, and the number of operations in a run.

        A boot is dear and its first run is cold, so the readings are the median of a few runs.
        """
        self.prepare(agent, subtest)
        runs = [self.run_once(agent, subtest, ())[0] for _ in range(_FEW)]
        return merge(runs, statistics.median), self._counts[subtest]

    def _by_guests_clock(self, agent: Agent, subtest: str, count: int) -> float:
        """Returns the instructions of one operation. While QEMU counts, each is a TSC cycle."""
        return self._timed(agent, subtest, count).tsc_cycles_per_operation

    def require_counting(self, agent: Agent) -> None:
        """Refuses a guest whose TSC does not advance by exactly one for each instruction."""
        least = min(self._by_guests_clock(agent, "arithmetic", _CHECKED_TURNS) for _ in range(_FEW))
        if abs(least / _KNOWN_INSTRUCTIONS - 1) > _AGREEING:
            raise Unverified(
                "instruction counts are unreliable in this guest: a loop of "
                f"{_KNOWN_INSTRUCTIONS} instructions was counted as {least:g}."
            )

    def _whole_run(self, agent: Agent, subtest: str, count: int) -> int:
        before = agent.instructions()
        self._timed(agent, subtest, count)
        return agent.instructions() - before

    def _from_outside(self, agent: Agent, subtest: str, count: int) -> list[float]:
        """Returns estimates of one operation's instructions, from QEMU's count of whole runs.

        Starting and ending the program is the same in a short run and a long one, and drops out.
        """
        long_count = _LONG_RUN_FACTOR * count
        short_runs = [self._whole_run(agent, subtest, count) for _ in range(_FEW)]
        long_runs = [self._whole_run(agent, subtest, long_count) for _ in range(_FEW)]
        operations = long_count - count
        if subtest == "pipe-two-cpus":  # It is asked for round trips, and its operation is one way.
            operations *= 2
        return [(long - short) / operations for short in short_runs for long in long_runs]

    def _uninterrupted(self, agent: Agent, subtest: str, count: int, repeats: int) -> list[float]:
        """Returns the instructions of those runs that no interrupt seems to have fallen into.

        An interrupt only ever adds. So if the least count comes up several times, the other runs
        were interrupted.
        """
        totals = []
        for _ in range(_PATIENCE * repeats):
            totals.append(count * self._by_guests_clock(agent, subtest, count))
            totals.sort()
            lowest = totals[:_FEW]
            if len(totals) >= repeats and lowest[-1] <= lowest[0] * (1 + _AGREEING):
                return lowest
        return totals[:-_INTERRUPTED]

    def _from_inside(self, agent: Agent, subtest: str, count: int) -> list[float]:
        """Returns estimates of one operation's instructions, from the guest's own clock.

        A short run is taken off. It holds what only the first operations pay, and the reading of
        the clock.
        """
        short_count = count // _SHORT_RUN_DIVISOR
        short_total = statistics.median(self._uninterrupted(agent, subtest, short_count, _FEW))
        totals = self._uninterrupted(agent, subtest, count, _REPEATS)
        return [(total - short_total) / (count - short_count) for total in totals]

    def count(self, agent: Agent, subtest: str) -> tuple[list[Reading], int]:
        """Returns one operation's instructions and their spread, and the operations in a run."""
        if subtest in _OPERATIONS_THAT_WAIT:
            operations = _OPERATIONS_THAT_WAIT[subtest]
            estimates = self._from_outside(agent, subtest, operations)
        else:
            operations = _OPERATIONS.get(subtest, _USUAL_OPERATIONS)
            estimates = self._from_inside(agent, subtest, operations)
        median = statistics.median(estimates)
        spread = max(abs(estimate - median) for estimate in estimates)
        return [Reading(COUNTED, "count", median), Reading(SPREAD, "count", spread)], operations
