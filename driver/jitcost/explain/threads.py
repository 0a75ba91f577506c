"""Samples a workload whose work is on several threads."""

from collections.abc import Callable, Sequence
from functools import partial

from jitasm.sampling import Sample, Sampler
from jitcost.core.errors import BadInput
from jitcost.harness.page import Page
from specctl import procs

#: Of the process's time: a thread with less is not sampled, and those that are sampled need this much together.
_BUSY, _COVERED = 0.02, 0.7


class Several(Sampler):
    def __init__(self, samplers: Sequence[Sampler]) -> None:
        """Each is closed by whoever opened it."""
        super().__init__()
        self._samplers, self.period_ns = samplers, samplers[0].period_ns

    def pause(self) -> float:
        return self._samplers[0].pause()

    def tick(self) -> None:
        for each in self._samplers:
            each.tick()

    def take(self) -> list[Sample]:
        return [sample for each in self._samplers for sample in each.take()]

    def close(self) -> None:
        pass


def watch(page: Page) -> Callable[[], list[int]]:
    """The result gives the threads that did the work since this call."""

    def clocks() -> tuple[dict[int, int], int]:
        return procs.read_each(partial(procs.thread_cpu_ns, page.pid), page.threads()), page.cpu_ns()

    before, began = clocks()

    def busy() -> list[int]:
        now, ended = clocks()
        shares = {tid: (now[tid] - before[tid]) / max(ended - began, 1) for tid in now.keys() & before.keys()}
        found = [tid for tid, share in shares.items() if share > _BUSY]
        if sum(shares[tid] for tid in found) < _COVERED:
            raise BadInput(
                "most of this workload's time is on threads that come and go, which explain cannot sample. "
                "Start its Workers once, in setup()."
            )
        return found

    return busy
