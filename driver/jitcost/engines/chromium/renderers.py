"""Finds the process that hosts a page or a frame: it is the renderer that gets busy when that page is told to."""

from collections.abc import Iterable

from jitcost.core.errors import LaunchFailure
from jitcost.harness.page import Page
from specctl import procs

_FIRST_SPIN = 100_000
_TRIES = 8
_LEAST_NS = 2_000_000
#: The host has to have used this many times the CPU time of any other renderer.
_MARGIN = 4


def among(pids: Iterable[int]) -> list[int]:
    return [pid for pid in pids if "--type=renderer" in procs.command_line(pid)]


def _cpu_ns(pids: Iterable[int]) -> dict[int, int]:
    return procs.read_each(lambda pid: procs.thread_cpu_ns(pid, pid), pids)


def host_of(page: Page) -> int:
    for tries in range(_TRIES):
        before = _cpu_ns(among(page.tree.pids()))
        if not before:
            raise LaunchFailure("no renderer process was found, so nothing can be verified")
        page.call("spin", count=_FIRST_SPIN << tries)
        used = sorted(((now - before[pid], pid) for pid, now in _cpu_ns(before).items()), reverse=True)
        if used and used[0][0] > max([_LEAST_NS, *(_MARGIN * other for other, _ in used[1:])]):
            return used[0][1]
    raise LaunchFailure("the renderer that runs the page could not be told from the others")
