"""Turns jitdump files into code objects, and their bytes into instructions."""
