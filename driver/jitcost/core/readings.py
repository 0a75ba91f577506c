"""One measured value, as meters and workloads give it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from jitstats.store.format import Better


@dataclass(frozen=True)
class Reading:
    """The value of one metric."""

    metric: str
    unit: str
    #: None is "not counted", which is never 0.
    value: float | None
    better: Better = "lower"

    def divided_by(self, units: int) -> "Reading":
        """Returns the reading per unit of work."""
        if self.value is None:
            return self
        return replace(self, value=self.value / units)

    def less(self, overhead: "Reading") -> "Reading":
        """Returns the reading without an overhead of the same metric."""
        if self.value is None:
            return self
        return replace(self, value=self.value - (overhead.value or 0))


def merge(
    stretches: Sequence[Sequence[Reading]], combine: Callable[[Sequence[float]], float]
) -> list[Reading]:
    """Returns one reading of each metric for all stretches. What one lacks, the whole lacks."""
    merged = []
    for readings in zip(*stretches, strict=True):
        values = [reading.value for reading in readings if reading.value is not None]
        is_complete = len(values) == len(readings)
        merged.append(replace(readings[0], value=combine(values) if is_complete else None))
    return merged
