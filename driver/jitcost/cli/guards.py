"""`jitcost guards`: says which checks carry their guard."""

from pathlib import Path

from jitcost.arms.survey import Surveyor
from jitcost.cli import gates, showing
from jitcost.cli.conducting import conduct, invocation_of
from jitcost.cli.progress import Progress
from jitcost.cli.requests import GuardsRequest
from jitcost.cli.stating import against_of, stated
from jitcost.core import defaults
from jitcost.core.errors import BadInput
from jitcost.experiments import probing
from jitcost.experiments.probing import GuardsAnswer, GuardsExperiment
from jitcost.host import lock
from jitcost.study.mitigations import ALL_JIT
from jitcost.study.model import Study
from jitstats.kinds.guards import tables
from jitstats.kinds.guards.comparing import as_allowed
from jitstats.kinds.guards.document import Guards
from jitstats.render.terminal import on_terminal
from jitstats.store.format import Limits


def _probes_alone(request: GuardsRequest, study: Study) -> Guards:
    if request.out:
        raise BadInput(
            f"--out keeps a workload's code. Add --workload {defaults.WORKLOAD}, "
            "or save what --json prints."
        )
    install = not request.no_install
    surveyor = Surveyor(install=install, timeout=study.timeout_seconds, may_emulate=True)
    with lock.machine(request.wait, Progress()), surveyor, Progress() as progress:
        plan = probing.plan_of_one_arm(study, surveyor)
        for arm in plan.arms:
            role = "Parent" if arm.parent_of else "Build"
            progress.say(f"{role}: {arm.engine.heading()}")
        return probing.probe(plan, progress)


def _write_report(answer: GuardsAnswer) -> None:
    folder = answer.guards["out"]
    assert folder
    showing.write_report_of(Path(folder))


def _with_workload(request: GuardsRequest, given: Study, allow_lost: list[str]) -> GuardsAnswer:
    """Runs the experiment. One that is cut short gets its report, and prints no answer."""
    invocation = invocation_of("guards", request)
    experiment = GuardsExperiment(invocation, allow_lost, exact=request.exact)
    answer = conduct(experiment, given, _write_report)
    assert answer
    return answer


def print_guards(answer: GuardsAnswer, *, as_json: bool) -> None:
    """Prints the guards. Given a parent, it ends the command with the gate's verdict."""
    guards = as_allowed(answer.guards, answer.limits.allow_lost)
    verdict = probing.verdict_of(guards, answer.limits) if guards["parent"] else None
    if as_json:
        showing.print_document({**guards, "verdict": verdict})
    else:
        on_terminal([*tables.tables(guards), *tables.remarks(guards), tables.answer(guards)])
    if verdict:
        gates.end_with(verdict, on_stderr=as_json)


def run_guards(request: GuardsRequest) -> None:
    allow_lost = gates.allowances(request)
    given = stated(request, against=against_of(request))
    if allow_lost and not (given.against or request.resume):
        raise BadInput("--allow-lost goes with --against.")
    if not (request.arms or request.resume):
        given.select = [ALL_JIT]
    names_work = given.subtests or "workload" in given.model_fields_set
    if names_work or request.exact or request.resume:
        answer = _with_workload(request, given, allow_lost)
    else:
        answer = GuardsAnswer(_probes_alone(request, given), Limits(allow_lost=allow_lost))
    print_guards(answer, as_json=request.json)
