"""Looks into a process that the caller started."""

from jitasm.process.machine import Machine, architecture_of, machine_of
from jitasm.process.memory import Mapping, Memory, mappings, program_counter

__all__ = ["Machine", "Mapping", "Memory", "architecture_of", "machine_of", "mappings", "program_counter"]
