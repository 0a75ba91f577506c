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


def watch(cpus: Collection[int], roots: Sequence[int]) -> Callable[[], list[str]]:
    """The result gives the flags for the time since this call."""
    own, clock, busy = _own_seconds(roots), time.monotonic(), _busy_seconds(cpus)

    def flags() -> list[str]:
        tolerated = _TOLERATED_SHARE * len(cpus) * (time.monotonic() - clock) + _SLACK_SECONDS
        return ["disturbed"] * (_busy_seconds(cpus) - busy - (_own_seconds(roots) - own) > tolerated)

    return flags
