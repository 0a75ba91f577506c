"""Numbers, intervals and states as text."""

from jitstats.stats.estimator import Bounds

UNAVAILABLE = "unavailable"
_LARGER: dict[str, list[tuple[float, str]]] = {
    "ns": [(1e9, "s"), (1e6, "ms"), (1e3, "µs")],
    "bytes": [(1 << 20, "MiB")],
    "J": [(1, "J"), (1e-3, "mJ"), (1e-6, "µJ")],
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def tenths(value: float) -> str:
    return f"{round(value, 1) + 0.0:.1f}"


def quantity(value: float, unit: str) -> str:
    """In the unit that suits its size. Points and counts need no word."""
    if unit == "s":
        value, unit = value * 1e9, "ns"
    size, unit = next(
        ((size, name) for size, name in _LARGER.get(unit, ()) if abs(value) >= size), (1, unit)
    )
    number = f"{value / size:,.0f}" if abs(value / size) >= 100 else f"{value / size:.3g}"
    return number if unit in ("points", "count", "cycles") else f"{number} {unit}"


def bounds(interval: Bounds | None) -> str:
    if not interval:
        return ""
    low, high = interval["low"], interval["high"]
    return "none yet" if low is None or high is None else f"{tenths(low)} to {tenths(high)}"


def is_lopsided(estimate: float, low: float, high: float, point: float) -> bool:
    """Whether ± would put an end more than half a `point`, and a twentieth of the width, from where it is."""
    return abs((low + high) / 2 - estimate) > max(point / 2, (high - low) / 20)


def plus_minus(interval: Bounds | None) -> str:
    if not interval:
        return UNAVAILABLE
    low, high = interval["low"], interval["high"]
    if low is None or high is None:
        return tenths(interval["estimate"])
    spread = (
        f"({bounds(interval)})"
        if is_lopsided(interval["estimate"], low, high, 1)
        else f"±{(high - low) / 2:.1f}"
    )
    return f"{tenths(interval['estimate'])} {spread}"


def state(value: object) -> str:
    return (
        "unknown"
        if value is None
        else "on"
        if value is True
        else "off"
        if value is False
        else str(value)
    )


def are_apart(one: Bounds | None, other: Bounds | None) -> bool:
    """Tells whether two intervals have no value in common."""
    if not (one and other) or one["low"] is None or other["low"] is None:
        return False
    return max(one["low"], other["low"]) > min(one["high"] or 0, other["high"] or 0)


def signed(interval: Bounds | None, unit: str = "") -> str:
    if not interval:
        return "unavailable"
    estimate, low, high = (
        value is not None and f"{value + 0.0:+.1f}"
        for value in (interval["estimate"], interval["low"], interval["high"])
    )
    return f"{estimate}{unit} ({f'{low} to {high}' if low else 'no interval yet'})"
