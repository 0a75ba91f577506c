"""What happens while a command runs. cli/progress.py shows it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from jitstats.stats.estimator import Bounds
from jitstats.store.format import CoreState


class Said(NamedTuple):
    """A line is to be shown as it is."""

    line: str


class Waiting(NamedTuple):
    """Another command holds the machine."""

    holder: str


class Holding(NamedTuple):
    """Measured work has been waiting for `seconds` for the core to be in the wanted state."""

    wanted: CoreState
    seconds: float


class Verifying(NamedTuple):
    """The arms are being verified, and this share of them is done."""

    task: str
    share: float


class Working(NamedTuple):
    """A cell is about to be measured."""

    task: str
    #: How much of the round is done.
    share: float
    round: int


class Estimated(NamedTuple):
    """The study has new estimates, and a new forecast of its end."""

    rounds: int
    losses: Mapping[str, Bounds | None]
    seconds_left: float
    #: How much of the running round is done. It is None between rounds.
    share: float | None = None


Event = Said | Waiting | Holding | Verifying | Working | Estimated
Listener = Callable[[Event], None]
