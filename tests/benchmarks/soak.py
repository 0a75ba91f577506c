"""Many launches, each hit by a SIGKILL at a random moment, and then a count of what is left."""

import gc
import os
import random
import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.rig import Finding
from jitcost.core.errors import LaunchFailure
from jitcost.engines.base import Engine, Settings
from jitcost.harness.page import Content
from jitcost.host import machine
from jitstats.render.sections import Table
from specctl import kernel, procs

_LAUNCHES = 200
_AT_ONCE = 2
_LAUNCHES_BETWEEN_COUNTS = 50
_LATEST_KILL_SECONDS = 4.0


class _Census(NamedTuple):
    processes: int
    scratch_folders: int
    descriptors: int
    mebibytes: int

    def leftovers(self) -> tuple[int, int, int]:
        """Returns the counts that must not grow. The memory is only shown."""
        return self.processes, self.scratch_folders, self.descriptors


def _launch_and_kill(engine: Engine, seed: int) -> None:
    chance = random.Random(seed)
    with closing(engine.launch(Settings())) as launch:

        def strike() -> None:
            pids = [pid for tree in launch.trees for pid in tree.pids()]
            if pids:
                procs.send(chance.sample(pids, 1), signal.SIGKILL)
            time.sleep(0.2)
            launch.close()

        killer = threading.Timer(chance.uniform(0, _LATEST_KILL_SECONDS), strike)
        killer.start()
        with suppress(LaunchFailure, OSError):
            launch.start()
            launch.open(Content())
        killer.join()


def _census() -> _Census:
    gc.collect()
    kibibytes = int(machine.fields(Path("/proc/self/status"))["VmRSS"].split()[0])
    return _Census(
        processes=len(procs.descendants(os.getpid())),
        scratch_folders=len(list(Path(tempfile.gettempdir()).glob("jitcost-*"))),
        descriptors=len(os.listdir("/proc/self/fd")),
        mebibytes=kibibytes // 1024,
    )


def run(engine: Engine) -> Finding:
    """Kills launches, and holds what is left to what was there before the first."""
    # Whatever escapes its reaper then comes here, and is counted.
    kernel.backend().set_child_subreaper(1)
    by_launches = {0: _census()}
    for first in range(0, _LAUNCHES, _LAUNCHES_BETWEEN_COUNTS):
        end = first + _LAUNCHES_BETWEEN_COUNTS
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(partial(_launch_and_kill, engine), range(first, end)))
        time.sleep(1)
        by_launches[end] = _census()
    rows = [[str(launches), *map(str, census)] for launches, census in by_launches.items()]
    header = ["launches", "processes", "scratch folders", "descriptors", "own MiB"]
    holds = len({census.leftovers() for census in by_launches.values()}) == 1
    return Finding(Table(f"Soak of {engine.title}", header, rows), holds)
