"""Copies a shell with its loader and libraries, so that it needs none of a machine's own."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from jitcost.core.errors import BadInput
from jitcost.core.fingerprint import Fingerprint
from jitcost.engines.base import Engine
from jitcost.harness.programs import ask
from jitcost.setup import cache, conda

#: A line of the loader's list, with a library's name and its file.
_LIBRARY = re.compile(r"^\t([^/\s]+) => (/.+) \(0x", re.MULTILINE)


class PortableShell(NamedTuple):
    """A shell that runs wherever its folder lies in the working directory."""

    #: The folder of the cache that holds the shell's folder.
    root: Path
    #: The program's path from there.
    program: Path

    def files(self) -> dict[str, Path]:
        """Returns the program, its loader and its libraries, by their paths from the root."""
        folder = self.program.parent
        return {f"{folder}/{file.name}": file for file in sorted((self.root / folder).iterdir())}


def _needed_files(engine: Engine, patchelf: Path) -> tuple[Path, dict[str, Path]]:
    """Returns the shell's loader, and its libraries by the names that it asks for."""
    program = Path(str(engine.shipped["program"]))
    interpreter, _ = ask([patchelf, "--print-interpreter", program], engine.timeout)
    if program.resolve() != engine.binary.resolve() or not interpreter:
        raise BadInput(
            f"--standalone copies the shell with its libraries, and {engine.binary} is no "
            "dynamically linked program. Give --binary the shell itself, and no script around it."
        )
    loader = Path(interpreter.strip())
    listing, _ = ask([loader, "--list", program], engine.timeout)
    return loader, {name: Path(file) for name, file in _LIBRARY.findall(listing)}


def shell_of(engine: Engine) -> PortableShell:
    """Returns a portable copy of the engine's shell, and makes it if the cache has none."""
    patchelf = conda.ensure("patchelf", None) / "bin/patchelf"
    loader, libraries = _needed_files(engine, patchelf)
    originals = {"js": engine.binary, loader.name: loader, **libraries}
    key = cache.digest(Fingerprint(originals.values()).sha256)
    program = Path(f"shell-{key}", "js")

    def make(build: cache.Build) -> None:
        folder = build.folder / program.parent
        folder.mkdir()
        for name, file in originals.items():
            shutil.copy(file, folder / name)
        # The loader's path cannot be relative to the program, only to the working directory.
        build.run([patchelf, "--set-interpreter", program.with_name(loader.name), program])
        # Unlike a RUNPATH, an RPATH holds for the libraries' own libraries too.
        build.run([patchelf, "--force-rpath", "--set-rpath", "$ORIGIN", program])

    what = f"a portable copy of {engine.title} {engine.version}"
    return PortableShell(cache.ensure(f"portable-{key}", what, make), program)
