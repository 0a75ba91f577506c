"""Tells which engine a build on this machine is, and whether its package confines it."""

import os
import re
from pathlib import Path

from jitcost.core.errors import BadInput, JitcostError
from jitcost.harness.programs import ask, first_words

#: Where a build folder or an unpacked release keeps its program.
_PROGRAMS = ("dist/bin/firefox", "dist/bin/js", "firefox", "chrome", "bin/node", "bin/jsc")
#: By engine: what it says to --version.
_SIGNS = {
    "firefox": r"^(Mozilla|.*Firefox).* \d+\.\d",
    "spidermonkey": r"^JavaScript-C",
    "chromium": r"^.*Chrom.* \d+(\.\d+){3}",
    "node": r"^v\d+\.\d+",
    "javascriptcore": r"^Usage: jsc|^ERROR: invalid option: --version",
}
_SCRIPT_BYTES = 8192


def _program_in(path: Path) -> Path:
    for candidate in [path, *(path / name for name in _PROGRAMS)]:
        if candidate.is_file():
            return candidate
    if (path / "manifest.json").exists():
        raise BadInput(
            f"{path} is a results folder, not a build. "
            f"To compare with stored results, use report DIR --baseline {path}."
        )
    if path.exists():
        raise BadInput(
            f"{path} contains none of {', '.join(_PROGRAMS)}. "
            "Give the path of the engine's executable."
        )
    raise BadInput(f"{path} does not exist.")


def identify(path: Path, timeout: float) -> tuple[str, str]:
    """Returns the name of the engine in that file or folder, and its program."""
    program = _program_in(path)
    said = "\n".join(ask([program, "--version"], timeout))
    for name, sign in _SIGNS.items():
        if re.search(sign, said, re.M):
            return name, str(program)
    if not said.strip() and os.access(program, os.X_OK):
        raise JitcostError(
            f"{program} printed nothing when asked for its version. "
            "Check whether it crashes on start-up."
        )
    raise BadInput(
        f"{program} is not an engine that jitcost knows. "
        f'Asked for its version, it printed "{first_words(said)}".'
    )


def launcher_script(program: Path) -> bytes:
    """Returns the beginning of that program if it is a script, or else nothing."""
    with program.open("rb") as stream:
        start = stream.read(_SCRIPT_BYTES)
    return start if start.startswith(b"#!") else b""


def confinement(program: Path) -> str | None:
    """Returns "Snap" or "Flatpak" if the program is one, or is a script that starts one."""
    real = program.resolve()
    script = launcher_script(real)
    is_snap = real.name == "snap" or real.is_relative_to("/snap")
    if is_snap or re.search(rb"/snap/bin/|\bsnap run\b", script):
        return "Snap"
    if "flatpak" in real.parts or re.search(rb"\bflatpak run\b", script):
        return "Flatpak"
    return None
