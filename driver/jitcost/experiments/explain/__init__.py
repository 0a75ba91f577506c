"""Finds which functions a mitigation slows down, and the time saved by removing its guards."""
