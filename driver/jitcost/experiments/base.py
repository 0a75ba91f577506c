"""The steps that every experiment takes: find the folder, plan, measure and conclude."""

import os
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput, JitcostError, from_os
from jitcost.core.events import Listener
from jitcost.core.folders import new_folder
from jitcost.experiments.invocation import Invocation
from jitcost.host import lock
from jitcost.run import resume
from jitcost.run.plan import Plan
from jitcost.run.runner import Runner
from jitcost.setup import cache
from jitcost.study.model import Study
from jitstats.gate import Verdict
from jitstats.store.format import Manifest
from jitstats.store.results import Results
from jitstats.store.writing import Store, require_unoccupied

#: What an experiment hands to its command to be shown.
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Planned:
    """An experiment that is ready to run, and has written nothing yet."""

    plan: Plan
    manifest: Manifest
    folder: Path
    #: When the planning began, by `time.monotonic`.
    began: float


@dataclass(frozen=True)
class Ending(Generic[Answer]):
    """How a run ended. Its folder is complete but for the report."""

    #: None where too little was measured to show anything.
    answer: Answer | None
    failure: JitcostError | None
    #: A verdict of "fail" that stands in spite of the failure.
    failed_gate: Verdict | None
    is_interrupted: bool
    can_resume: bool


def with_default_protocol(study: Study) -> Study:
    """Drops a study's choices about timing, for an experiment that brings its own protocol."""
    return study.model_copy(update={"protocol": None, "schedule": None, "lanes": 1})


def _has_something_to_show(results: Results, failure: JitcostError | None) -> bool:
    if results.manifest.times_arms:
        return bool(results.rounds) or not failure
    return bool(results.verified_rows)


def _can_resume(results: Results, failure: JitcostError | None) -> bool:
    stopped = results.manifest.stopped
    if stopped == "interrupt":
        return True
    is_unfinished = bool(failure) or not results.rounds or stopped == "budget"
    return is_unfinished and bool(results.sample_rows)


class Experiment(ABC, Generic[Answer]):
    """What one command measures. A subclass makes the plan, and concludes the folder."""

    #: Whether it can look at the first run in a process, as `cold` asks.
    takes_cold_code = False

    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        self.install = invocation.install
        #: What is entered here stays open until the experiment ends.
        self.resources = ExitStack()
        #: Where its rows go. None stands for a new folder in results/.
        self.folder = invocation.out
        #: The manifest of the folder that it resumes.
        self.stored: Manifest | None = None
        if invocation.resume:
            self.folder, self.stored = resume.find(invocation.out, invocation.command)

    def surveyor(self, study: Study) -> Surveyor:
        """Returns the surveyor that finds the study's engines."""
        return Surveyor(install=self.install, timeout=study.timeout_seconds)

    def label(self, plan: Plan) -> str:
        """Returns the end of a new folder's name."""
        return self.invocation.command

    @abstractmethod
    def plan(self, study: Study, surveyor: Surveyor) -> Plan:
        """Makes the study ready to run, or refuses it."""

    def before(self, plan: Plan, store: Store, tell: Listener) -> None:
        """Adds to the folder before the first round of each run."""

    def after(self, plan: Plan, store: Store, tell: Listener) -> None:
        """Adds to the folder after a run that ended in order."""

    @abstractmethod
    def conclude(self, store: Store) -> Answer:
        """Stores what follows from the rows, and returns what there is to show."""

    def verdict_after_failure(self, store: Store) -> Verdict | None:
        """Returns the gate's verdict on a run that failed, if there is a gate.

        A build that has lost a whole mitigation cannot be verified or measured. It is a bad commit
        all the same.
        """
        return None

    def resume_options(self) -> list[str]:
        """Returns the options of this run that its folder does not keep."""
        return []

    def stored_options(self) -> dict[str, object]:
        """Returns the options in the folder that it resumes. A new run has none."""
        return dict(self.stored.options) if self.stored else {}

    def _whole_study(self, given: Study) -> Study:
        study = given
        if self.stored:
            study = resume.stored_study(self.stored).overlaid(given)
        elif self.folder:
            require_unoccupied(self.folder, ", or add --resume to continue the study in it")
        if study.cold and not self.takes_cold_code:
            raise BadInput(
                f"{self.invocation.command} works only on warmed-up code. "
                "Remove cold = true from the study, or use matrix."
            )
        return study

    @contextmanager
    def planned(self, given: Study) -> Iterator[Planned]:
        """Plans the study, and holds the machine for it.

        `given` states only what the user gave: a resumed study supplies the rest.
        """
        study = self._whole_study(given)
        machine = lock.machine(self.invocation.wait, self.invocation.tell)
        with machine, self.surveyor(study) as surveyor, self.resources:
            began = time.monotonic()
            plan = self.plan(study, surveyor)
            manifest = plan.manifest(self.invocation.repeat_command(plan.study.seed))
            manifest.home = os.path.expanduser("~")
            folder = self.folder or new_folder(self.label(plan))
            if self.stored:
                resume.require_same(folder, self.stored, manifest)
            yield Planned(plan, manifest, folder, began)

    def open_folder(self, planned: Planned) -> Store:
        """Opens the folder that it resumes, or creates a new one."""
        if self.stored:
            return Store.reopen(planned.folder)
        return Store.create(planned.folder, planned.manifest)

    def _measure(self, planned: Planned, store: Store, tell: Listener) -> JitcostError | None:
        """Runs the plan into the folder, and returns the failure that ended it, if any."""
        try:
            self.before(planned.plan, store, tell)
            runner = Runner(planned.plan, store, tell)
            runner.run(time.monotonic() - planned.began, cache.set_up_seconds())
            if store.results.manifest.stopped != "interrupt":
                self.after(planned.plan, store, tell)
        except JitcostError as failure:
            return failure
        except OSError as error:
            return from_os(error)
        return None

    def run(self, planned: Planned, store: Store, tell: Listener) -> Ending[Answer]:
        """Measures, and concludes the folder with whatever was finished."""
        failure = self._measure(planned, store, tell)
        results = store.results
        answer = None
        if _has_something_to_show(results, failure):
            answer = self.conclude(store)
        verdict = self.verdict_after_failure(store) if failure else None
        has_failed_gate = verdict is not None and verdict["outcome"] == "fail"
        is_worth_keeping = self.stored or results.manifest.times_arms or results.sample_rows
        if isinstance(failure, BadInput) and not is_worth_keeping:
            # The request itself was wrong, so there is nothing to resume.
            shutil.rmtree(results.folder)
        return Ending(
            answer=answer,
            failure=failure,
            failed_gate=verdict if has_failed_gate else None,
            is_interrupted=results.manifest.stopped == "interrupt",
            can_resume=_can_resume(results, failure),
        )
