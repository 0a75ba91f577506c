"""The experiment of `asm`: it captures the machine code of live arms."""

from collections.abc import Mapping
from pathlib import Path

from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.experiments.base import Experiment, with_default_protocol
from jitcost.experiments.capture import document, trace
from jitcost.experiments.capture.study import CaptureOptions, capturing, summarize
from jitcost.experiments.invocation import Invocation
from jitcost.run.plan import Plan, prepare
from jitcost.study.model import Study
from jitstats.kinds.capture.document import Document
from jitstats.store.format import CAPTURES, MANIFEST, Manifest
from jitstats.store.reading import read_manifest
from jitstats.store.writing import Store


def _require_same_study(folder: Path, joined: Manifest, capture: Manifest) -> None:
    """Refuses code of other builds, settings or work than the costs that it would stand beside."""
    if joined.accelerator:
        raise BadInput(
            f"the study in {folder} ran in guests, and asm cannot capture code there. "
            "Choose another --out."
        )
    is_same_workload = (
        joined.workload.name == capture.workload.name
        and joined.workload.sha256 == capture.workload.sha256
    )
    if not is_same_workload:
        raise BadInput(
            f"the study in {folder} ran another workload ({joined.workload.name}), "
            "or another version of it. Give asm the same --workload, or another --out."
        )
    timed_arms = {arm.name: arm for arm in joined.arms}
    timed_builds = {arm.engine.get("sha256") for arm in joined.arms}
    for arm in capture.arms:
        timed_arm = timed_arms.get(arm.name, arm)
        if arm.engine["sha256"] not in timed_builds or timed_arm.settings != arm.settings:
            raise BadInput(
                f"the study in {folder} ran {arm.name} on another build or with other settings. "
                "Give asm the same --browser, --binary, --pref and --flag, or another --out."
            )


class CaptureExperiment(Experiment[Document]):
    """Captures each arm's code, into a new folder or beside the costs of a study."""

    def __init__(self, invocation: Invocation, given: Mapping[str, object]) -> None:
        """`given` has the fields of CaptureOptions that the user states."""
        super().__init__(invocation)
        stored = self.stored_options()
        if self.stored and not stored:
            raise BadInput(
                f"{self.folder} holds a finished capture, so there is nothing to resume."
            )
        self._options = CaptureOptions.model_validate({**stored, **given})
        if self._options.trace and "written" not in stored:
            trace.require_writable(Path(self._options.trace))
        #: A study's folder can take one capture, which shows the code of that study.
        self._joined: Manifest | None = None
        if self.folder and not self.stored and (self.folder / MANIFEST).exists():
            self._joined = read_manifest(self.folder)
            if self._joined.times_arms:
                self.folder /= CAPTURES

    def surveyor(self, study: Study) -> Surveyor:
        return Surveyor(
            install=self.install,
            timeout=study.timeout_seconds,
            may_emulate=self._options.may_emulate,
        )

    def plan(self, study: Study, surveyor: Surveyor) -> Plan:
        study = with_default_protocol(study)
        if self._joined and not study.collector:
            study.collector = self._joined.collector
        prepared = prepare(study, surveyor)
        plan = capturing(prepared, self._options, self.resources, install=self.install)
        if self._joined and self.folder:
            _require_same_study(self.folder.parent, self._joined, plan.manifest([]))
        return plan

    def conclude(self, store: Store) -> Document:
        """Stores the summary of the code. The answer's "out" is the folder that has the report."""
        folder = document.captures_in(store.results.folder).parent
        return {**summarize(store), "out": str(folder)}
