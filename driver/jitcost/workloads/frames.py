"""A page of cross-site frames: the CPU time and the memory of the whole browser as it loads them."""

import time
from collections.abc import Sequence

from jitcost.core.paths import PAGE
from jitcost.core.readings import Reading
from jitcost.harness.page import Content, Page
from jitcost.workloads.base import Workload, choose_subtests
from specctl import procs

_FRAMES = 12
_QUIET_SECONDS, _QUIET_NS, _MAX_WAITS = 0.2, 5_000_000, 25


def _cpu_ns(page: Page) -> dict[int, int]:
    return procs.read_each(procs.process_cpu_ns, page.tree.pids())


def _since(before: dict[int, int], now: dict[int, int]) -> int:
    return sum(used - before.get(pid, 0) for pid, used in now.items())


def _when_quiet(page: Page) -> dict[int, int]:
    now = _cpu_ns(page)
    for _ in range(_MAX_WAITS):
        time.sleep(_QUIET_SECONDS)
        before, now = now, _cpu_ns(page)
        if _since(before, now) < _QUIET_NS:
            break
    return now


class Frames(Workload):
    title = f"{_FRAMES} cross-site frames"
    protocols = ("official",)
    needs_browser = True
    whole_metric = "browser_cpu_time"

    def __init__(self, argument: str, subtests: Sequence[str]) -> None:
        self.subtests = choose_subtests(subtests, ["frames"])

    def content(self, subtests: Sequence[str]) -> Content:
        """One frame is there from the start, so that an arm is verified before it is measured too."""
        return Content(frames=1)

    def run_whole(self, page: Page) -> dict[str, list[Reading]]:
        before = _when_quiet(page)
        for frame in page.add_frames(_FRAMES):
            frame.load([PAGE / "frames.js"])
        used = _since(before, _when_quiet(page))
        memory = procs.proportional_memory(page.tree.pids()[1:])
        return {
            "frames": [
                Reading(self.whole_metric, "ns", used),
                Reading("browser_memory", "bytes", memory),
            ]
        }
