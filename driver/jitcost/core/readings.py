"""One measured value, as probes and workloads give it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from jitstats.store.format import Better


@dataclass(frozen=True)
class Reading:
    metric: str
    unit: str
    #: None is "not counted", which is never 0.
    value: float | None
    better: Better = "lower"

    def divided_by(self, units: int) -> "Reading":
        return self if self.value is None else replace(self, value=self.value / units)

    def less(self, overhead: "Reading") -> "Reading":
        return (
            self if self.value is None else replace(self, value=self.value - (overhead.value or 0))
        )


def merge(
    stretches: Sequence[Sequence[Reading]], combine: Callable[[Sequence[float]], float]
) -> list[Reading]:
    """One reading of each metric for all the stretches. What one of them lacks is missing from the whole."""
    merged = []
    for readings in zip(*stretches, strict=True):
        values = [reading.value for reading in readings if reading.value is not None]
        merged.append(
            replace(readings[0], value=combine(values) if len(values) == len(readings) else None)
        )
    return merged
