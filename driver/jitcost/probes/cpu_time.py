"""CPU time of the thread that runs the JavaScript, and of its whole process beside it."""

from collections.abc import Callable

from jitcost.core.readings import Reading
from jitcost.probes.base import Probe
from specctl import procs


class CpuTime(Probe):
    name = "CPU time"

    def start(self, pid: int, children: bool = False) -> Callable[[], list[Reading]]:
        thread, process = procs.thread_cpu_ns(pid, pid), procs.process_cpu_ns(pid)
        return lambda: [
            Reading("cpu_time", "ns", procs.thread_cpu_ns(pid, pid) - thread),
            Reading("process_cpu_time", "ns", procs.process_cpu_ns(pid) - process),
        ]
