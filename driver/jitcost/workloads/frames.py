"""A page of cross-site frames, and the CPU time and memory of the whole browser that loads it."""

import time
from collections.abc import Sequence

from jitcost.core.paths import PAGE
from jitcost.core.readings import Reading
from jitcost.harness.page import Content, Page
from jitcost.workloads.base import Workload, choose_subtests
from specctl import procs

_FRAMES = 12
#: The browser is quiet once it uses less than this CPU time during one of these waits.
_QUIET_NS = 5_000_000
_WAIT_SECONDS = 0.2
_MOST_WAITS = 25


def _cpu_ns_by_process(page: Page) -> dict[int, int]:
    return procs.read_each(procs.process_cpu_ns, page.tree.pids())


def _used_ns(before: dict[int, int], after: dict[int, int]) -> int:
    return sum(cpu_ns - before.get(pid, 0) for pid, cpu_ns in after.items())


def _cpu_ns_once_quiet(page: Page) -> dict[int, int]:
    """Waits until the browser is quiet, and returns the CPU time of each of its processes."""
    latest = _cpu_ns_by_process(page)
    for _ in range(_MOST_WAITS):
        time.sleep(_WAIT_SECONDS)
        earlier = latest
        latest = _cpu_ns_by_process(page)
        if _used_ns(earlier, latest) < _QUIET_NS:
            break
    return latest


class Frames(Workload):
    """Measures what it costs a browser to load frames of other sites."""

    title = f"{_FRAMES} cross-site frames"
    protocols = ("official",)
    needs_browser = True
    whole_metric = "browser_cpu_time"

    def __init__(self, argument: str, subtests: Sequence[str]) -> None:
        self.subtests = choose_subtests(subtests, ["frames"])

    def content(self, subtests: Sequence[str]) -> Content:
        """Asks for one frame from the start, so that an arm is verified before it is measured."""
        return Content(frames=1)

    def run_whole(self, page: Page) -> dict[str, list[Reading]]:
        before = _cpu_ns_once_quiet(page)
        for frame in page.add_frames(_FRAMES):
            frame.load([PAGE / "frames.js"])
        used_ns = _used_ns(before, _cpu_ns_once_quiet(page))
        memory_bytes = procs.proportional_memory(page.tree.pids()[1:])
        readings = [
            Reading(self.whole_metric, "ns", used_ns),
            Reading("browser_memory", "bytes", memory_bytes),
        ]
        return {"frames": readings}
