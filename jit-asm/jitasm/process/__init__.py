"""Looks into a process that the caller started."""

from jitasm.process.memory import Mapping, Memory, mappings, program_counter

__all__ = ["Mapping", "Memory", "mappings", "program_counter"]
