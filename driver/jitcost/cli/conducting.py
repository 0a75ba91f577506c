"""The course that every live command takes: find the folder, plan, introduce, run and show."""

import os
import shlex
import shutil
import sys
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path

from jitcost.arms.survey import Surveyor, ships_with
from jitcost.cli.common import new_folder, print_json, repeat_command
from jitcost.cli.progress import Progress
from jitcost.cli.requests import Studying
from jitcost.core.errors import EXIT_INTERRUPTED, BadInput, JitcostError, from_os
from jitcost.core.events import Listener
from jitcost.core.inputs import duration, rough_duration
from jitcost.host import lock
from jitcost.run import resume
from jitcost.run.plan import Plan
from jitcost.run.runner import Runner
from jitcost.study.model import Study
from jitstats.render.sections import Caution
from jitstats.render.terminal import on_terminal
from jitstats.store.format import Manifest
from jitstats.store.writing import Store, require_unoccupied
from jitstats.warnings import listed


def introduction(plan: Plan) -> list[str]:
    """Says what is about to run, and for how long."""
    study, workload, lines = plan.study, plan.protocol.workload, []
    for engine in {arm.engine.heading(): arm.engine for arm in plan.arms}.values():
        lines += [engine.heading(), *(f"  {line}" for line in ships_with(engine))]
    shown = (
        ", ".join(workload.subtests)
        if len(workload.subtests) <= 5
        else f"{len(workload.subtests)} subtests"
    )
    protocol = plan.manifest([]).protocol
    lines.append(
        f"Study {study.name}: {workload.title} ({shown}), protocol {protocol}, seed {study.seed}"
    )
    width = max(len(arm.name) for arm in plan.arms)
    lines += [
        f"  {arm.name:{width}}  {'; '.join([arm.summary(), *arm.notes])}" for arm in plan.arms
    ]
    lines += [f"  {arm.name} is skipped: {arm.reason}" for arm in plan.skipped]
    if study.rounds:
        until = "1 round" if study.rounds == 1 else f"{study.rounds} rounds"
    else:
        until = f"longer if the 95% intervals are not within ±{study.precision:g} by then"
    limit = f"; the budget is {duration(budget)}" if (budget := study.budget_seconds) else ""
    expected = (
        "known after the first round"
        if study.command
        else f"about {rough_duration(plan.expected_seconds)}"
    )
    return [
        *lines,
        *plan.notes,
        *map(Caution, plan.warnings),
        f"Expected time: {expected} ({until}{limit})",
    ]


class Experiment(ABC):
    """A live command. It says how its plan is made and how its results are shown, and shares all else."""

    def __init__(self, request: Studying, command: str | None = None) -> None:
        self.request, self.command = request, command or type(request).__name__.lower()
        self.install, self.resources = not request.no_install, ExitStack()
        #: This is where its rows go, unless that is a new folder in results/.
        self.folder = request.out
        #: This is the manifest that it resumes.
        self.stored: Manifest | None = None
        if request.resume:
            self.folder, self.stored = resume.find(request.out, self.command)

    def surveyor(self, study: Study) -> Surveyor:
        return Surveyor(install=self.install, timeout=study.timeout_seconds)

    def label(self, plan: Plan) -> str:
        """Returns the end of a new folder's name."""
        return self.command

    @abstractmethod
    def plan(self, study: Study, surveyor: Surveyor) -> Plan: ...

    def before(self, plan: Plan, store: Store, tell: Listener) -> None:  # noqa: B027 - optional
        """Adds to the folder before the first block of each run."""

    def failed(self, store: Store, failure: JitcostError) -> None:  # noqa: B027 - optional
        """It may end the command in a way of its own, in place of that failure's."""

    def after(self, plan: Plan, store: Store, tell: Listener) -> None:  # noqa: B027 - optional
        """Adds to a run that ended in order."""

    def resume_options(self) -> list[str]:
        """Returns the options of this run that its folder does not keep."""
        return []

    @abstractmethod
    def show(self, store: Store) -> None: ...

    def conduct(self, given: Study, *, dry_run: bool = False) -> Store | None:
        """Runs it to its end, or exits. `given` states only what the user gave: a resumed study supplies the rest."""
        if self.stored:
            given = resume.stored_study(self.stored).overlaid(given)
        elif self.folder:
            require_unoccupied(self.folder, ", or add --resume to go on with the study in it")
        if given.cold and self.command in ("explain", "asm", "guards", "simulate"):
            raise BadInput(
                f"{self.command} looks at warm code. Take cold = true out of the study, or use matrix."
            )
        with (
            lock.machine(self.request.wait, Progress()),
            self.surveyor(given) as surveyor,
            self.resources,
        ):
            began = time.monotonic()
            plan = self.plan(given, surveyor)
            manifest = plan.manifest(
                repeat_command(plan.study.seed, vars(self.request).get("argv") or [])
            )
            manifest.home = os.path.expanduser("~")
            folder = self.folder or new_folder(self.label(plan))
            if self.stored:
                resume.require_same(folder, self.stored, manifest)
            if not dry_run:
                return self._run(
                    plan,
                    Store.reopen(folder) if self.stored else Store.create(folder, manifest),
                    began,
                )
        if self.request.json:
            planned = {"dry_run": True, "expected_seconds": plan.expected_seconds}
            print_json({**manifest.model_dump(), **listed(manifest.warnings), **planned})
        else:
            on_terminal(
                [*introduction(plan), "This was a dry run: nothing was measured or written."]
            )
        return None

    def _say_how_to_resume(self, folder: Path) -> None:
        start = (
            f"npm run {self.command} --"
            if os.environ.get("JITCOST_VIA_NPM")
            else f"jitcost {self.command}"
        )
        words = ["--resume", "--out", str(self.request.out or folder), *self.resume_options()]
        print(f"What was finished is kept. To go on: {start} {shlex.join(words)}", file=sys.stderr)

    def _run(self, plan: Plan, store: Store, began: float) -> Store:
        failure = None
        with Progress() as progress:
            progress.say(*introduction(plan), "")
            try:
                self.before(plan, store, progress)
                Runner(plan, store, progress).run(time.monotonic() - began)
                if store.results.manifest.stopped != "interrupt":
                    self.after(plan, store, progress)
            except (JitcostError, OSError) as error:
                failure = from_os(error) if isinstance(error, OSError) else error
        results = store.results
        interrupted, is_study = (
            results.manifest.stopped == "interrupt",
            results.manifest.times_arms,
        )
        if isinstance(failure, BadInput) and not (self.stored or is_study or results.sample_rows):
            shutil.rmtree(
                results.folder
            )  # The request itself was wrong, so there is nothing to resume.
        if (results.rounds or not failure) if is_study else results.verified_rows:
            self.show(store)
        is_unfinished = failure or not results.rounds or results.manifest.stopped == "budget"
        if interrupted or (results.sample_rows and is_unfinished):
            self._say_how_to_resume(results.folder)
        if failure:
            self.failed(store, failure)
            raise failure
        if interrupted:
            sys.exit(EXIT_INTERRUPTED)
        return store
