"""`jitcost guards`."""

from typing import cast

import jitstats
from jitcost.arms.survey import Surveyor
from jitcost.cli import gates, showing
from jitcost.cli.common import against_of, print_json, stated
from jitcost.cli.conducting import Experiment
from jitcost.cli.progress import Progress
from jitcost.cli.requests import Guards as Request
from jitcost.core import defaults
from jitcost.core.errors import BadInput, JitcostError
from jitcost.core.events import Listener
from jitcost.experiments.capture import document, study
from jitcost.experiments.capture.study import Options
from jitcost.experiments.guards import inventory
from jitcost.host import lock
from jitcost.run import against
from jitcost.run.plan import Plan, prepare
from jitcost.study.mitigations import ALL_JIT
from jitcost.study.model import Study
from jitstats import gate
from jitstats.gate import Verdict
from jitstats.kinds.common.titles import work_title
from jitstats.kinds.guards import document as _guards
from jitstats.kinds.guards import judging
from jitstats.kinds.guards import tables as _guard_tables
from jitstats.kinds.guards.document import Guards
from jitstats.kinds.registry import report_of
from jitstats.render.terminal import on_terminal
from jitstats.store.format import Facts, Limits
from jitstats.store.writing import Store
from jitstats.warnings import builds

#: No rate is estimated from the exact counts, so they need no more windows than this.
_WINDOWS = 2


def _plan(given: Study, surveyor: Surveyor) -> Plan:
    surveyor.flags = given.flags
    engine = surveyor.engine(given.browser, given.binary)
    if not any(entry.sequence for entry in engine.mitigations.values()):
        raise BadInput(
            f"{engine.title} {engine.version} has no guards to look for. Use firefox, spidermonkey or node@14."
        )
    plan = prepare(
        given.model_copy(update={"protocol": None, "schedule": None, "lanes": 1}), surveyor
    )
    if len(against.with_parents(plan.arms)) > 1:
        raise BadInput(
            "guards looks at one arm. Name it with --arms, or leave that out for all-jit."
        )
    if not any(arm.sequences() for arm in plan.arms):
        raise BadInput(
            f"the arm {plan.arms[0].name} has no mitigation in machine code. Leave out --arms."
        )
    return plan


def _probed(plan: Plan, tell: Listener) -> Guards:
    found = inventory.of_plan(plan, tell)
    assert found
    notices = plan.manifest([]).warnings
    if len({(arm.engine.fingerprint.sha256, repr(arm.settings)) for arm in plan.arms}) < len(
        plan.arms
    ):
        notices.insert(0, builds.SAME_BUILD())
    return _guards.with_warnings(found, notices)


def _verdict_of(found: Guards, limits: Limits) -> Verdict:
    return gate.judge(judging.evidence_of(found, limits), limits)


def _show(request: Request, found: Guards, limits: Limits) -> None:
    """Given a parent, it ends with the gate's verdict."""
    found = _guards.as_allowed(found, limits.allow_lost)
    verdict = _verdict_of(found, limits) if found["parent"] else None
    if request.json:
        print_json({**found, "verdict": verdict})
        showing.warn(*found["warnings"])
    else:
        on_terminal(
            [
                *_guard_tables.tables(found),
                *_guard_tables.remarks(found),
                _guard_tables.answer(found),
            ],
        )
    if verdict:
        gates.end_with(verdict, on_stderr=request.json)


class _InWorkload(Experiment):
    """It captures the workload's code as `asm` does, into a folder that `report` and `asm` can read too."""

    request: Request
    found: Guards | None = None

    def surveyor(self, given: Study) -> Surveyor:
        return Surveyor(
            install=self.install, timeout=given.timeout_seconds, may_emulate=not self.request.exact
        )

    def plan(self, given: Study, surveyor: Surveyor) -> Plan:
        options = Options.model_validate(self.stored.options if self.stored else {})
        if self.request.exact:
            options = Options(windows=_WINDOWS, exact=True)
        plan = study.capturing(
            _plan(given, surveyor), options, self.resources, install=self.install
        )
        plan.protocol.folder_kind = "guards"
        return plan

    def before(self, plan: Plan, store: Store, tell: Listener) -> None:
        given = Limits(allow_lost=gates.allowances(self.request))
        store.update(
            limits=gates.added_up(store.results.manifest.limits, given), verdict=None, stopped=None
        )
        if not store.results.manifest.guards:
            store.update(guards=cast(Facts, _probed(plan, tell)))

    def failed(self, store: Store, failure: JitcostError) -> None:
        """A build that has lost a whole mitigation cannot be verified. It is a bad commit all the same."""
        manifest = store.results.manifest
        if not manifest.guards:
            return
        verdict = _verdict_of(cast(Guards, manifest.guards), manifest.limits)
        if verdict["outcome"] == "fail":
            gates.keep(store, verdict)
            gates.say([f"The workload was not finished: {failure}"], on_stderr=True)
            gates.end_with(verdict, on_stderr=True)

    def show(self, store: Store) -> None:
        study.summarize(store)
        showing.write_report(
            report_of(jitstats.load(document.captures_in(store.results.folder).parent))
        )
        manifest, shares = store.results.manifest, []
        for arm in manifest.arms:
            captured = study.captured(store.results, arm.name)
            subtests = [row.subtest for row, _ in captured]
            is_partial = manifest.partial or subtests != manifest.workload.subtests
            name = work_title(manifest.workload.name, subtests, is_partial)
            shares.append(inventory.of_workload(name, [file for _, file in captured]))
        self.found = _guards.with_workload(
            cast(Guards, manifest.guards), shares[0], next(iter(shares[1:]), None)
        )
        self.found["out"] = str(store.results.folder)
        if self.found["parent"] and manifest.ran_to_its_end:
            gates.keep(store, _verdict_of(self.found, manifest.limits))


def run_guards(request: Request) -> None:
    limits = Limits(allow_lost=gates.allowances(request))
    given = stated(request, against=against_of(request))
    if request.allow_lost and not (given.against or request.resume):
        raise BadInput("--allow-lost goes with --against.")
    if not (request.arms or request.resume):
        given.select = [ALL_JIT]
    if request.exact or request.resume or given.subtests or "workload" in given.model_fields_set:
        experiment = _InWorkload(request)
        store = experiment.conduct(given)
        assert store and experiment.found
        _show(request, experiment.found, store.results.manifest.limits)
        return
    if request.out:
        raise BadInput(
            f"--out keeps a workload's code. Add --workload {defaults.WORKLOAD}, or save what --json prints."
        )
    surveyor = Surveyor(
        install=not request.no_install, timeout=given.timeout_seconds, may_emulate=True
    )
    with lock.machine(request.wait, Progress()), surveyor, Progress() as progress:
        plan = _plan(given, surveyor)
        progress.say(
            *(
                f"{'Parent' if arm.parent_of else 'Build'}: {arm.engine.heading()}"
                for arm in plan.arms
            )
        )
        found = _probed(plan, progress)
    _show(request, found, limits)
