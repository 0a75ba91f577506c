"""What a round costs jitcost itself, after few rounds and after many."""

import statistics
import time

from jitcost.bench.rig import Finding, Rig
from jitcost.run.plan import prepare
from jitcost.run.runner import Runner
from jitcost.study.model import CommandSpec, Study
from jitcost.workloads.command import Command
from jitstats.store import Store
from jitstats.tables import Table

_SIZES, _TURNS, _MOST_GROWTH = (1000, 10_000), 25, 2


def _after(rig: Rig, rounds: int) -> Runner:
    """A study of `true`, whose first round stands in for all that came before."""
    study = Study(command=CommandSpec(argv=["true"]), select=["none", "control"])
    plan = prepare(study, rig.surveyor, Command(study.command, []))
    runner = Runner(
        plan, store := Store.create(rig.folder / f"bookkeeping-{rounds}", plan.manifest(["bench"])), rig.tell
    )
    runner.add_round()
    first, numbers = store.results, range(2, rounds + 1)
    launches = [
        row.model_copy(update={"id": f"{row.id}-{n}", "round": n}) for n in numbers for row in first.launch_rows
    ]
    samples = [
        row.model_copy(update={"launch": f"{row.launch}-{n}", "round": n}) for n in numbers for row in first.sample_rows
    ]
    store.add(launches, samples)
    return runner


def _seconds(runner: Runner) -> float:
    """Of this process's CPU time, which leaves out the launchers and the command."""
    began = time.process_time()
    runner.estimate()
    runner.add_round()
    return time.process_time() - began


def run(rig: Rig) -> Finding:
    runners = [_after(rig, size) for size in _SIZES]
    few, many = map(statistics.median, zip(*(list(map(_seconds, runners)) for _ in range(_TURNS)), strict=True))
    rows = [
        [f"{size:,}", f"{1000 * each:.0f}", f"{each / few:.2f}"] for size, each in zip(_SIZES, (few, many), strict=True)
    ]
    return Finding(
        Table("Bookkeeping for one round", ["after rounds", "ms", "growth"], rows), many <= _MOST_GROWTH * few
    )
