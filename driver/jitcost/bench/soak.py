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

from jitcost import machine
from jitcost.engines.base import Engine, Settings
from jitcost.engines.page import Content
from jitcost.errors import LaunchFailure
from jitstats.tables import Table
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


def run(engine: Engine) -> Table:
    kernel.backend().set_child_subreaper(1)  # Whatever escapes its reaper then comes here, and is counted.
    first = _census()
    rows = [["0", *map(str, first), ""]]
    step = _LAUNCHES // _REPORTS
    for done in range(0, _LAUNCHES, step):
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(lambda seed: _one(engine, random.Random(seed)), range(done, done + step)))
        time.sleep(1)
        now = _census()
        rows.append([str(done + step), *map(str, now), "holds" if now[:3] == first[:3] else "FAILS"])
    return Table(
        f"Soak of {engine.title}", ["launches", "processes", "scratch folders", "descriptors", "own MiB", ""], rows
    )
