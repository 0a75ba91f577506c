"""Notices when programs that are not jitcost's keep the CPUs busy during a measurement."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from specctl import procs

#: Of all the CPUs that jitcost may use. On two, a busy loop takes half.
_TOLERATED_SHARE = 0.3
#: /proc/stat counts in ticks, so a short stretch can be off by a few of them.
_SLACK_SECONDS = 0.05


def _busy_seconds(cpus: Collection[int]) -> float:
    names = {f"cpu{cpu}" for cpu in cpus}
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    # User, nice and system time. Steal is the hypervisor's noise, which pairing is there to cancel.
    return sum(sum(map(int, row[1:4])) for row in rows if row[0] in names) / os.sysconf("SC_CLK_TCK")


def _own_seconds(roots: Sequence[int]) -> float:
    """Of jitcost and of all below the roots. A process that ends moves its time to its parent, so none is lost."""
    total = time.process_time()
    for pid in procs.descendants(*roots):
        with suppress(OSError):
            total += procs.process_cpu_ns(pid) / 1e9 + procs.reaped_cpu_seconds(pid)
    return total


def watch(
    cpus: Collection[int], roots: Sequence[int], pinned: tuple[int, Sequence[Callable[[], int]]] | None = None
) -> Callable[[], list[str]]:
    """The result gives the flags for the time since this call.

    `pinned` is a CPU, and the clock of each page that has it. It is judged apart: among many CPUs it would not show.
    """

    def foreign() -> list[float]:
        """For each CPU."""
        found = [(_busy_seconds(cpus) - _own_seconds(roots)) / len(cpus)]
        if pinned:
            own = procs.read_each(lambda place: pinned[1][place](), range(len(pinned[1])))
            found.append(_busy_seconds([pinned[0]]) - sum(own.values()) / 1e9)
        return found

    before, clock = foreign(), time.monotonic()
    # Among the threads that share a core, a neighbour gets one share.
    shares = [_TOLERATED_SHARE, min(_TOLERATED_SHARE, 0.6 / (len(pinned[1]) + 1)) if pinned else 0]

    def flags() -> list[str]:
        seconds, slacks = time.monotonic() - clock, [_SLACK_SECONDS / len(cpus), _SLACK_SECONDS]
        judged = zip(foreign(), before, shares, slacks, strict=False)
        return ["disturbed"] * any(now - then > share * seconds + slack for now, then, share, slack in judged)

    return flags
