"""A build that is on this machine already: which engine it is, and whether its package confines it."""

import os
import re
from pathlib import Path

from jitcost.core.errors import BadInput, JitcostError
from jitcost.harness.programs import ask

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


def identify(path: Path, timeout: float) -> tuple[str, str]:
    """The engine's name, and the program."""
    inside = (path / name for name in _PROGRAMS)
    program = next((each for each in (path, *inside) if each.is_file()), None)
    if not program:
        if (path / "manifest.json").exists():
            raise BadInput(f"{path} holds results, and no build. Use report DIR --baseline {path}.")
        raise BadInput(
            f"{path} has none of {', '.join(_PROGRAMS)}."
            if path.exists()
            else f"{path} does not exist."
        )
    said = "\n".join(ask([program, "--version"], timeout))
    if name := next((name for name, sign in _SIGNS.items() if re.search(sign, said, re.M)), None):
        return name, str(program)
    if not said.strip() and os.access(program, os.X_OK):
        raise JitcostError(
            f"{program} ended without a word when asked for its version. Does it crash as it starts?"
        )
    first = said.strip().partition("\n")[0][:200] or "nothing"
    raise BadInput(
        f'{program} is no engine that jitcost knows: asked for its version, it said "{first}".'
    )


def confinement(program: Path) -> str | None:
    """ "Snap", "Flatpak" or None."""
    real = program.resolve()
    with real.open("rb") as stream:
        start = stream.read(8192)
    script = start if start.startswith(b"#!") else b""
    if (
        real.name == "snap"
        or real.is_relative_to("/snap")
        or re.search(rb"/snap/bin/|\bsnap run\b", script)
    ):
        return "Snap"
    if "flatpak" in real.parts or re.search(rb"\bflatpak run\b", script):
        return "Flatpak"
    return None
