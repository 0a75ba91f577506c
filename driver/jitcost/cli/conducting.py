"""Runs an experiment from its plan to its report, and tells the user about each step."""

import os
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from jitcost.arms.survey import ships_with
from jitcost.cli import gates
from jitcost.cli.options import Studying
from jitcost.cli.printing import print_json
from jitcost.cli.progress import Progress
from jitcost.core.errors import EXIT_INTERRUPTED
from jitcost.experiments.base import Answer, Experiment
from jitcost.experiments.invocation import Invocation
from jitcost.run import forecast
from jitcost.run.plan import Plan
from jitcost.study.model import Study
from jitstats.render.sections import Caution
from jitstats.render.terminal import on_terminal
from jitstats.warnings import listed

#: An introduction names up to this many subtests, and counts more.
_NAMED_SUBTESTS = 5


def invocation_of(command: str, request: Studying, users_words: Sequence[str] = ()) -> Invocation:
    """Returns what an experiment has to know of this process's command."""
    return Invocation(
        command=command,
        words=sys.argv[1:],
        users_words=users_words,
        out=request.out,
        resume=request.resume,
        install=not request.no_install,
        wait=request.wait,
        tell=Progress(),
    )


def _engine_lines(plan: Plan) -> list[str]:
    engines = {arm.engine.heading(): arm.engine for arm in plan.arms}
    lines = []
    for heading, engine in engines.items():
        lines.append(heading)
        lines += [f"  {line}" for line in ships_with(engine)]
    return lines


def _study_line(plan: Plan) -> str:
    workload = plan.protocol.workload
    if len(workload.subtests) <= _NAMED_SUBTESTS:
        subtests = ", ".join(workload.subtests)
    else:
        subtests = f"{len(workload.subtests)} subtests"
    return (
        f"Study {plan.study.name}: {workload.title} ({subtests}), "
        f"protocol {plan.manifest([]).protocol}, seed {plan.study.seed}"
    )


def _arm_lines(plan: Plan) -> list[str]:
    width = max(len(arm.name) for arm in plan.arms)
    lines = []
    for arm in plan.arms:
        description = "; ".join([arm.summary(), *arm.notes])
        lines.append(f"  {arm.name:{width}}  {description}")
    for skipped in plan.skipped:
        lines.append(f"  {skipped.name} is skipped: {skipped.reason}")
    return lines


def _introduction(plan: Plan) -> list[str]:
    """Says what is about to run, and for how long."""
    return [
        *_engine_lines(plan),
        _study_line(plan),
        *_arm_lines(plan),
        *plan.notes,
        *map(Caution, plan.warnings),
        *forecast.before_measuring(plan),
    ]


def dry_run(experiment: Experiment[Answer], given: Study, *, as_json: bool) -> None:
    """Checks the study and prints its plan. Nothing is measured or written."""
    with experiment.planned(given) as planned:
        plan = planned.plan
        manifest = planned.manifest
    if as_json:
        of_dry_run = {"dry_run": True, "expected_seconds": plan.expected_seconds}
        print_json({**manifest.model_dump(), **listed(manifest.warnings), **of_dry_run})
    else:
        on_terminal([*_introduction(plan), "This was a dry run: nothing was measured or written."])


def _say_how_to_resume(experiment: Experiment[Answer], folder: Path) -> None:
    invocation = experiment.invocation
    if os.environ.get("JITCOST_VIA_NPM"):
        start = f"npm run {invocation.command} --"
    else:
        start = f"jitcost {invocation.command}"
    words = ["--resume", "--out", str(invocation.out or folder), *experiment.resume_options()]
    print(
        f"The finished measurements are saved. To continue, run: {start} {shlex.join(words)}",
        file=sys.stderr,
    )


def conduct(
    experiment: Experiment[Answer], given: Study, present: Callable[[Answer], object]
) -> Answer | None:
    """Runs an experiment and returns its answer. A failure or an interrupt ends the command.

    `present` prints the answer and writes the report. It also gets the answer of a run that was
    cut short. The machine is held until it is done, so that it disturbs no study in the queue.
    """
    with experiment.planned(given) as planned:
        store = experiment.open_folder(planned)
        with Progress() as progress:
            progress.say(*_introduction(planned.plan), "")
            ending = experiment.run(planned, store, progress)
        if ending.answer is not None:
            present(ending.answer)
        if ending.can_resume:
            _say_how_to_resume(experiment, planned.folder)
        if ending.failed_gate:
            gates.say([f"The workload did not finish: {ending.failure}"], on_stderr=True)
            gates.end_with(ending.failed_gate, on_stderr=True)
        if ending.failure:
            raise ending.failure
        if ending.is_interrupted:
            sys.exit(EXIT_INTERRUPTED)
    return ending.answer
