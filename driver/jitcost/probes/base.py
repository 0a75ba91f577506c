"""What a probe is: it reads something around a measured stretch, or says why it cannot."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from jitstats.format import Better


@dataclass(frozen=True)
class Reading:
    metric: str
    unit: str
    #: None is "not counted", which is never 0.
    value: float | None
    better: Better = "lower"

    def divided_by(self, units: int) -> "Reading":
        return self if self.value is None else replace(self, value=self.value / units)


def merge(stretches: Sequence[Sequence[Reading]], combine: Callable[[Sequence[float]], float]) -> list[Reading]:
    """One reading of each metric for all the stretches. What one of them lacks is missing from the whole."""
    merged = []
    for readings in zip(*stretches, strict=True):
        values = [reading.value for reading in readings if reading.value is not None]
        merged.append(replace(readings[0], value=combine(values) if len(values) == len(readings) else None))
    return merged


class Probe(ABC):
    name: ClassVar[str]
    #: Whether it reads the whole machine, and so needs one arm to run at a time.
    machine_wide: ClassVar[bool] = False

    def unavailable(self) -> str | None:
        return None

    @abstractmethod
    def start(self, pid: int, children: bool = False) -> Callable[[], list[Reading]]:
        """Watch the main thread of `pid`, and perhaps what it starts. Calling the result gives what was used."""
