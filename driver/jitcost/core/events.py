"""What happens while a command runs. cli/progress.py alone turns it into words."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from jitstats.documents import Bounds
from jitstats.format import Purpose


class Waiting(NamedTuple):
    holder: str


class Working(NamedTuple):
    purpose: Purpose
    task: str
    #: Of the round, or of the capture.
    share: float


class AttemptFailed(NamedTuple):
    number: int
    cause: str


class Estimated(NamedTuple):
    rounds: int
    losses: Mapping[str, Bounds | None]
    seconds_left: float


class HostAnswered(NamedTuple):
    host: str
    task: str
    outcome: str


Event = Waiting | Working | AttemptFailed | Estimated | HostAnswered
Listener = Callable[[Event], None]
