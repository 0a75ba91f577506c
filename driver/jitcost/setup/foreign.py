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
from jitcost.setup import cache, conda

#: Debian 12's QEMU loads plugins, in the version that driver/counter/ is written for. Debian 13's
#: is linked statically, and loads none.
_QEMU_SUITE = "bookworm"
#: Few ARM64 cores have SVE or SME, and the C library would use them to copy memory. The standard
#: cipher for pointer authentication is slow to emulate.
_QEMU_CPU = "max,sve=off,sme=off,pauth-impdef=on"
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
        "jitcost installs this engine from the Debian mirror in apt's sources, but this machine "
        "has no such mirror. Give the path of a build with --binary. For ARM64, name the engine "
        "without -arm64, and give --binary a script that runs the build under qemu-aarch64."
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
            f"jitcost can install these versions of the SpiderMonkey shell: {known}. "
            "For another version, give its path with --binary."
        )
    root = debian_root(SPIDERMONKEY_SUITES[version], f"libmozjs-{version}-dev", architecture)
    shell = next(file for file in root.glob(f"usr/**/js{version}") if not file.is_symlink())
    return shell, root


def _host_architecture(wanted: str) -> str:
    """Returns Debian's name for this machine's architecture. `wanted` is for the message."""
    architecture = _DEBIAN_ARCHITECTURES.get(platform.machine())
    if not architecture:
        raise BadInput(
            f"jitcost cannot install {wanted} for {platform.machine()}. "
            "Give the path of a shell with --binary."
        )
    return architecture


def _self_contained(program: Path, root: Path, title: str) -> Path:
    """Returns a copy of a program that uses the loader and the libraries in `root`.

    That copy runs on any release.
    """

    def make(build: cache.Build) -> None:
        triplet = _TRIPLETS[_host_architecture(title)]
        folders = [root / top / triplet for top in ("usr/lib", "lib")]
        loader = next(file for folder in folders for file in folder.glob("ld-linux*.so*"))
        search = os.pathsep.join(map(str, [program.parent, *folders]))
        patchelf = conda.ensure("patchelf", None) / "bin/patchelf"
        copy = shutil.copy(program, build.folder)
        build.run(
            [patchelf, "--set-interpreter", loader, "--force-rpath", "--set-rpath", search, copy]
        )

    return cache.ensure(f"{program.name}-{cache.digest(str(root))}", title, make) / program.name


def native_spidermonkey(version: str) -> Path:
    """Returns that version's shell for this machine."""
    shell, root = spidermonkey(version, _host_architecture("SpiderMonkey"))
    return _self_contained(shell, root, f"SpiderMonkey {version}")


def emulator() -> list[str]:
    """Returns the words that start QEMU's user mode for ARM64."""
    root = debian_root(_QEMU_SUITE, "qemu-user", _host_architecture("QEMU"))
    qemu = _self_contained(root / "usr/bin/qemu-aarch64", root, "QEMU for ARM64")
    return [str(qemu), "-cpu", _QEMU_CPU]


def launcher(program: Path, root: Path) -> Path:
    """Returns a script that runs an ARM64 `program` with the libraries in `root`."""
    command = shlex.join([*emulator(), "-L", str(root), str(program)])

    def make(build: cache.Build) -> None:
        script = build.folder / program.name
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        script.chmod(0o755)

    folder = cache.ensure(f"qemu-{cache.digest(command)}", f"a launcher for {program.name}", make)
    return folder / program.name
