"""Reads and steps a live process that the caller started."""
