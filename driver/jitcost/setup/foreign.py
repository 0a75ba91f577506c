"""Debian's ARM64 programs, unpacked in the cache, and launchers that run them under QEMU's user mode.

apt works in a state of its own, so neither root nor a second architecture in dpkg is needed.
"""

import platform
import shlex
import shutil
import subprocess
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.setup import cache, system

_QEMU = "qemu-aarch64-static"
#: The hooks would act on the system's own state.
_CONFIGURATION = """
#clear APT::Architectures;
#clear APT::Update;
APT::Architecture "arm64";
APT::Install-Recommends "false";
Debug::NoLocking "true";
Dir::Cache "{folder}";
Dir::State "{folder}";
Dir::State::status "{folder}/status";
Dir::Etc::SourceList "{folder}/sources.list";
Dir::Etc::SourceParts "{folder}/lists/partial";
"""


def _mirror() -> str:
    """The one that this machine takes its own packages from."""
    release = platform.freedesktop_os_release()
    if release["ID"] == "debian":
        asking = ["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(COMPONENT) $(REPO_URI)"]
        for line in subprocess.run(asking, capture_output=True, text=True).stdout.splitlines():
            if line.split()[:2] == [release.get("VERSION_CODENAME"), "main"]:
                return line.split()[2]
    raise BadInput(
        "the ARM64 engines are set up from the Debian mirror in apt's sources, and this machine has none. "
        f"Give the plain engine's --binary a script that runs an ARM64 build under {_QEMU}."
    )


def debian_root(suite: str, package: str) -> Path:
    """A folder with the files of that package and of all that it needs."""

    def make(build: cache.Build) -> None:
        state = build.folder / "apt"
        for folder in ("lists", "archives"):
            (state / folder / "partial").mkdir(parents=True)
        (state / "status").touch()
        keys = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages]"
        (state / "sources.list").write_text(f"deb {keys} {_mirror()} {suite} main\n")
        (state / "apt.conf").write_text(_CONFIGURATION.format(folder=state))
        build.run(["apt-get", "-c", state / "apt.conf", "update", "--error-on=any"])
        build.run(["apt-get", "-c", state / "apt.conf", "install", "--download-only", "--yes", package])
        for archive in sorted(state.glob("archives/*.deb")):
            build.run(["dpkg-deb", "--extract", archive, "root"])
        shutil.rmtree(state)

    return cache.ensure(f"arm64-{suite}-{package}", f"Debian's {package} for ARM64", make) / "root"


def launcher(program: Path, root: Path, *, install: bool) -> Path:
    """A script that runs `program` with the libraries in `root`."""
    if not shutil.which(_QEMU):
        system.require([_QEMU], "an ARM64 engine", install=install)
    command = shlex.join([_QEMU, "-L", str(root), str(program)])

    def make(build: cache.Build) -> None:
        (build.folder / program.name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (build.folder / program.name).chmod(0o755)

    return cache.ensure(f"qemu-{cache.digest(command)}", f"a launcher for {program.name}", make) / program.name
