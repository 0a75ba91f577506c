"""Whether exact counts repeat, and what they and traces cost."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jitcost.bench.rig import Finding, Rig, run_command, whole_run_seconds
from jitcost.core.errors import BadInput
from jitstats.tables import Table, plus_minus

#: In percent: between two exact runs, and between --dynamic and an exact rate that its interval misses.
_AGREEMENT, _NEARNESS = 1, 5
_WHOLE_RUNS = 20
#: By engine, a trace's instructions, and the seconds and megabytes that it may take.
_TRACES = {"spidermonkey": (100_000_000, 600, 500), "firefox": (1_000_000, 120, None)}
_TRACED = "Richards"


def _apart_pct(first: float, second: float) -> float:
    return 100 * abs(first - second) / max(first, second) if first != second else 0


def agreement(first: dict[str, Any], second: dict[str, Any]) -> Finding:
    """The captures of one arm by --exact and by --dynamic, which counts in the same way."""
    rows, holds = [], True
    for name in [*first["by_subtest"], "all"]:
        one, other = (each["by_subtest"].get(name, each) for each in (first, second))
        rate, again = (each["exact"]["per_1000"]["cmov_load"] for each in (one, other))
        apart = [_apart_pct(one["exact"]["instructions"], other["exact"]["instructions"]), _apart_pct(rate, again)]
        interval = other["dynamic"]["per_1000"]["cmov_load"]
        covers = interval["low"] is not None and interval["low"] <= rate <= interval["high"]
        holds &= max(apart) <= _AGREEMENT and (covers or _apart_pct(rate, interval["estimate"]) <= _NEARNESS)
        sites = [str(each["coverage"]["sites_for_pct"]["90"]) for each in (one, other) if each.get("coverage")]
        figures = [f"{rate:.2f}", *(f"{each:.2f}%" for each in apart), plus_minus(interval), "yes" if covers else "no"]
        rows.append([name, *figures, ", ".join(sites)])
    header = ["subtest", "pairs", "instructions apart", "pairs apart", "--dynamic", "covers", "sites for 90%"]
    return Finding(Table("A run of --exact and one of --dynamic: cmov, then load, per 1,000", header, rows), holds)


def repeats(rig: Rig) -> Iterator[Finding]:
    """Each run has both default arms, and the last of those is compared."""
    whole = rig.study("whole", protocol="official", select=["none", "all-jit"])
    whole.add_round()
    one_run = whole_run_seconds(whole.results)
    runs = [run_command(rig, name, "asm", f"--{name}") for name in ("exact", "dynamic")]
    yield agreement(*(json.loads(each.printed)["captures"][-1] for each in runs))
    rows = [[f"{each.seconds:.0f}", f"{each.seconds / one_run:.1f} of {_WHOLE_RUNS}"] for each in runs]
    table = Table(f"--exact on two arms, where a whole run takes {one_run:.1f} s", ["seconds", "whole runs"], rows)
    yield Finding(table, rig.browser != "spidermonkey" or runs[0].seconds <= _WHOLE_RUNS * one_run)


def _simulated(champsim: Path, trace: Path, instructions: int) -> Finding:
    """Given no length, ChampSim stops at the end of the trace."""
    try:
        done = subprocess.run([champsim.absolute(), "--hide-heartbeat", trace], capture_output=True, text=True)
    except OSError as error:
        raise BadInput(f"cannot run {champsim}: {error.strerror}. Give --champsim a build's bin/champsim.") from None
    retired = re.search(r"cumulative IPC: (\S+) instructions: (\d+)", done.stdout)
    rows = [["exit status", str(done.returncode)], ["instructions in the trace", f"{instructions:,}"]]
    rows += [["instructions retired", f"{int(retired[2]):,}"], ["instructions a cycle", retired[1]]] if retired else []
    # It stops as it reads the last instruction, while others are still in flight.
    return Finding(
        Table(f"ChampSim on {trace.name}", ["", ""], rows),
        not done.returncode and bool(retired and int(retired[2]) >= 0.99 * instructions),
    )


def traces(rig: Rig, champsim: Path | None) -> Iterator[Finding]:
    rig.folder.mkdir(parents=True, exist_ok=True)
    rows, holds = [], True
    for engine, (instructions, seconds, megabytes) in _TRACES.items():
        file = rig.folder / f"{engine}.xz"
        options = ["--subtests", _TRACED, "--trace", str(file), "--instructions", str(instructions)]
        done = run_command(rig, engine, "asm", *options, browser=engine, watch_memory=True)
        holds &= done.seconds <= seconds and (not megabytes or done.peak_bytes <= megabytes * 10**6)
        memory = f"{done.peak_bytes / 10**6:.0f}" + f" of {megabytes}" * bool(megabytes)
        rows.append(
            [engine, f"{instructions:,}", f"{done.seconds:.0f} of {seconds}", memory, f"{file.stat().st_size:,}"]
        )
    header = ["engine", "instructions", "seconds", "MB in all its processes", "bytes written"]
    yield Finding(Table(f"Traces of {_TRACED}", header, rows), holds)
    if champsim:
        yield _simulated(champsim, rig.folder / "firefox.xz", _TRACES["firefox"][0])
