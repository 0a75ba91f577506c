"""Provides system packages.

Root gets them installed, unless they bring a service. Anyone else is told the exact command.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.setup import cache, services, unpacked

_DATA = tomllib.loads(Path(__file__).with_name("packages.toml").read_text(encoding="utf-8"))


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def apt_offers(package: str) -> bool:
    """Tells whether the lists that apt has now hold that package."""
    if not shutil.which("apt-cache"):
        return False
    done = subprocess.run(["apt-cache", "--quiet=0", "show", package], capture_output=True)
    return b"Version:" in done.stdout


def _name_in_release(choices: str) -> str:
    """Returns the first of the names between | that apt offers, or else the last one.

    Releases name some packages differently.
    """
    *preferred, last = choices.split("|")
    for name in preferred:
        if apt_offers(name):
            return name
    return last


def _packages(needs: Sequence[str], manager: str) -> list[str]:
    """Returns the packages that provide those needs, each once."""
    names = []
    for need in needs:
        for choices in _DATA["packages"][need][manager].split():
            names.append(_name_in_release(choices))
    return list(dict.fromkeys(names))


def _install_without_services(build: cache.Build, command: Sequence[str], why: str) -> None:
    """Installs packages, unless one of them or of their dependencies has a service.

    Debian starts a service as it installs it, so every package is looked into first.
    """
    with tempfile.TemporaryDirectory(prefix="packages-", dir=build.folder) as archives:
        into_archives = [*command, "-o", f"Dir::Cache::archives={archives}"]
        build.run([*into_archives, "--download-only"])
        brought = services.in_archives(sorted(Path(archives).glob("*.deb")))
        if brought:
            named = ", ".join(f"{file} of {package}" for package, file in brought.items())
            raise BadInput(
                f"{why} needs system packages that include a service ({named}), and jitcost never "
                "installs services. If you accept the service, install the packages yourself, "
                "then try again:\n"
                f"  {shlex.join(command)}"
            )
        build.run(into_archives, {"DEBIAN_FRONTEND": "noninteractive"})


def require(needs: Sequence[str], why: str, *, install: bool) -> None:
    """Provides `needs`, which are keys of packages.toml and were found to be missing."""
    manager = next((name for name in _DATA["managers"] if shutil.which(name)), "")
    if any(manager not in _DATA["packages"].get(need, {}) for need in needs):
        raise BadInput(
            f"{why} needs {', '.join(needs)}. Install that with this system's package manager."
        )
    *refreshing, installing = (shlex.split(command) for command in _DATA["managers"][manager])
    if not (install and is_root()):
        sudo = "" if is_root() else "sudo "
        commands = [*refreshing, installing + _packages(needs, manager)]
        line = " && ".join(sudo + shlex.join(command) for command in commands)
        raise BadInput(
            f"{why} needs system packages that are missing. Install them, then try again:\n  {line}"
        )
    with cache.locked("system-packages") as lock:
        build = cache.Build(cache.root(), lock)
        for command in refreshing:
            # One broken third-party source fails the refresh, yet the rest is usable.
            build.attempt(command)
        command = installing + _packages(needs, manager)
        cache.announce(f"{why} needs system packages; running as root: {shlex.join(command)}")
        if manager == "apt-get":
            _install_without_services(build, command, why)
        else:
            build.run(command)


def search_path() -> str:
    """Returns PATH with root's folders and the cache's, where some programs for any user lie."""
    in_cache = [str(folder) for folder in unpacked.program_folders()]
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin", *in_cache])


def require_programs(names: Sequence[str], why: str, *, install: bool) -> None:
    """Provides those programs, so that each is found on `search_path`."""
    missing = []
    for name in names:
        if shutil.which(name, path=search_path()):
            continue
        if name in unpacked.PROGRAMS and shutil.which("apt-get"):
            unpacked.ensure(unpacked.PROGRAMS[name])
        else:
            missing.append(name)
    if missing:
        require(missing, why, install=install)


def require_libraries(files: Sequence[Path], why: str, *, install: bool) -> None:
    """Provides the shared libraries that `files` link against."""
    folders = {str(file.parent) for file in files}
    env = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(folders), "LC_ALL": "C"}
    listing = subprocess.run(["ldd", *files], env=env, capture_output=True, text=True).stdout
    missing = sorted({line.split()[0] for line in listing.splitlines() if "=> not found" in line})
    if missing:
        # A library that is not in the table (Pango, ATK) comes with one that is (GTK).
        in_table = [name for name in missing if name in _DATA["packages"]]
        require(in_table or missing, why, install=install)
