"""Whether exact counts repeat, what they and traces cost, and whether traces predict SSBD."""

import json
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scipy import stats

from benchmarks.rig import ALPHA, Finding, Rig, run_command
from benchmarks.speed import whole_run_seconds
from jitcost.core.errors import BadInput, JitcostError
from jitstats.kinds.explanation.document import SubtestCost, TraceFigures
from jitstats.render.numbers import plus_minus, tenths
from jitstats.render.sections import Table

#: Two exact runs may be this far apart.
_AGREEMENT_PCT = 1
#: --dynamic may be this far from an exact rate that its interval misses.
_NEARNESS_PCT = 5
#: --exact may take as long as this many whole runs, in the SpiderMonkey shell.
_WHOLE_RUNS = 20
#: ChampSim stops as it reads the last instruction, while others are still in flight.
_LEAST_RETIRED_SHARE = 0.99
_MEGABYTE = 10**6


class _TraceTerms(NamedTuple):
    instructions: int
    most_seconds: int
    most_megabytes: int | None


_TRACES = {
    "spidermonkey": _TraceTerms(100_000_000, 600, 500),
    "firefox": _TraceTerms(1_000_000, 120, None),
}
_TRACED = "Richards"


def _apart_pct(first: float, second: float) -> float:
    if first == second:
        return 0
    return 100 * abs(first - second) / max(first, second)


def _agreement_row(exact: dict[str, Any], dynamic: dict[str, Any]) -> tuple[list[str], bool]:
    """Returns the figures of one subtest in both runs, and whether they agree."""
    rate = exact["exact"]["per_1000"]["cmov_load"]
    rates_apart = _apart_pct(rate, dynamic["exact"]["per_1000"]["cmov_load"])
    counts_apart = _apart_pct(exact["exact"]["instructions"], dynamic["exact"]["instructions"])
    interval = dynamic["dynamic"]["per_1000"]["cmov_load"]
    covers = interval["low"] is not None and interval["low"] <= rate <= interval["high"]
    is_near = covers or _apart_pct(rate, interval["estimate"]) <= _NEARNESS_PCT
    sites = [
        str(run["coverage"]["sites_for_pct"]["90"])
        for run in (exact, dynamic)
        if run.get("coverage")
    ]
    figures = [
        f"{rate:.2f}",
        f"{counts_apart:.2f}%",
        f"{rates_apart:.2f}%",
        plus_minus(interval),
        "yes" if covers else "no",
        ", ".join(sites),
    ]
    return figures, is_near and max(counts_apart, rates_apart) <= _AGREEMENT_PCT


def agreement(exact: dict[str, Any], dynamic: dict[str, Any]) -> Finding:
    """Compares the captures of one arm by --exact and by --dynamic, which counts the same way."""
    rows = []
    holds = True
    for name in [*exact["by_subtest"], "all"]:
        figures, agrees = _agreement_row(
            exact["by_subtest"].get(name, exact), dynamic["by_subtest"].get(name, dynamic)
        )
        rows.append([name, *figures])
        holds = holds and agrees
    header = [
        "subtest",
        "pairs",
        "instructions apart",
        "pairs apart",
        "--dynamic",
        "covers",
        "sites for 90%",
    ]
    title = "A run of --exact and one of --dynamic: cmov, then load, per 1,000"
    return Finding(Table(title, header, rows), holds)


def repeats(rig: Rig) -> Iterator[Finding]:
    """Counts both default arms twice, compares the last arm's counts, and times the runs."""
    whole = rig.study("whole", protocol="official", select=["none", "all-jit"])
    whole.add_round()
    one_run = whole_run_seconds(whole.results)
    exact = run_command(rig, "exact", "asm", "--exact")
    dynamic = run_command(rig, "dynamic", "asm", "--dynamic")
    yield agreement(
        json.loads(exact.printed)["captures"][-1], json.loads(dynamic.printed)["captures"][-1]
    )
    rows = [
        [f"{run.seconds:.0f}", f"{run.seconds / one_run:.1f} of {_WHOLE_RUNS}"]
        for run in (exact, dynamic)
    ]
    title = f"--exact on two arms, where a whole run takes {one_run:.1f} s"
    holds = rig.browser != "spidermonkey" or exact.seconds <= _WHOLE_RUNS * one_run
    yield Finding(Table(title, ["seconds", "whole runs"], rows), holds)


def _simulated(champsim: Path, trace: Path, instructions: int) -> Finding:
    """Runs ChampSim with no length, so that it stops at the end of the trace."""
    command = [str(champsim.absolute()), "--hide-heartbeat", str(trace)]
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        raise BadInput(
            f"cannot run {champsim}: {error.strerror}. Give --champsim a build's bin/champsim."
        ) from None
    rows = [
        ["exit status", str(done.returncode)],
        ["instructions in the trace", f"{instructions:,}"],
    ]
    holds = False
    if ending := re.search(r"cumulative IPC: (\S+) instructions: (\d+)", done.stdout):
        retired = int(ending[2])
        rows.append(["instructions retired", f"{retired:,}"])
        rows.append(["instructions a cycle", ending[1]])
        holds = not done.returncode and retired >= _LEAST_RETIRED_SHARE * instructions
    return Finding(Table(f"ChampSim on {trace.name}", ["", ""], rows), holds)


