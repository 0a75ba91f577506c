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


def _own_seconds(pids: Sequence[int]) -> dict[int, float]:
    found = {}
    for pid in (os.getpid(), *pids):
        with suppress(OSError):
            found[pid] = procs.process_cpu_ns(pid) / 1e9
    return found


def watch(cpus: Collection[int], own_pids: Sequence[int]) -> Callable[[], bool]:
    """The result says whether the time since this call was disturbed."""
    clock, busy, own = time.monotonic(), _busy_seconds(cpus), _own_seconds(own_pids)

    def disturbed() -> bool:
        ours = sum(seconds - own.get(pid, 0) for pid, seconds in _own_seconds(own_pids).items())
        foreign = _busy_seconds(cpus) - busy - ours
        return foreign > _TOLERATED_SHARE * len(cpus) * (time.monotonic() - clock) + _SLACK_SECONDS

    return disturbed
