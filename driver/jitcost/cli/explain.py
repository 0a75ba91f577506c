"""`jitcost explain`."""

from jitcost.arms.survey import Surveyor
from jitcost.cli import explanations, introduction
from jitcost.cli.common import new_folder, repeat_command, stated
from jitcost.cli.progress import Progress
from jitcost.cli.requests.code import Explain
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.explain import experiments, loads, study
from jitcost.host import lock
from jitcost.run.plan import Plan, prepare
from jitcost.study.mitigations import ALL_JIT
from jitcost.study.model import Study
from jitstats.explanation.record import Explanation
from jitstats.store import require_unoccupied


def _study(request: Explain) -> Study:
    if request.arm and request.arms:
        raise BadInput("--arm B is short for --arms none,B. Give one of them.")
    given = stated(request)
    select = given.select if request.arms else ["none", request.arm or ALL_JIT]
    return given.model_copy(update={"select": select, "protocol": None, "attribution": False})


def _plan_in_words(plan: Plan) -> list[str]:
    budget, rounds = study.budget_seconds(plan), plan.study.rounds
    until = (
        f"{rounds} cell{'s' * (rounds != 1)}"
        if rounds
        else f"cells until the intervals are within ±{plan.study.precision:g} points"
    )
    limit = f"; about {inputs.duration(budget)} in all, or more if one iteration is long" if budget else ""
    then = " Then each is traced under Valgrind." * loads.wanted(*plan.arms)
    return [*introduction.engines(plan), *introduction.arms(plan), f"For each subtest: {until}{limit}.{then}", ""]


def run_explain(request: Explain) -> None:
    specs, given = request.what_if or [], _study(request)
    experiments.parse(specs)  # A mistake is refused before a browser starts.
    require_unoccupied(folder := request.out or new_folder("explain"))
    surveyor = Surveyor(install=not request.no_install, timeout=given.timeout_seconds)
    with Progress() as progress, lock.machine(request.wait, progress), surveyor:
        plan = prepare(given, surveyor)
        study.require_explicable(plan)
        manifest = plan.manifest(repeat_command(plan.study.seed))
        notes = [*manifest.notes, *plan.arms[1].engine.capture_notes()]
        explanation = Explanation(
            manifest=manifest.model_copy(update={"protocol": "explain", "notes": notes}), top=request.top
        )
        progress.say(*_plan_in_words(plan))
        finished = study.Explainer(plan, explanation, specs, progress, not request.no_install).run(folder)
    explanations.show(explanations.write(folder, [], None), request.json)
    if not finished:
        raise KeyboardInterrupt
