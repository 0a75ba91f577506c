"""What the summary of a pool says of the machines in it."""

from jitstats.kinds.common import parents
from jitstats.kinds.common.document import Pool, PooledFigures, PooledRunSummary
from jitstats.stats.intervals import as_json
from jitstats.store.format import PooledRun
from jitstats.store.results import Results


def _figures(results: Results) -> PooledFigures:
    manifest = results.manifest
    arms = [arm.name for arm in manifest.own_arms[1:]]
    changed = arms if manifest.parents else []
    return {
        "score_loss_pct": {arm: as_json(results.score_loss(arm)) for arm in arms},
        "change_pct": {arm: as_json(parents.change(results, arm)) for arm in changed},
    }


def _of_run(results: Results, run: PooledRun) -> PooledRunSummary:
    samples = [sample for sample in results.sample_rows if sample.round in run.round_numbers]
    alone = Results(
        results.folder,
        results.manifest,
        results.launch_rows,
        samples,
        is_withheld=results.is_withheld,
    )
    return {
        "folder": run.folder,
        "machine": run.machine,
        "rounds": alone.rounds,
        "command": run.command,
        **_figures(alone),
    }


def describe(results: Results) -> Pool:
    """Returns each run's own figures, and their mean as a figure of just these machines."""
    manifest = results.manifest
    runs = manifest.pool
    as_fixed = manifest.model_copy(update={"has_fixed_machines": True})
    is_one_machine = all(run.machine_id and run.machine_id == runs[0].machine_id for run in runs)
    return {
        "machines": 1 if is_one_machine else len({run.machine for run in runs}),
        "runs": [_of_run(results, run) for run in runs],
        "of_these_machines": _figures(results.seen_as(as_fixed)),
    }
