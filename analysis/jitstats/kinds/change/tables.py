"""The tables of a change."""

from jitstats.kinds.change.code import code_tables
from jitstats.kinds.common.titles import subject
from jitstats.kinds.guards import tables as guard_tables
from jitstats.kinds.guards.summary import GuardedSummary
from jitstats.render.numbers import plus_minus, signed
from jitstats.render.sections import Table, as_detail


def costs(summary: GuardedSummary) -> Table:
    """Returns each arm's loss in both builds, and the change between them."""
    changes = summary["cost_change"]
    has_process = any(change.get("process_change_pct") for change in changes)
    header = ["arm", "loss before, %", "loss after, %", "change, points (95% interval)"]
    if has_process:
        header.append("change on all threads")
    rows = []
    for change in changes:
        before = plus_minus(change["before"])
        after = plus_minus(change["after"])
        row = [change["arm"], before, after, signed(change["change_pct"])]
        if has_process:
            row.append(signed(change.get("process_change_pct")))
        rows.append(row)
    heading = "ROUGH change in cost" if summary["rough"] else "Change in cost"
    return Table(f"{heading}: {subject(summary)}", header, rows)


def _by_subtest(summary: GuardedSummary) -> Table:
    changes = summary["cost_change"]
    subtests = summary["workload"]["subtests"]
    rows = []
    if changes and len(subtests) > 1:
        for name in subtests:
            rows.append([name, *(plus_minus(change["subtests"][name]) for change in changes)])
    title = (
        "Change in cost by subtest, in points "
        "(± is the 95% interval, not corrected for multiple comparisons)"
    )
    return Table(title, ["subtest", *(change["arm"] for change in changes)], rows)


def tables(summary: GuardedSummary) -> list[Table]:
    """Returns the tables that have rows. Any findings in the guards come first."""
    candidates = [costs(summary), as_detail(_by_subtest(summary)), *code_tables(summary)]
    if guards := summary.get("guards"):
        candidates.insert(0, as_detail(guard_tables.findings(guards)))
        candidates.append(as_detail(guard_tables.differences(guards)))
    return [table for table in candidates if table.rows]
