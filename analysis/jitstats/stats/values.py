"""The range of measured values that can enter an estimate."""

#: No clock or counter gives a value outside these, and sums of their logarithms cannot overflow.
LEAST_VALUE = 1e-30
MOST_VALUE = 1e30


def is_usable(value: float) -> bool:
    return LEAST_VALUE < value < MOST_VALUE
