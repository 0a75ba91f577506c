"""The experiments of `guards`: the probes alone, or those and the code of a workload."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.core.events import Listener
from jitcost.experiments.base import Experiment, with_default_protocol
from jitcost.experiments.capture.study import CaptureOptions, captured, capturing, summarize
from jitcost.experiments.guards import inventory
from jitcost.experiments.invocation import Invocation
from jitcost.experiments.limits import added_up, keep_verdict
from jitcost.run import against
from jitcost.run.plan import Plan, prepare
from jitcost.study.model import Study
from jitstats import gate
from jitstats.gate import Verdict
from jitstats.kinds.common.titles import work_title
from jitstats.kinds.guards import judging
from jitstats.kinds.guards.comparing import with_warnings, with_workload
from jitstats.kinds.guards.document import Guards, Shares
from jitstats.kinds.guards.stored import guards_of
from jitstats.store.format import Facts, Limits
from jitstats.store.results import Results
from jitstats.store.writing import Store
from jitstats.warnings import builds

#: No rate is estimated from the exact counts, so they need no more windows than this.
_WINDOWS = 2


class GuardsAnswer(NamedTuple):
    """The guards that were found, and the limits under which they are judged."""

    guards: Guards
    limits: Limits


def plan_of_one_arm(study: Study, surveyor: Surveyor) -> Plan:
    """Plans the one arm to look at, in the patched build and in its parent if there is one."""
    surveyor.flags = study.flags
    engine = surveyor.engine(study.browser, study.binary)
    if not any(mitigation.sequence for mitigation in engine.mitigations.values()):
        raise BadInput(
            f"{engine.title} {engine.version} has no guards to look for. "
            "Use firefox, spidermonkey or node@14."
        )
    plan = prepare(with_default_protocol(study), surveyor)
    if len(against.with_parents(plan.arms)) > 1:
        raise BadInput(
            "guards looks at one arm. Name it with --arms, or leave that out for all-jit."
        )
    if not any(arm.sequences() for arm in plan.arms):
        raise BadInput(
            f"the arm {plan.arms[0].name} has no mitigation in machine code. Leave out --arms."
        )
    return plan


def probe(plan: Plan, tell: Listener) -> Guards:
    """Runs the probes in each build, and returns what they show, with the plan's warnings."""
    guards = inventory.of_plan(plan, tell)
    assert guards
    notices = plan.manifest([]).warnings
    distinct_builds = {(arm.engine.fingerprint.sha256, repr(arm.settings)) for arm in plan.arms}
    if len(distinct_builds) < len(plan.arms):
        notices.insert(0, builds.SAME_BUILD())
    return with_warnings(guards, notices)


def verdict_of(guards: Guards, limits: Limits) -> Verdict:
    """Returns the gate's verdict on the guards of a build and its parent."""
    return gate.judge(judging.evidence_of(guards, limits), limits)


def _shares_in_workload(results: Results, arm: str) -> Shares:
    manifest = results.manifest
    captures = captured(results, arm)
    subtests = [sample.subtest for sample, _ in captures]
    is_partial = manifest.partial or subtests != manifest.workload.subtests
    title = work_title(manifest.workload.name, subtests, is_partial)
    return inventory.of_workload(title, [file for _, file in captures])


class GuardsExperiment(Experiment[GuardsAnswer]):
    """Runs the probes, and captures a workload's code into a folder as `asm` does."""

    def __init__(self, invocation: Invocation, allow_lost: Sequence[str], *, exact: bool) -> None:
        super().__init__(invocation)
        self._given_limits = Limits(allow_lost=list(allow_lost))
        self._is_exact = exact

    def surveyor(self, study: Study) -> Surveyor:
        return Surveyor(
            install=self.install, timeout=study.timeout_seconds, may_emulate=not self._is_exact
        )

    def plan(self, study: Study, surveyor: Surveyor) -> Plan:
        if self._is_exact:
            options = CaptureOptions(windows=_WINDOWS, exact=True)
        else:
            options = CaptureOptions.model_validate(self.stored_options())
        prepared = plan_of_one_arm(study, surveyor)
        plan = capturing(prepared, options, self.resources, install=self.install)
        plan.protocol.folder_kind = "guards"
        return plan

    def before(self, plan: Plan, store: Store, tell: Listener) -> None:
        limits = added_up(store.results.manifest.limits, self._given_limits)
        store.update(limits=limits, verdict=None, stopped=None)
        if not store.results.manifest.guards:
            store.update(guards=cast(Facts, probe(plan, tell)))

    def conclude(self, store: Store) -> GuardsAnswer:
        """Stores the summary of the code, and the verdict of a finished run with a parent."""
        summarize(store)
        manifest = store.results.manifest
        shares = [_shares_in_workload(store.results, arm.name) for arm in manifest.arms]
        parents_shares = shares[1] if len(shares) > 1 else None
        probed = guards_of(manifest)
        assert probed
        guards = with_workload(probed, shares[0], parents_shares)
        guards["out"] = str(store.results.folder)
        if guards["parent"] and manifest.ran_to_its_end:
            keep_verdict(store, verdict_of(guards, manifest.limits))
        return GuardsAnswer(guards, manifest.limits)

    def verdict_after_failure(self, store: Store) -> Verdict | None:
        manifest = store.results.manifest
        guards = guards_of(manifest)
        if not guards:
            return None
        verdict = verdict_of(guards, manifest.limits)
        if verdict["outcome"] == "fail":
            keep_verdict(store, verdict)
        return verdict
