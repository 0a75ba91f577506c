"""Turns events into words: redrawn on a terminal, and as plain lines anywhere else."""

import json
import os
import time
from pathlib import Path
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar

from jitcost.core import defaults, events
from jitcost.core.inputs import duration
from jitstats import tables, terminal


class Progress:
    def __init__(self) -> None:
        self._console = terminal.console(stderr=True)
        # Drawn only between measurements: a refresh timer would use CPU during them.
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._table: list[RenderableType] = []
        self._rounds, self._end = 0, 0.0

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

    def _words(self, event: events.Event) -> str:
        match event:
            case events.Waiting(holder):
                return f"Waiting: {holder} is measuring on this machine."
            case events.Working("samples", task):
                return f"Round {self._rounds + 1}: {task}; {self._left()}. Ctrl-C keeps the finished cells."
            case events.Working(purpose, task):
                return f"Capturing {task}" if purpose == "capture" else f"Verifying: {task}"
            case events.AttemptFailed(number, cause):
                return f"Attempt {number} of {defaults.ATTEMPTS} failed and is left out: {cause}"
            case events.Estimated(rounds, losses, left):
                shown = ", ".join(f"{arm} {tables.plus_minus(loss)}" for arm, loss in losses.items())
                return f"round {rounds}: {shown or 'done'}" + f"; {self._left()}" * bool(left)
        return ": ".join(event)

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.Estimated):
            self._rounds, self._end = event.rounds, time.monotonic() + event.seconds_left
        words, drawn = self._words(event), self._live.is_started
        if status := os.environ.get("JITCOST_STATUS"):  # For a fleet's agent.
            Path(f"{status}.new").write_text(json.dumps({"event": type(event).__name__, "text": words}))
            os.replace(f"{status}.new", status)
        match event:
            case events.Working(share=share) if drawn:
                self._live.update(Group(*self._table, terminal.text(words), ProgressBar(1, share, 40)), refresh=True)
            case events.Working("samples" | "canary") | events.Estimated(rounds=0):
                pass
            case events.Estimated(rounds, losses) if drawn:
                rows = [[arm, tables.plus_minus(loss)] for arm, loss in losses.items()]
                header = ["arm", "score loss, % (95% interval)"]
                self._table = [terminal.render(tables.Table(f"After round {rounds}", header, rows))]
            case _:
                self.say(words)
