"""Whether what a trace says of loads and stores predicts what SSBD costs each subtest."""

import json
from collections.abc import Callable, Iterator, Sequence

from scipy import stats

from jitcost.bench.rig import Finding, Rig, run_command
from jitcost.core.errors import JitcostError
from jitstats.explanation.document import SubtestCost
from jitstats.explanation.loads import Traced
from jitstats.tables import Table, plus_minus, tenths


def _loads_per_1000(trace: Traced) -> float:
    return 1000 * trace["executions"] / trace["instructions"]


#: The first is a control, which knows nothing of stores.
_FIGURES: dict[str, Callable[[Traced], float]] = {
    "loads per 1,000": _loads_per_1000,
    "behind per 1,000": lambda trace: _loads_per_1000(trace) * trace["behind_unknown_store_pct"] / 100,
    "instructions between": lambda trace: trace["instructions_between"] or 0,
    "stores between": lambda trace: trace["stores_between"] or 0,
    "depends, %": lambda trace: trace["dependent_pct"],
    "ideal core, %": lambda trace: trace["modelled_cost_pct"],
}


def judge(subtests: Sequence[SubtestCost]) -> Iterator[Finding]:
    """Either answer is a result, so neither table can fail."""
    traces = [trace for subtest in subtests if (trace := subtest["trace"])]
    if len(traces) < len(subtests):
        raise JitcostError("a subtest has no trace: explain's report says why.")
    rows = [
        [subtest["name"], plus_minus(subtest["cost_pct"]), *(tenths(figure(trace)) for figure in _FIGURES.values())]
        for subtest, trace in zip(subtests, traces, strict=True)
    ]
    yield Finding(Table("SSBD's cost, and the figures of the trace", ["subtest", "cost, %", *_FIGURES], rows))
    costs, rows = [subtest["cost_pct"]["estimate"] for subtest in subtests], []
    for name, figure in _FIGURES.items():
        found = stats.spearmanr(list(map(figure, traces)), costs)
        corrected = min(float(found.pvalue) * len(_FIGURES), 1)
        verdict = "yes" if corrected < 0.05 else "no"
        rows.append([name, f"{found.statistic:.2f}", f"{found.pvalue:.2g}", f"{corrected:.2g}", verdict])
    header = ["figure", "rank correlation", "p", f"p, corrected for {len(_FIGURES)}", "predicts"]
    yield Finding(Table("Does it predict the cost?", header, rows))


def run(rig: Rig, cells: int) -> Iterator[Finding]:
    done = run_command(rig, "ssbd", "explain", "--arm", "ssbd", "--rounds", str(cells))
    return judge(json.loads(done.printed)["subtests"])
