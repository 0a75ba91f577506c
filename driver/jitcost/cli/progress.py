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

from jitcost.core.events import Estimated, Event, Holding, Said, Verifying, Waiting, Working
from jitcost.core.inputs import rough_duration
from jitstats.render import terminal
from jitstats.render.numbers import plus_minus
from jitstats.render.sections import Table
from jitstats.render.terminal import on_terminal
from jitstats.store.files import write_whole

#: Without a terminal, the least time between lines on a round's progress or a wait for the core.
_QUIET_SECONDS = 20
_BAR_COLUMNS = 40
_KEEPS = "Ctrl-C stops and keeps the finished work."


def _holding_words(event: Holding) -> str:
    so_far = f"({event.seconds:.0f} s so far)"
    if event.wanted == "shared":
        return (
            "Waiting for another hyperthread to use the core, because this study measures a "
            f"shared core {so_far}."
        )
    return f"Waiting for a free core: another hyperthread is using it {so_far}."


def _estimate_words(event: Estimated) -> str:
    losses = ", ".join(f"{arm} {plus_minus(loss)}" for arm, loss in event.losses.items() if loss)
    if event.share is None:
        return f"round {event.rounds}: {losses or 'done'}"
    done = f"{event.share:.0%} of this round is done"
    return f"{done}: {losses}" if losses else done


def _estimate_table(event: Estimated) -> list[RenderableType]:
    if not (event.rounds and event.losses):
        return []
    rows = [[arm, plus_minus(loss)] for arm, loss in event.losses.items()]
    return [terminal.render(Table("So far", ["arm", "score loss, % (95% interval)"], rows))]


def _write_status(event: Event, words: str) -> None:
    """Keeps the latest event in a file, where a fleet's agent has asked for that."""
    if status := os.environ.get("JITCOST_STATUS"):
        latest = {"event": type(event).__name__, "text": words}
        write_whole(Path(status), json.dumps(latest).encode())


class Progress:
    """A listener that shows events on stderr. It redraws only while it is entered."""

    def __init__(self) -> None:
        self._console = terminal.console(stderr=True)
        # Drawn only between measurements: a refresh timer would use CPU during them.
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._table: list[RenderableType] = []
        self._expected_end = 0.0
        self._last_line = time.monotonic()
        self._last_holding_line = -math.inf

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Estimated):
            self._expected_end = time.monotonic() + event.seconds_left
        words = self._words(event)
        _write_status(event, words)
        if self._live.is_started and not isinstance(event, Said | Waiting):
            self._redraw(event, words)
        elif isinstance(event, Holding):
            if time.monotonic() - self._last_holding_line >= _QUIET_SECONDS:
                self._last_holding_line = time.monotonic()
                self.say(words)
        elif self._is_worth_a_line(event):
            self._last_line = time.monotonic()
            self.say(words)

    def say(self, *lines: str) -> None:
        """Prints lines that stay, above whatever is redrawn."""
        on_terminal(lines, self._console)

    def _time_left(self) -> str:
        seconds = max(self._expected_end - time.monotonic(), 0)
        return f"about {rough_duration(seconds)} left"

    def _words(self, event: Event) -> str:
        match event:
            case Waiting(holder):
                words = f"Waiting: {holder} is measuring on this machine."
            case Holding():
                words = _holding_words(event)
            case Said(line):
                words = line
            case Verifying(task):
                words = f"Verifying: {task}"
            case Working(task, round=0):
                words = f"Tracing the instructions of {task}. {_KEEPS}"
            case Working(task, round=number):
                words = f"Round {number}: {task}; {self._time_left()}. {_KEEPS}"
            case Estimated():
                words = _estimate_words(event)
                if event.seconds_left:
                    words += f"; {self._time_left()}"
        return words

    def _redraw(self, event: Working | Verifying | Holding | Estimated, words: str) -> None:
        if isinstance(event, Estimated):  # The table is drawn with the next event.
            self._table = _estimate_table(event)
            return
        parts = [*self._table, terminal.text(words)]
        if not isinstance(event, Holding):
            parts.append(ProgressBar(1, event.share, _BAR_COLUMNS))
        self._live.update(Group(*parts), refresh=True)

    def _is_worth_a_line(self, event: Event) -> bool:
        """Tells whether an event that is not redrawn is printed as a line."""
        match event:
            case Working(round=number):
                return number == 0
            case Verifying() | Estimated(rounds=0, share=None):
                return False
            case Estimated(losses=losses, seconds_left=0, share=None):
                # The last round has ended, and may have no figure to show.
                return any(losses.values())
            case Estimated(share=float()):
                return time.monotonic() - self._last_line >= _QUIET_SECONDS
        return True
