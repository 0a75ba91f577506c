"""System packages: installed when running as root, and otherwise named in the exact command."""

import os
import shlex
import shutil
import subprocess
import tomllib
from collections.abc import Sequence
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.setup import cache

_DATA = tomllib.loads(Path(__file__).with_name("packages.toml").read_text(encoding="utf-8"))


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def apt_offers(package: str) -> bool:
    """It goes by the lists that apt has now."""
    asking = ["apt-cache", "--quiet=0", "show", package]
    return bool(shutil.which(asking[0])) and b"Version:" in subprocess.run(asking, capture_output=True).stdout


def _packages(needs: Sequence[str], manager: str) -> list[str]:
    """Releases name some packages differently. Where apt knows none of the names, the last one stands."""
    choices = (name.split("|") for need in needs for name in _DATA["packages"][need][manager].split())
    return list(dict.fromkeys(next(filter(apt_offers, names[:-1]), names[-1]) for names in choices))


def require(needs: Sequence[str], why: str, *, install: bool) -> None:
    """Provides `needs`, which are keys of packages.toml and were found to be missing."""
    manager = next((name for name in _DATA["managers"] if shutil.which(name)), "")
    if any(manager not in _DATA["packages"].get(need, {}) for need in needs):
        raise BadInput(f"{why} needs {', '.join(needs)}. Install that with this system's package manager.")
    *refresh, last = (shlex.split(command) for command in _DATA["managers"][manager])
    if not (install and is_root()):
        sudo = "" if is_root() else "sudo "
        line = " && ".join(sudo + shlex.join(command) for command in [*refresh, [*last, *_packages(needs, manager)]])
        raise BadInput(f"{why} needs system packages that are missing. Install them, then try again:\n  {line}")
    with cache.locked("system-packages") as lock:
        build = cache.Build(cache.root(), lock)
        for command in refresh:
            build.attempt(command)  # One broken third-party source fails the refresh, yet the rest is usable.
        command = [*last, *_packages(needs, manager)]
        cache.announce(f"{why} needs system packages; running as root: {shlex.join(command)}")
        build.run(command, {"DEBIAN_FRONTEND": "noninteractive"})


def search_path() -> str:
    """Some programs that need no root lie where only root's PATH leads."""
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])


def require_programs(names: Sequence[str], why: str, *, install: bool) -> None:
    if missing := [name for name in names if not shutil.which(name, path=search_path())]:
        require(missing, why, install=install)


def require_libraries(files: Sequence[Path], why: str, *, install: bool) -> None:
    """Provide the shared libraries that `files` link against."""
    search = {"LD_LIBRARY_PATH": os.pathsep.join({str(file.parent) for file in files}), "LC_ALL": "C"}
    listing = subprocess.run(["ldd", *files], env={**os.environ, **search}, capture_output=True, text=True)
    missing = sorted({line.split()[0] for line in listing.stdout.splitlines() if "=> not found" in line})
    if missing:
        # A library that is not in the table (Pango, ATK) comes with one that is (GTK).
        require([name for name in missing if name in _DATA["packages"]] or missing, why, install=install)
