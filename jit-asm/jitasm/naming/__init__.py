"""Finds the function and the source line that a code object belongs to."""
