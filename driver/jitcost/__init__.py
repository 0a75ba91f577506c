"""Measures what Spectre mitigations cost JavaScript engines, in verified configurations."""
