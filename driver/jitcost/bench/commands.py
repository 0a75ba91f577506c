"""Runs a command as a user types it, and says what it took."""

import os
import subprocess
import time
from typing import NamedTuple

from jitcost.bench.rig import Rig
from jitcost.core.errors import JitcostError
from jitcost.core.paths import NODE, ROOT
from jitcost.setup.python_env import users_environment
from jitstats.results import Results
from specctl import procs

_LOOK_SECONDS = 0.25


class Done(NamedTuple):
    #: Its JSON.
    printed: str
    seconds: float
    #: The most that all its processes held at once, with shared pages counted once. 0 unless it was watched.
    peak_bytes: int


def run(rig: Rig, name: str, *words: str, browser: str | None = None, watch_memory: bool = False) -> Done:
    """The benchmark holds the machine's lock, so this takes one of its own."""
    command = [str(NODE), str(ROOT / "driver/bin/jitcost.mjs"), *words, "--browser", browser or rig.browser, "--json"]
    variables, began = users_environment() | {"JITCOST_LOCK": f"jitcost-bench-{os.getpid()}"}, time.monotonic()
    printed, peak = None, 0
    with subprocess.Popen([*command, "--out", rig.folder / name], env=variables, stdout=subprocess.PIPE) as process:
        while printed is None:
            try:
                printed = process.communicate(timeout=_LOOK_SECONDS if watch_memory else None)[0]
            except subprocess.TimeoutExpired:
                peak = max(peak, procs.proportional_memory([process.pid, *procs.descendants(process.pid)]) or 0)
    if process.returncode:
        raise JitcostError(f"{words[0]} failed in {name}.")
    return Done(printed.decode(), time.monotonic() - began, peak)


def whole_run_seconds(whole: Results) -> float:
    """A whole run is Octane alone, without the launch of its browser."""
    own = whole.samples[whole.samples["arm"] == whole.manifest.baseline]
    return float(own["measured_seconds"].sum() / whole.rounds / len(whole.manifest.arms))
