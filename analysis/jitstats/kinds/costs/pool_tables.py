"""The table and the sentences that a pool of runs adds to the report of a study."""

from jitstats.kinds.common.document import Pool, PooledFigures, Summary
from jitstats.kinds.common.repeating import typed_line
from jitstats.render.numbers import plus_minus
from jitstats.render.sections import Detail, Table

#: With fewer machines, Student's factor is more than twice that of many.
_ENOUGH_MACHINES = 4


def _cells(figures: PooledFigures) -> list[str]:
    intervals = [*figures["score_loss_pct"].values(), *figures["change_pct"].values()]
    return [plus_minus(interval) for interval in intervals]


def by_run(summary: Summary) -> list[Table]:
    """Returns a table with a row for each run of a pool, and one for the mean of just those."""
    pool = summary.get("pool")
    if not pool:
        return []
    mean = pool["of_these_machines"]
    header = ["run", "rounds", *mean["score_loss_pct"]]
    header += [f"change in {arm}" for arm in mean["change_pct"]]
    rows = [[run["folder"], str(run["rounds"]), *_cells(run)] for run in pool["runs"]]
    rows.append(["mean of these runs only", str(summary["rounds"]), *_cells(mean)])
    return [Table("Score loss in % for each run (± is the 95% interval)", header, rows)]


def _what_it_stands_for(pool: Pool) -> list[str]:
    if pool["machines"] == 1:
        units = len(pool["runs"])
        lines = ["All runs were on one machine, so the intervals apply only to that machine."]
        noun = "runs"
    else:
        units = pool["machines"]
        lines = [f"The intervals include the variation between the {units} machines."]
        noun = "machines"
    if units < _ENOUGH_MACHINES:
        lines.append(f"They are wide because {units} {noun} give a poor estimate of the variation.")
    return lines


def remarks(summary: Summary) -> list[str]:
    pool = summary.get("pool")
    if not pool:
        return []
    command = typed_line(pool["runs"][0]["command"])
    return [
        " ".join(_what_it_stands_for(pool)),
        Detail(f"The first run used this command: {command}"),
    ]
