"""Reads, classifies and counts the machine code that JIT compilers emit."""


class CaptureError(Exception):
    """A file or a process cannot be read as JIT code. The message names the cause and the fix."""
