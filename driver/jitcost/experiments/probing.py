"""The experiments of `guards`: the probes alone, or those and the code of a workload."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast

from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.core.events import Listener
from jitcost.core.folders import new_folder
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
from jitstats.kinds.guards.document import PROBES_ALONE, Guards, Listings, Shares
from jitstats.kinds.guards.report import GuardsReport
from jitstats.kinds.guards.stored import guards_of
from jitstats.kinds.registry import report_of
from jitstats.store.format import Facts, Launch, Limits, WorkloadInfo
from jitstats.store.results import Results
from jitstats.store.writing import Store
from jitstats.warnings import builds, workloads

#: No rate is estimated from the exact counts, so they need no more windows than this.
_WINDOWS = 2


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
            "guards checks one arm at a time. "
            "Name one arm with --arms, or leave out --arms to check all-jit."
        )
    if not any(arm.sequences() for arm in plan.arms):
        raise BadInput(
            f"the arm {plan.arms[0].name} has no mitigation that adds guards to machine code. "
            "Leave out --arms to check all-jit."
        )
    return plan


def _probe(
    plan: Plan, tell: Listener, keep: Callable[[list[Launch]], None] = lambda _: None
) -> Guards:
    """Runs the probes in each build, and returns what they show, with the plan's warnings."""
    guards = inventory.of_plan(plan, tell, keep)
    assert guards
    notices = plan.manifest([]).warnings
    distinct_builds = {(arm.engine.fingerprint.sha256, repr(arm.settings)) for arm in plan.arms}
    if len(distinct_builds) < len(plan.arms):
        notices.insert(0, builds.SAME_BUILD())
    return with_warnings(guards, notices)


def _judged(store: Store) -> GuardsReport:
    """Returns a folder's report, and stores the verdict of a finished run with a parent."""
    report = report_of(store.results)
    assert isinstance(report, GuardsReport)
    if "verdict" in report.summary and store.results.manifest.ran_to_its_end:
        keep_verdict(store, report.summary["verdict"])
    return report


def probe_into_folder(
    plan: Plan, invocation: Invocation, limits: Limits, tell: Listener
) -> GuardsReport:
    """Runs the probes alone, and writes their folder once they have all been read."""
    began = time.monotonic()
    # A plan always has a workload, which does not run here.
    warnings = [notice for notice in plan.warnings if notice.type is not workloads.ASM_JS_DIFFERS]
    plan = replace(plan, warnings=warnings, notes=[])
    launches: list[Launch] = []
    guards = _probe(plan, tell, launches.extend)
    manifest = plan.manifest(invocation.repeat_command(None))
    manifest.kind = "guards"
    manifest.protocol = PROBES_ALONE
    manifest.workload = WorkloadInfo(name="The probes", subtests=["probes"])
    manifest.home = os.path.expanduser("~")
    manifest.limits = limits
    manifest.guards = cast(Facts, guards)
    store = Store.create(invocation.out or new_folder(invocation.command), manifest)
    store.add(launches)
    store.update(stopped="rounds", samples=0, seconds=round(time.monotonic() - began, 1))
    return _judged(store)


def _jitdumps(results: Results, arm: str) -> list[Path]:
    return [file for _, file in captured(results, arm)]


def _shares_in_workload(results: Results, arm: str) -> Shares:
    manifest = results.manifest
    subtests = [sample.subtest for sample, _ in captured(results, arm)]
    is_partial = manifest.partial or subtests != manifest.workload.subtests
    title = work_title(manifest.workload.name, subtests, is_partial)
    return inventory.of_workload(title, _jitdumps(results, arm))


def _with_shares(results: Results) -> Guards:
    """Returns what the probes found, with the shares of the workload that was captured."""
    probed = guards_of(results.manifest)
    assert probed
    arms = [arm.name for arm in results.manifest.arms]
    shares = [_shares_in_workload(results, arm) for arm in arms]

    def listings_of(tier: str, guard_class: str) -> Listings:
        after, before = (_jitdumps(results, arm) for arm in arms)
        return inventory.listings_in_workload(shares[0]["name"], before, after, tier, guard_class)

    parents_shares = shares[1] if len(shares) > 1 else None
    return with_workload(probed, shares[0], parents_shares, listings_of)


class GuardsExperiment(Experiment[GuardsReport]):
    """Runs the probes, and captures a workload's code into a folder as `asm` does."""

    def __init__(self, invocation: Invocation, limits: Limits, *, exact: bool) -> None:
        super().__init__(invocation)
        if self.stored and self.stored.protocol == PROBES_ALONE:
            raise BadInput(
                f"{self.folder} holds a finished run of the probes, so there is nothing to "
                "resume. Give --out the folder of a run with a workload, or leave out --resume."
            )
        self._given_limits = limits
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
            store.update(guards=cast(Facts, _probe(plan, tell)))

    def conclude(self, store: Store) -> GuardsReport:
        """Stores the summary of the code, the workload's shares, and the verdict."""
        summarize(store)
        store.update(guards=cast(Facts, _with_shares(store.results)))
        return _judged(store)

    def verdict_after_failure(self, store: Store) -> Verdict | None:
        manifest = store.results.manifest
        guards = guards_of(manifest)
        if not guards:
            return None
        verdict = gate.judge(judging.evidence_of(guards, manifest.limits), manifest.limits)
        if verdict["outcome"] == "fail":
            keep_verdict(store, verdict)
        return verdict
