"""`jitcost guards`: shows which checks in JIT code are protected by a guard."""

from jitcost.arms.survey import Surveyor
from jitcost.cli import gates, showing
from jitcost.cli.conducting import conduct, invocation_of
from jitcost.cli.printing import named_files
from jitcost.cli.progress import Progress
from jitcost.cli.requests import GuardsRequest
from jitcost.cli.stating import against_of, stated
from jitcost.core.errors import BadInput
from jitcost.experiments import probing
from jitcost.host import lock
from jitcost.study.mitigations import ALL_JIT
from jitcost.study.model import Study
from jitstats.kinds.guards.report import GuardsReport
from jitstats.render.sections import without_details
from jitstats.render.terminal import on_terminal
from jitstats.store.format import Limits
from jitstats.store.writing import require_unoccupied


def _probes_alone(request: GuardsRequest, study: Study, limits: Limits) -> GuardsReport:
    if request.out:
        require_unoccupied(request.out)
    invocation = invocation_of("guards", request)
    surveyor = Surveyor(install=invocation.install, timeout=study.timeout_seconds, may_emulate=True)
    with lock.machine(request.wait, Progress()), surveyor, Progress() as progress:
        plan = probing.plan_of_one_arm(study, surveyor)
        for arm in plan.arms:
            role = "Parent" if arm.parent_of else "Build"
            progress.say(f"{role}: {arm.engine.heading()}")
        return probing.probe_into_folder(plan, invocation, limits, progress)


def _with_workload(request: GuardsRequest, given: Study, limits: Limits) -> GuardsReport:
    """Runs the experiment. One that is cut short gets its report, and prints no answer."""

    def write_if_cut_short(report: GuardsReport) -> None:
        if not report.results.manifest.ran_to_its_end:
            showing.write_report(report)

    invocation = invocation_of("guards", request)
    experiment = probing.GuardsExperiment(invocation, limits, exact=request.exact)
    report = conduct(experiment, given, write_if_cut_short)
    assert report
    return report


def _present(report: GuardsReport, *, as_json: bool) -> None:
    """Prints the guards and writes the report. Given a parent, it ends with the gate's verdict."""
    verdict = report.summary.get("verdict")
    if as_json:
        folder = str(report.results.folder)
        showing.print_document({**report.guards, "out": folder, "verdict": verdict})
        showing.write_report(report)
    else:
        on_terminal(without_details(report.terminal_sections()))
        on_terminal(named_files(showing.write_report(report)))
    if verdict:
        gates.end_with(verdict, on_stderr=as_json)


def run_guards(request: GuardsRequest) -> None:
    limits = gates.allowances(request)
    given = stated(request, against=against_of(request))
    if limits != Limits() and not (given.against or request.resume):
        raise BadInput(
            "--allow-lost and --waivers apply to a comparison of two builds. "
            "Add --against PARENT, or leave them out."
        )
    if not (request.arms or request.resume):
        given.select = [ALL_JIT]
    names_work = given.subtests or "workload" in given.model_fields_set
    if names_work or request.exact or request.resume:
        report = _with_workload(request, given, limits)
    else:
        report = _probes_alone(request, given, limits)
    _present(report, as_json=request.json)
