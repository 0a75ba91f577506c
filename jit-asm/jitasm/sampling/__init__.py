"""Samples where a thread spends its time."""