def _trace_row(rig: Rig, engine: str, terms: _TraceTerms) -> tuple[list[str], bool]:
    """Writes one trace. Returns its figures, and whether they are within the terms."""
    file = rig.folder / f"{engine}.xz"
    trace = ["--trace", str(file), "--instructions", str(terms.instructions)]
    done = run_command(
        rig, engine, "asm", "--subtests", _TRACED, *trace, browser=engine, watch_memory=True
    )
    holds = done.seconds <= terms.most_seconds
    megabytes = done.peak_bytes / _MEGABYTE
    memory = f"{megabytes:.0f}"
    if terms.most_megabytes:
        memory += f" of {terms.most_megabytes}"
        holds = holds and megabytes <= terms.most_megabytes
    seconds = f"{done.seconds:.0f} of {terms.most_seconds}"
    return [engine, f"{terms.instructions:,}", seconds, memory, f"{file.stat().st_size:,}"], holds


def traces(rig: Rig, champsim: Path | None) -> Iterator[Finding]:
    """Times a trace from each engine, and gives Firefox's to ChampSim if there is a build."""
    rig.folder.mkdir(parents=True, exist_ok=True)
    rows = []
    holds = True
    for engine, terms in _TRACES.items():
        row, is_within = _trace_row(rig, engine, terms)
        rows.append(row)
        holds = holds and is_within
    header = ["engine", "instructions", "seconds", "MB in all its processes", "bytes written"]
    yield Finding(Table(f"Traces of {_TRACED}", header, rows), holds)
    if champsim:
        yield _simulated(champsim, rig.folder / "firefox.xz", _TRACES["firefox"].instructions)


def _loads_per_1000(trace: TraceFigures) -> float:
    return 1000 * trace["executions"] / trace["instructions"]


def _behind_per_1000(trace: TraceFigures) -> float:
    return _loads_per_1000(trace) * trace["behind_unknown_store_pct"] / 100


def _instructions_between(trace: TraceFigures) -> float:
    return trace["instructions_between"] or 0


#: The first is a control, which knows nothing of stores.
_FIGURES: dict[str, Callable[[TraceFigures], float]] = {
    "loads per 1,000 instructions": _loads_per_1000,
    "delayed loads per 1,000 instructions": _behind_per_1000,
    "instructions from the store to a delayed load": _instructions_between,
    "stores before a delayed load": lambda trace: trace["stores_between"] or 0,
    "loads that depend on a recent store, %": lambda trace: trace["dependent_pct"],
    "loss on the ideal core, %": lambda trace: trace["modelled_cost_pct"],
}


def _correlations(traced: Sequence[TraceFigures], costs: Sequence[float]) -> Table:
    """Tests each figure by Spearman's rank correlation, with Bonferroni's correction."""
    rows = []
    for name, figure in _FIGURES.items():
        test = stats.spearmanr(list(map(figure, traced)), costs)
        corrected = min(float(test.pvalue) * len(_FIGURES), 1)
        figures = [f"{test.statistic:.2f}", f"{test.pvalue:.2g}", f"{corrected:.2g}"]
        rows.append([name, *figures, "yes" if corrected < ALPHA else "no"])
    header = ["statistic", "rank correlation", "p", f"p, corrected for {len(_FIGURES)} tests"]
    header.append("predicts the cost")
    return Table("Does it predict the cost?", header, rows)


def prediction(subtests: Sequence[SubtestCost]) -> Iterator[Finding]:
    """Sets the traces' figures against the costs. Either answer is a result, so none fails."""
    traced = []
    rows = []
    for subtest in subtests:
        trace = subtest["trace"]
        if not trace:
            raise JitcostError("a subtest has no trace: explain's report says why.")
        traced.append(trace)
        figures = [tenths(figure(trace)) for figure in _FIGURES.values()]
        rows.append([subtest["name"], plus_minus(subtest["cost_pct"]), *figures])
    header = ["subtest", "measured loss, %", *_FIGURES]
    yield Finding(Table("SSBD's cost, and the figures of the trace", header, rows))
    costs = [subtest["cost_pct"]["estimate"] for subtest in subtests]
    yield Finding(_correlations(traced, costs))


def ssbd(rig: Rig, rounds: int) -> Iterator[Finding]:
    """Explains SSBD on all of Octane, and tests whether its traces predict its costs."""
    done = run_command(rig, "ssbd", "explain", "--arm", "ssbd", "--rounds", str(rounds))
    return prediction(json.loads(done.printed)["subtests"])
