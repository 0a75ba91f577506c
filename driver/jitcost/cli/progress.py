"""What a study shows before and while it runs: redrawn on a terminal, and as plain lines anywhere else."""

import time
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar

from jitcost import defaults
from jitcost.inputs import duration
from jitcost.study.plan import Plan
from jitcost.survey import ships_with
from jitstats import tables, terminal
from jitstats.results import Results
from jitstats.summary import as_json


def expected_seconds(plan: Plan) -> float:
    return plan.rule.seconds_left(0, 0, [], plan.protocol.forecast(len(plan.arms_of_round(0))))


def engines(plan: Plan) -> list[str]:
    lines = []
    for engine in dict.fromkeys(arm.engine for arm in plan.arms):
        lines += [engine.heading(), *(f"  {line}" for line in ships_with(engine))]
    return lines


def arms(plan: Plan) -> list[str]:
    width = max(len(arm.name) for arm in plan.arms)
    lines = []
    for arm in plan.arms:
        on = "the baseline again" if arm.control else ", ".join(sorted(arm.mitigations)) or "no mitigations"
        lines.append(f"  {arm.name:{width}}  {'; '.join([on, *arm.notes])}")
    return lines + [f"  {arm.name} is skipped: {arm.reason}" for arm in plan.skipped]


def introduction(plan: Plan) -> list[str]:
    study, workload = plan.study, plan.protocol.workload
    shown = ", ".join(workload.subtests) if len(workload.subtests) <= 5 else f"{len(workload.subtests)} subtests"
    heading = f"Study {study.name}: {workload.title} ({shown}), protocol {study.protocol}, seed {study.seed}"
    lines = [*engines(plan), heading, *arms(plan), *plan.notes]
    until = f"{plan.rule.least} rounds or more, until every interval is within ±{study.precision:g} points"
    limit = f"; the budget is {duration(budget)}" if (budget := study.budget_seconds) else ""
    plan_text = f"{study.rounds} round{'s' * (study.rounds != 1)}" if study.rounds else until
    expected = "known after the first round" if study.command else f"about {duration(expected_seconds(plan))}"
    return [*lines, f"Expected time: {expected} ({plan_text}{limit})"]


class Progress:
    def __init__(self, *, capturing: bool = False) -> None:
        self._capturing = capturing
        self._console = terminal.console(stderr=True)
        # Drawn only between measurements: a refresh timer would use CPU during them.
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._table: list[RenderableType] = []
        self._rounds: int | None = None
        self._end = 0.0

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, *lines: str) -> None:
        terminal.show([], lines, on=self._console)

    def _left(self) -> str:
        return f"about {duration(max(self._end - time.monotonic(), 0))} left"

    def progress(self, share: float, doing: str) -> None:
        line = f"{'Capturing' if self._capturing else 'Verifying:'} {doing}"
        if self._rounds is not None:
            line = f"Round {self._rounds + 1}: {doing}; {self._left()}. Ctrl-C keeps the finished rounds."
        if self._capturing and not self._console.is_terminal:
            self.say(line)
        if self._console.is_terminal:
            bar = ProgressBar(total=1, completed=share, width=40)
            self._live.update(Group(*self._table, terminal.text(line), bar), refresh=True)

    def failed(self, attempt: int, message: str) -> None:
        self.say(f"Attempt {attempt} of {defaults.ATTEMPTS} failed and is left out: {message}")

    def measured(self, results: Results, seconds_left: float) -> None:
        self._rounds, self._end = results.rounds, time.monotonic() + seconds_left
        if not results.rounds:
            return
        rows = [
            [arm.name, tables.plus_minus(as_json(results.score_loss(arm.name)))] for arm in results.manifest.arms[1:]
        ]
        if self._console.is_terminal:
            table = tables.Table(f"After round {results.rounds}", ["arm", "score loss, % (95% interval)"], rows)
            self._table = [terminal.render(table)]
        else:
            losses = ", ".join(" ".join(row) for row in rows)
            self.say(f"round {results.rounds}: {losses or 'done'}" + (f"; {self._left()}" if seconds_left else ""))
