"""Unpacks programs of another Debian release or architecture into the cache, and starts them.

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
_DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_SOURCE_OPTIONS = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages]"
#: The release of Debian that has each version of SpiderMonkey's shell, the oldest first.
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
    """Returns the mirror that this machine takes its own packages from."""
    release = platform.freedesktop_os_release()
    if release["ID"] == "debian":
        columns = "$(RELEASE) $(COMPONENT) $(REPO_URI)"
        asking = ["apt-get", "indextargets", "--no-release-info", "--format", columns]
        targets = subprocess.run(asking, capture_output=True, text=True).stdout
        for line in targets.splitlines():
            words = line.split()
            if words[:2] == [release.get("VERSION_CODENAME"), "main"]:
                return words[2]
    raise BadInput(
        "this engine is set up from the Debian mirror in apt's sources, and this machine has none. "
        "Name a build with --binary. "
        f"For ARM64, give the plain engine a script that runs one under {_QEMU[0]}."
    )


def debian_root(suite: str, package: str, architecture: str = "arm64") -> Path:
    """Returns a folder with the files of that package and of all that it needs."""

    def make(build: cache.Build) -> None:
        state = build.folder / "apt"
        for folder in ("lists", "archives"):
            (state / folder / "partial").mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(f"deb {_SOURCE_OPTIONS} {_mirror()} {suite} main\n")
        configuration = state / "apt.conf"
        configuration.write_text(_CONFIGURATION.format(folder=state, architecture=architecture))
        apt: list[str | Path] = ["apt-get", "-c", configuration]
        build.run([*apt, "update", "--error-on=any"])
        build.run([*apt, "install", "--download-only", "--yes", package])
        for archive in sorted(state.glob("archives/*.deb")):
            build.run(["dpkg-deb", "--extract", archive, "root"])
        shutil.rmtree(state)
        lib = build.folder / "root/lib"
        if not lib.exists():  # Newer releases leave this link to their base system.
            lib.symlink_to("usr/lib")

    what = f"Debian's {package} for {architecture}"
    return cache.ensure(f"{architecture}-{suite}-{package}", what, make) / "root"


def spidermonkey(version: str, architecture: str) -> tuple[Path, Path]:
    """Returns that version's shell, and the root that has its libraries."""
    if version not in SPIDERMONKEY_SUITES:
        known = ", ".join(SPIDERMONKEY_SUITES)
        raise BadInput(
            f"jitcost sets up SpiderMonkey's shell in the versions {known}. "
            "Name another with --binary."
        )
    root = debian_root(SPIDERMONKEY_SUITES[version], f"libmozjs-{version}-dev", architecture)
    shell = next(file for file in root.glob(f"usr/**/js{version}") if not file.is_symlink())
    return shell, root


def native_spidermonkey(version: str) -> Path:
    """Returns a copy of that shell with its own loader and libraries, which runs on any release."""
    architecture = _DEBIAN_ARCHITECTURES.get(platform.machine())
    if not architecture:
        raise BadInput(
            f"jitcost sets up no SpiderMonkey for {platform.machine()}. Name a shell with --binary."
        )
    shell, root = spidermonkey(version, architecture)

    def make(build: cache.Build) -> None:
        folders = [root / top / _TRIPLETS[architecture] for top in ("usr/lib", "lib")]
        loader = next(file for folder in folders for file in folder.glob("ld-linux*.so*"))
        search = os.pathsep.join(map(str, [shell.parent, *folders]))
        patchelf = conda.ensure("patchelf", None) / "bin/patchelf"
        copy = shutil.copy(shell, build.folder)
        build.run(
            [patchelf, "--set-interpreter", loader, "--force-rpath", "--set-rpath", search, copy]
        )

    name = f"js{version}-{cache.digest(str(root))}"
    return cache.ensure(name, f"SpiderMonkey {version}", make) / shell.name


def emulator(*, install: bool) -> str:
    """Returns the name of QEMU's user mode for ARM64, once it is installed."""
    if not any(map(shutil.which, _QEMU)):
        system.require(_QEMU[:1], "an ARM64 engine", install=install)
    return next(filter(shutil.which, _QEMU), _QEMU[0])


def launcher(program: Path, root: Path, *, install: bool) -> Path:
    """Returns a script that runs an ARM64 `program` with the libraries in `root`."""
    command = shlex.join([emulator(install=install), "-L", str(root), str(program)])

    def make(build: cache.Build) -> None:
        script = build.folder / program.name
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        script.chmod(0o755)

    folder = cache.ensure(f"qemu-{cache.digest(command)}", f"a launcher for {program.name}", make)
    return folder / program.name
