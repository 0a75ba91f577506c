"""Numbers, intervals and states as text."""

from jitstats.stats.estimator import FEWEST_ROUNDS, Bounds
from jitstats.stats.intervals import ends

UNAVAILABLE = "unavailable"
NO_INTERVAL = "too few rounds"
WHY_NO_INTERVAL = (
    f"A figure without an interval comes from fewer than {FEWEST_ROUNDS} rounds, "
    "which is too few to estimate its error."
)
#: For each unit, the size and the name of those that may stand for it, the largest first.
_SCALES: dict[str, list[tuple[float, str]]] = {
    "ns": [(1e9, "s"), (1e6, "ms"), (1e3, "µs")],
    "bytes": [(1 << 20, "MiB")],
    "J": [(1, "J"), (1e-3, "mJ"), (1e-6, "µJ")],
}
_UNWRITTEN_UNITS = ("points", "count", "cycles")


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 round" or "1,200 rounds"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def rounded(value: float, digits: int) -> float:
    """Rounds a number, and never to -0.0."""
    return round(value, digits) + 0.0


def tenths(value: float) -> str:
    return f"{rounded(value, 1):.1f}"


def _scaled(value: float, unit: str) -> tuple[float, str]:
    if unit == "s":
        return _scaled(value * 1e9, "ns")
    for size, name in _SCALES.get(unit, []):
        if abs(value) >= size:
            return value / size, name
    return value, unit


def quantity(value: float, unit: str) -> str:
    """Writes a value in the unit that suits its size. Points, counts and cycles need no word."""
    value, unit = _scaled(value, unit)
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return number if unit in _UNWRITTEN_UNITS else f"{number} {unit}"


def bounds(interval: Bounds | None) -> str:
    """Writes the ends of an interval, such as "3.1 to 4.5"."""
    if not interval:
        return ""
    both = ends(interval)
    if not both:
        return NO_INTERVAL
    low, high = both
    return f"{tenths(low)} to {tenths(high)}"


def is_lopsided(estimate: float, low: float, high: float, point: float) -> bool:
    """Tells whether ± would mislead about an interval.

    It does if it disagrees on whether zero is included, or if it misplaces an end by over half a
    `point` and a twentieth of the width.
    """
    shift = abs((low + high) / 2 - estimate)
    includes_zero = low <= 0 <= high
    seems_to_include_zero = abs(estimate) <= (high - low) / 2
    is_visible = shift >= point / 10
    if is_visible and includes_zero != seems_to_include_zero:
        return True
    return shift > max(point / 2, (high - low) / 20)


def plus_minus(interval: Bounds | None) -> str:
    """Writes an estimate with its half-width, or with its ends where it is lopsided."""
    if not interval:
        return UNAVAILABLE
    estimate = interval["estimate"]
    both = ends(interval)
    if not both:
        return tenths(estimate)
    low, high = both
    if is_lopsided(estimate, low, high, point=1):
        return f"{tenths(estimate)} ({bounds(interval)})"
    return f"{tenths(estimate)} ±{(high - low) / 2:.1f}"


def state(value: object) -> str:
    """Writes a wanted or observed state, such as "on"."""
    if value is None:
        return "unknown"
    if isinstance(value, bool):
        return "on" if value else "off"
    return str(value)


def are_apart(one: Bounds | None, other: Bounds | None) -> bool:
    """Tells whether two intervals have no value in common."""
    first = ends(one)
    second = ends(other)
    if not (first and second):
        return False
    return max(first[0], second[0]) > min(first[1], second[1])


def _with_sign(value: float) -> str:
    return f"{value + 0.0:+.1f}"  # The sum turns -0.0 into 0.0.


def signed(interval: Bounds | None, unit: str = "") -> str:
    """Writes a change with its ends, such as "+1.2 points (-0.3 to +2.7)"."""
    if not interval:
        return UNAVAILABLE
    both = ends(interval)
    span = " to ".join(map(_with_sign, both)) if both else f"{NO_INTERVAL} for an interval"
    return f"{_with_sign(interval['estimate'])}{unit} ({span})"
