"""What is said of a plan before it runs."""

from jitcost.arms.survey import ships_with
from jitcost.core.inputs import duration
from jitcost.run.plan import Plan
from jitstats.documents import Caution


def engines(plan: Plan) -> list[str]:
    lines = []
    for engine in {arm.engine.heading(): arm.engine for arm in plan.arms}.values():
        lines += [engine.heading(), *(f"  {line}" for line in ships_with(engine))]
    return lines


def arms(plan: Plan) -> list[str]:
    width = max(len(arm.name) for arm in plan.arms)
    lines = [f"  {arm.name:{width}}  {'; '.join([arm.summary(), *arm.notes])}" for arm in plan.arms]
    return lines + [f"  {arm.name} is skipped: {arm.reason}" for arm in plan.skipped]


def introduction(plan: Plan) -> list[str]:
    study, workload = plan.study, plan.protocol.workload
    shown = ", ".join(workload.subtests) if len(workload.subtests) <= 5 else f"{len(workload.subtests)} subtests"
    heading = f"Study {study.name}: {workload.title} ({shown}), protocol {study.protocol}, seed {study.seed}"
    lines = [*engines(plan), heading, *arms(plan), *plan.notes, *map(Caution, plan.warnings)]
    least = f"{plan.rule.least} rounds or more" if study.schedule == "rounds" else "cells where the variance is"
    until = f"{least}, until every interval is within ±{study.precision:g} points"
    limit = f"; the budget is {duration(budget)}" if (budget := study.budget_seconds) else ""
    plan_text = f"{study.rounds} round{'s' * (study.rounds != 1)}" if study.rounds else until
    expected = "known after the first round" if study.command else f"about {duration(plan.expected_seconds)}"
    return [*lines, f"Expected time: {expected} ({plan_text}{limit})"]
