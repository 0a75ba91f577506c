"""Programs of another Debian release or architecture, unpacked in the cache, and ways to start them.

apt works in a state of its own, so neither root nor a second architecture in dpkg is needed.
"""

import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.setup import cache, conda, system

#: jitcost installs the first, and uses either.
_QEMU = ("qemu-aarch64", "qemu-aarch64-static")
_TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
#: This is the release of Debian that has each version of SpiderMonkey's shell, the oldest first.
SPIDERMONKEY_SUITES = {"102": "bookworm", "128": "trixie", "140": "forky"}
#: The hooks would act on the system's own state.
_CONFIGURATION = """
#clear APT::Architectures;
#clear APT::Update;
APT::Architecture "{architecture}";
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
        asking = [
            "apt-get",
            "indextargets",
            "--no-release-info",
            "--format",
            "$(RELEASE) $(COMPONENT) $(REPO_URI)",
        ]
        for line in subprocess.run(asking, capture_output=True, text=True).stdout.splitlines():
            if line.split()[:2] == [release.get("VERSION_CODENAME"), "main"]:
                return line.split()[2]
    raise BadInput(
        "this engine is set up from the Debian mirror in apt's sources, and this machine has none. Name a build "
        f"with --binary. For ARM64, give the plain engine a script that runs one under {_QEMU[0]}."
    )


def debian_root(suite: str, package: str, architecture: str = "arm64") -> Path:
    """Returns a folder with the files of that package and of all that it needs."""

    def make(build: cache.Build) -> None:
        state = build.folder / "apt"
        for folder in ("lists", "archives"):
            (state / folder / "partial").mkdir(parents=True)
        (state / "status").touch()
        keys = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages]"
        (state / "sources.list").write_text(f"deb {keys} {_mirror()} {suite} main\n")
        (state / "apt.conf").write_text(
            _CONFIGURATION.format(folder=state, architecture=architecture)
        )
        build.run(["apt-get", "-c", state / "apt.conf", "update", "--error-on=any"])
        build.run(
            ["apt-get", "-c", state / "apt.conf", "install", "--download-only", "--yes", package]
        )
        for archive in sorted(state.glob("archives/*.deb")):
            build.run(["dpkg-deb", "--extract", archive, "root"])
        shutil.rmtree(state)
        if not (
            build.folder / "root/lib"
        ).exists():  # Newer releases leave this link to their base system.
            (build.folder / "root/lib").symlink_to("usr/lib")

    what = f"Debian's {package} for {architecture}"
    return cache.ensure(f"{architecture}-{suite}-{package}", what, make) / "root"


def spidermonkey(version: str, architecture: str) -> tuple[Path, Path]:
    """Returns that version's shell, and the root that has its libraries."""
    if version not in SPIDERMONKEY_SUITES:
        known = ", ".join(SPIDERMONKEY_SUITES)
        raise BadInput(
            f"jitcost sets up SpiderMonkey's shell in the versions {known}. Name another with --binary."
        )
    root = debian_root(SPIDERMONKEY_SUITES[version], f"libmozjs-{version}-dev", architecture)
    return next(file for file in root.glob(f"usr/**/js{version}") if not file.is_symlink()), root


def native_spidermonkey(version: str) -> Path:
    """Returns a copy of that shell that starts through its own loader and libraries, and so runs on any release."""
    if not (architecture := {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())):
        raise BadInput(
            f"jitcost sets up no SpiderMonkey for {platform.machine()}. Name a shell with --binary."
        )
    shell, root = spidermonkey(version, architecture)

    def make(build: cache.Build) -> None:
        folders = [root / top / _TRIPLETS[architecture] for top in ("usr/lib", "lib")]
        loader = next(file for folder in folders for file in folder.glob("ld-linux*.so*"))
        search = os.pathsep.join(map(str, [shell.parent, *folders]))
        patchelf, copy = (
            conda.ensure("patchelf", None) / "bin/patchelf",
            shutil.copy(shell, build.folder),
        )
        build.run(
            [patchelf, "--set-interpreter", loader, "--force-rpath", "--set-rpath", search, copy]
        )

    return (
        cache.ensure(f"js{version}-{cache.digest(str(root))}", f"SpiderMonkey {version}", make)
        / shell.name
    )


def emulator(*, install: bool) -> str:
    if not any(map(shutil.which, _QEMU)):
        system.require(_QEMU[:1], "an ARM64 engine", install=install)
    return next(filter(shutil.which, _QEMU), _QEMU[0])


def launcher(program: Path, root: Path, *, install: bool) -> Path:
    """Returns a script that runs an ARM64 `program` with the libraries in `root`."""
    command = shlex.join([emulator(install=install), "-L", str(root), str(program)])

    def make(build: cache.Build) -> None:
        (build.folder / program.name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (build.folder / program.name).chmod(0o755)

    return (
        cache.ensure(f"qemu-{cache.digest(command)}", f"a launcher for {program.name}", make)
        / program.name
    )
