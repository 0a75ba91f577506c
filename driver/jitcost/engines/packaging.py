"""Recognises browsers that run confined, out of sight of /tmp and outside jitcost's process tree."""

import re
from pathlib import Path


def confinement(program: Path) -> str | None:
    """ "Snap", "Flatpak" or None."""
    real = program.resolve()
    with real.open("rb") as stream:
        start = stream.read(8192)
    script = start if start.startswith(b"#!") else b""
    if real.name == "snap" or real.is_relative_to("/snap") or re.search(rb"/snap/bin/|\bsnap run\b", script):
        return "Snap"
    if "flatpak" in real.parts or re.search(rb"\bflatpak run\b", script):
        return "Flatpak"
    return None
