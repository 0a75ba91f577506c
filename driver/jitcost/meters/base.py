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
        return None

    @abstractmethod
    def start(self, pid: int, children: bool = False) -> Callable[[], list[Reading]]:
        """Watch the main thread of `pid`, or else the programs that it starts. The result gives what was used."""


class CpuTime(Meter):
    """This reads the thread that runs the JavaScript, and its whole process beside it."""

    name = "CPU time"

    def start(self, pid: int, children: bool = False) -> Callable[[], list[Reading]]:
        thread, process = procs.thread_cpu_ns(pid, pid), procs.process_cpu_ns(pid)
        return lambda: [
            Reading("cpu_time", "ns", procs.thread_cpu_ns(pid, pid) - thread),
            Reading("process_cpu_time", "ns", procs.process_cpu_ns(pid) - process),
        ]
