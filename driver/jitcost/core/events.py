"""What happens while a command runs. cli/progress.py alone turns it into words."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from jitstats.documents import Bounds


class Starting(NamedTuple):
    command: str


class Waiting(NamedTuple):
    holder: str


class Verifying(NamedTuple):
    task: str
    share: float


class Working(NamedTuple):
    task: str
    #: How much of the round is done.
    share: float
    round: int


class Booting(NamedTuple):
    guest: str


class AttemptFailed(NamedTuple):
    number: int
    cause: str


class Estimated(NamedTuple):
    rounds: int
    losses: Mapping[str, Bounds | None]
    seconds_left: float
    #: How much of the running round is done. It is None between rounds.
    share: float | None = None


class HostAnswered(NamedTuple):
    host: str
    task: str
    outcome: str


Event = Starting | Waiting | Verifying | Working | Booting | AttemptFailed | Estimated | HostAnswered
Listener = Callable[[Event], None]
