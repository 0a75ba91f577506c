"""Turns events into words: redrawn on a terminal, and as plain lines anywhere else."""

import json
import math
import os
import time
from pathlib import Path
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar

from jitcost.core import events
from jitcost.core.inputs import rough_duration
from jitstats.render import terminal
from jitstats.render.numbers import plus_minus
from jitstats.render.sections import Table
from jitstats.render.terminal import on_terminal

#: Off a terminal, estimates within a round get a line this seldom.
_QUIET_SECONDS = 20


class Progress:
    def __init__(self) -> None:
        self._console = terminal.console(stderr=True)
        # Drawn only between measurements: a refresh timer would use CPU during them.
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._table: list[RenderableType] = []
        self._end, self._said = 0.0, time.monotonic()
        self._said_holding = -math.inf

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, *lines: str) -> None:
        on_terminal(lines, self._console)

    def _left(self) -> str:
        return f"about {rough_duration(max(self._end - time.monotonic(), 0))} left"

    def _words(self, event: events.Event) -> str:
        match event:
            case events.Waiting(holder):
                return f"Waiting: {holder} is measuring on this machine."
            case events.Holding("shared", seconds):
                return f"Waiting for the core to be shared, as this study measures that ({seconds:.0f} s so far)."
            case events.Holding(_, seconds):
                return f"Waiting for a free core: another hyperthread is using it ({seconds:.0f} s so far)."
            case events.Said(line):
                return line
            case events.Verifying(task):
                return f"Verifying: {task}"
            case events.Working(task, _, 0):
                return f"Following the instructions of {task} under Valgrind. Ctrl-C keeps what is finished."
            case events.Working(task, _, number):
                return f"Round {number}: {task}; {self._left()}. Ctrl-C keeps what is finished."
            case events.Estimated(rounds, losses, left, share):
                shown = ", ".join(
                    f"{arm} {plus_minus(loss)}" for arm, loss in losses.items() if loss
                )
                if share is None:
                    words = f"round {rounds}: {shown or 'done'}"
                else:
                    words = f"{share:.0%} of this round is done: {shown}".removesuffix(": ")
                return f"{words}; {self._left()}" if left else words

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.Estimated):
            self._end = time.monotonic() + event.seconds_left
        words, drawn = self._words(event), self._live.is_started
        if status := os.environ.get("JITCOST_STATUS"):  # For a fleet's agent.
            Path(f"{status}.new").write_text(
                json.dumps({"event": type(event).__name__, "text": words})
            )
            os.replace(f"{status}.new", status)
        match event:
            case events.Working(share=share) | events.Verifying(share=share) if drawn:
                self._live.update(
                    Group(*self._table, terminal.text(words), ProgressBar(1, share, 40)),
                    refresh=True,
                )
            case events.Holding() if drawn:
                self._live.update(Group(*self._table, terminal.text(words)), refresh=True)
            case events.Holding() if time.monotonic() - self._said_holding < _QUIET_SECONDS:
                pass
            case events.Holding():
                self._said_holding = time.monotonic()
                self.say(words)
            case events.Estimated(rounds, losses) if drawn:
                rows = [[arm, plus_minus(loss)] for arm, loss in losses.items()]
                header = ["arm", "score loss, % (95% interval)"]
                self._table = (
                    [terminal.render(Table("So far", header, rows))] if rounds and rows else []
                )
            case events.Working(round=number) if number:
                pass
            case events.Verifying() | events.Estimated(rounds=0, share=None):
                pass
            case events.Estimated(_, losses, 0, None) if not any(losses.values()):
                pass  # The last round has ended, and has no figure to show.
            case events.Estimated(share=float()) if time.monotonic() - self._said < _QUIET_SECONDS:
                pass
            case _:
                self._said = time.monotonic()
                self.say(words)
