"""What a probe is: it reads something around a measured stretch, or says why it cannot."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from jitstats.format import Better


@dataclass(frozen=True)
class Reading:
    metric: str
    unit: str
    #: None is "not counted", which is never 0.
    value: float | None
    better: Better = "lower"


class Probe(ABC):
    name: ClassVar[str]
    #: Whether it reads the whole machine, and so needs one arm to run at a time.
    machine_wide: ClassVar[bool] = False

    def unavailable(self) -> str | None:
        return None

    @abstractmethod
    def start(self, pid: int) -> Callable[[], list[Reading]]:
        """Begin to watch the main thread of `pid`. The result ends the watch and gives what was used."""
