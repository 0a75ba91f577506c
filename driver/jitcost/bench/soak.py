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
from pathlib import Path

from jitcost.bench.rig import Finding
from jitcost.core.errors import LaunchFailure
from jitcost.engines.base import Engine, Settings
from jitcost.harness.page import Content
from jitcost.host import machine
from jitstats.render.sections import Table
from specctl import kernel, procs

_LAUNCHES, _AT_ONCE, _REPORTS = 200, 2, 4
_LATEST_KILL_SECONDS = 4.0


def _one(engine: Engine, chance: random.Random) -> None:
    with closing(engine.launch(Settings())) as launch:

        def strike() -> None:
            pids = [pid for tree in launch.trees for pid in tree.pids()]
            procs.send(chance.sample(pids, min(len(pids), 1)), signal.SIGKILL)
            time.sleep(0.2)
            launch.close()

        killer = threading.Timer(chance.uniform(0, _LATEST_KILL_SECONDS), strike)
        killer.start()
        with suppress(LaunchFailure, OSError):
            launch.start()
            launch.open(Content())
        killer.join()


def _census() -> list[int]:
    gc.collect()
    return [
        len(procs.descendants(os.getpid())),
        len(list(Path(tempfile.gettempdir()).glob("jitcost-*"))),
        len(os.listdir("/proc/self/fd")),
        int(machine.fields(Path("/proc/self/status"))["VmRSS"].split()[0]) >> 10,
    ]


def run(engine: Engine) -> Finding:
    kernel.backend().set_child_subreaper(
        1
    )  # Whatever escapes its reaper then comes here, and is counted.
    counts = {0: _census()}
    step = _LAUNCHES // _REPORTS
    for done in range(0, _LAUNCHES, step):
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(lambda seed: _one(engine, random.Random(seed)), range(done, done + step)))
        time.sleep(1)
        counts[done + step] = _census()
    rows = [list(map(str, [launches, *found])) for launches, found in counts.items()]
    header = ["launches", "processes", "scratch folders", "descriptors", "own MiB"]
    return Finding(
        Table(f"Soak of {engine.title}", header, rows),
        all(each[:3] == counts[0][:3] for each in counts.values()),
    )
