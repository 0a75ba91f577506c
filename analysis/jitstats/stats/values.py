"""The range of measured values that can enter an estimate."""

#: No clock or counter gives a value outside this, and sums of its logarithms cannot overflow.
LEAST_VALUE, MOST_VALUE = 1e-30, 1e30
