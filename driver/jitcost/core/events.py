"""What happens while a command runs. cli/progress.py alone turns it into words."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from jitstats.documents import Bounds
from jitstats.format import Purpose


class Starting(NamedTuple):
    command: str


class Waiting(NamedTuple):
    holder: str


class Working(NamedTuple):
    purpose: Purpose
    task: str
    #: Of the round, or of the capture.
    share: float
    round: int = 0


class Booting(NamedTuple):
    guest: str


class AttemptFailed(NamedTuple):
    number: int
    cause: str


class Estimated(NamedTuple):
    rounds: int
    losses: Mapping[str, Bounds | None]
    seconds_left: float
    #: Whether it comes after a cell, and not after a round.
    in_round: bool = False


class HostAnswered(NamedTuple):
    host: str
    task: str
    outcome: str


Event = Starting | Waiting | Working | Booting | AttemptFailed | Estimated | HostAnswered
Listener = Callable[[Event], None]
