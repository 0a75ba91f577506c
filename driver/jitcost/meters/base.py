"""What a meter is: it reads something around a measured stretch, or says why it cannot."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from jitcost.core.readings import Reading
from specctl import procs


class Meter(ABC):
    name: ClassVar[str]
    #: Whether it reads the whole machine, and so needs one arm to run at a time.
    machine_wide: ClassVar[bool] = False

    def unavailable(self) -> str | None:
        """Says why this machine cannot read the meter, or returns None if it can."""
        return None

    @abstractmethod
    def start(self, pid: int, children: bool = False) -> Callable[[], list[Reading]]:
        """Watches the main thread of `pid`, or with `children` the programs that it starts.

        Returns a function that gives what was used since.
        """


class CpuTime(Meter):
    """Reads the CPU time of the thread that runs the JavaScript, and of its whole process."""

    name = "CPU time"

    def start(self, pid: int, children: bool = False) -> Callable[[], list[Reading]]:
        thread_before = procs.thread_cpu_ns(pid, pid)
        process_before = procs.process_cpu_ns(pid)

        def finish() -> list[Reading]:
            return [
                Reading("cpu_time", "ns", procs.thread_cpu_ns(pid, pid) - thread_before),
                Reading("process_cpu_time", "ns", procs.process_cpu_ns(pid) - process_before),
            ]

        return finish
