"""A study from its plan to its last cell."""
