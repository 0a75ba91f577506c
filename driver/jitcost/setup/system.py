"""System packages: installed when running as root unless they bring a service, or else named in the exact command."""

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
    """It goes by the lists that apt has now."""
    asking = ["apt-cache", "--quiet=0", "show", package]
    return (
        bool(shutil.which(asking[0]))
        and b"Version:" in subprocess.run(asking, capture_output=True).stdout
    )


def _packages(needs: Sequence[str], manager: str) -> list[str]:
    """Releases name some packages differently. Where apt knows none of the names, the last one stands."""
    choices = (
        name.split("|") for need in needs for name in _DATA["packages"][need][manager].split()
    )
    return list(dict.fromkeys(next(filter(apt_offers, names[:-1]), names[-1]) for names in choices))


def _install_without_services(build: cache.Build, command: Sequence[str], why: str) -> None:
    """Debian starts a service as it installs it. So every package is looked into first, the dependencies too."""
    with tempfile.TemporaryDirectory(prefix="packages-", dir=build.folder) as archives:
        into_archives = [*command, "-o", f"Dir::Cache::archives={archives}"]
        build.run([*into_archives, "--download-only"])
        if found := services.in_archives(sorted(Path(archives).glob("*.deb"))):
            named = ", ".join(f"{file} of {package}" for package, file in found.items())
            raise BadInput(
                f"{why} needs system packages that bring a service ({named}), and jitcost installs none. "
                f"If you want it, install them yourself, then try again:\n  {shlex.join(command)}"
            )
        build.run(into_archives, {"DEBIAN_FRONTEND": "noninteractive"})


def require(needs: Sequence[str], why: str, *, install: bool) -> None:
    """Provides `needs`, which are keys of packages.toml and were found to be missing."""
    manager = next((name for name in _DATA["managers"] if shutil.which(name)), "")
    if any(manager not in _DATA["packages"].get(need, {}) for need in needs):
        raise BadInput(
            f"{why} needs {', '.join(needs)}. Install that with this system's package manager."
        )
    *refresh, last = (shlex.split(command) for command in _DATA["managers"][manager])
    if not (install and is_root()):
        sudo = "" if is_root() else "sudo "
        line = " && ".join(
            sudo + shlex.join(command)
            for command in [*refresh, [*last, *_packages(needs, manager)]]
        )
        raise BadInput(
            f"{why} needs system packages that are missing. Install them, then try again:\n  {line}"
        )
    with cache.locked("system-packages") as lock:
        build = cache.Build(cache.root(), lock)
        for command in refresh:
            build.attempt(
                command
            )  # One broken third-party source fails the refresh, yet the rest is usable.
        command = [*last, *_packages(needs, manager)]
        cache.announce(f"{why} needs system packages; running as root: {shlex.join(command)}")
        if manager == "apt-get":
            _install_without_services(build, command, why)
        else:
            build.run(command)


def search_path() -> str:
    """Some programs that need no root lie where only root's PATH leads, and some in the cache."""
    return os.pathsep.join(
        [*os.get_exec_path(), "/usr/sbin", "/sbin", *map(str, unpacked.program_folders())]
    )


def require_programs(names: Sequence[str], why: str, *, install: bool) -> None:
    """Afterwards each is found on `search_path`."""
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
    """Provide the shared libraries that `files` link against."""
    search = {
        "LD_LIBRARY_PATH": os.pathsep.join({str(file.parent) for file in files}),
        "LC_ALL": "C",
    }
    listing = subprocess.run(
        ["ldd", *files], env={**os.environ, **search}, capture_output=True, text=True
    )
    missing = sorted(
        {line.split()[0] for line in listing.stdout.splitlines() if "=> not found" in line}
    )
    if missing:
        # A library that is not in the table (Pango, ATK) comes with one that is (GTK).
        require(
            [name for name in missing if name in _DATA["packages"]] or missing, why, install=install
        )
