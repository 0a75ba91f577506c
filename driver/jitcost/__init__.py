"""Measures what Spectre mitigations cost JavaScript engines, in configurations seen to be in force."""
