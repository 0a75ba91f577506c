"""Whether exact counts repeat, what they and traces cost, and whether a trace predicts the cost of SSBD."""

import json
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from scipy import stats

from jitcost.bench.rig import Finding, Rig, run_command
from jitcost.bench.speed import whole_run_seconds
from jitcost.core.errors import BadInput, JitcostError
from jitstats.kinds.explanation.document import SubtestCost
from jitstats.kinds.explanation.loads import Traced
from jitstats.render.numbers import plus_minus, tenths
from jitstats.render.sections import Table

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
        apart = [
            _apart_pct(one["exact"]["instructions"], other["exact"]["instructions"]),
            _apart_pct(rate, again),
        ]
        interval = other["dynamic"]["per_1000"]["cmov_load"]
        covers = interval["low"] is not None and interval["low"] <= rate <= interval["high"]
        holds &= max(apart) <= _AGREEMENT and (
            covers or _apart_pct(rate, interval["estimate"]) <= _NEARNESS
        )
        sites = [
            str(each["coverage"]["sites_for_pct"]["90"])
            for each in (one, other)
            if each.get("coverage")
        ]
        figures = [
            f"{rate:.2f}",
            *(f"{each:.2f}%" for each in apart),
            plus_minus(interval),
            "yes" if covers else "no",
        ]
        rows.append([name, *figures, ", ".join(sites)])
    header = [
        "subtest",
        "pairs",
        "instructions apart",
        "pairs apart",
        "--dynamic",
        "covers",
        "sites for 90%",
    ]
    return Finding(
        Table("A run of --exact and one of --dynamic: cmov, then load, per 1,000", header, rows),
        holds,
    )


def repeats(rig: Rig) -> Iterator[Finding]:
    """Each run has both default arms, and the last of those is compared."""
    whole = rig.study("whole", protocol="official", select=["none", "all-jit"])
    whole.add_round()
    one_run = whole_run_seconds(whole.results)
    runs = [run_command(rig, name, "asm", f"--{name}") for name in ("exact", "dynamic")]
    yield agreement(*(json.loads(each.printed)["captures"][-1] for each in runs))
    rows = [
        [f"{each.seconds:.0f}", f"{each.seconds / one_run:.1f} of {_WHOLE_RUNS}"] for each in runs
    ]
    table = Table(
        f"--exact on two arms, where a whole run takes {one_run:.1f} s",
        ["seconds", "whole runs"],
        rows,
    )
    yield Finding(table, rig.browser != "spidermonkey" or runs[0].seconds <= _WHOLE_RUNS * one_run)


def _simulated(champsim: Path, trace: Path, instructions: int) -> Finding:
    """Given no length, ChampSim stops at the end of the trace."""
    try:
        done = subprocess.run(
            [champsim.absolute(), "--hide-heartbeat", trace], capture_output=True, text=True
        )
    except OSError as error:
        raise BadInput(
            f"cannot run {champsim}: {error.strerror}. Give --champsim a build's bin/champsim."
        ) from None
    retired = re.search(r"cumulative IPC: (\S+) instructions: (\d+)", done.stdout)
    rows = [
        ["exit status", str(done.returncode)],
        ["instructions in the trace", f"{instructions:,}"],
    ]
    rows += (
        [["instructions retired", f"{int(retired[2]):,}"], ["instructions a cycle", retired[1]]]
        if retired
        else []
    )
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
        written = f"{file.stat().st_size:,}"
        rows.append(
            [engine, f"{instructions:,}", f"{done.seconds:.0f} of {seconds}", memory, written]
        )
    header = ["engine", "instructions", "seconds", "MB in all its processes", "bytes written"]
    yield Finding(Table(f"Traces of {_TRACED}", header, rows), holds)
    if champsim:
        yield _simulated(champsim, rig.folder / "firefox.xz", _TRACES["firefox"][0])


def _loads_per_1000(trace: Traced) -> float:
    return 1000 * trace["executions"] / trace["instructions"]


#: The first is a control, which knows nothing of stores.
_FIGURES: dict[str, Callable[[Traced], float]] = {
    "loads per 1,000": _loads_per_1000,
    "behind per 1,000": lambda trace: (
        _loads_per_1000(trace) * trace["behind_unknown_store_pct"] / 100
    ),
    "instructions between": lambda trace: trace["instructions_between"] or 0,
    "stores between": lambda trace: trace["stores_between"] or 0,
    "depends, %": lambda trace: trace["dependent_pct"],
    "ideal core, %": lambda trace: trace["modelled_cost_pct"],
}


def prediction(subtests: Sequence[SubtestCost]) -> Iterator[Finding]:
    """Either answer is a result, so neither table can fail."""
    traces = [trace for subtest in subtests if (trace := subtest["trace"])]
    if len(traces) < len(subtests):
        raise JitcostError("a subtest has no trace: explain's report says why.")
    rows = [
        [
            subtest["name"],
            plus_minus(subtest["cost_pct"]),
            *(tenths(figure(trace)) for figure in _FIGURES.values()),
        ]
        for subtest, trace in zip(subtests, traces, strict=True)
    ]
    yield Finding(
        Table("SSBD's cost, and the figures of the trace", ["subtest", "cost, %", *_FIGURES], rows)
    )
    costs, rows = [subtest["cost_pct"]["estimate"] for subtest in subtests], []
    for name, figure in _FIGURES.items():
        found = stats.spearmanr(list(map(figure, traces)), costs)
        corrected = min(float(found.pvalue) * len(_FIGURES), 1)
        verdict = "yes" if corrected < 0.05 else "no"
        rows.append(
            [name, f"{found.statistic:.2f}", f"{found.pvalue:.2g}", f"{corrected:.2g}", verdict]
        )
    header = ["figure", "rank correlation", "p", f"p, corrected for {len(_FIGURES)}", "predicts"]
    yield Finding(Table("Does it predict the cost?", header, rows))


def ssbd(rig: Rig, cells: int) -> Iterator[Finding]:
    done = run_command(rig, "ssbd", "explain", "--arm", "ssbd", "--rounds", str(cells))
    return prediction(json.loads(done.printed)["subtests"])
