"""Unpacks programs into the cache whose packages would install a service."""

import shlex
import shutil
import sysconfig
import tomllib
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.setup import cache

_PACKAGES_FILE = Path(__file__).with_name("packages.toml")
#: By the name of each entry, its packages and its programs.
_ENTRIES = tomllib.loads(_PACKAGES_FILE.read_text(encoding="utf-8"))["unpacked"]
#: The name of the entry that has each program.
PROGRAMS = {program: name for name, entry in _ENTRIES.items() for program in entry["programs"]}
_PROGRAM_FOLDERS = ("usr/bin", "usr/sbin", "bin", "sbin")
#: The hooks would act on the system's own state.
_CONFIGURATION = """
#clear APT::Update;
Acquire::Languages "none";
APT::Install-Recommends "false";
Debug::NoLocking "true";
Dir::Cache "{folder}";
Dir::State::Lists "{folder}/lists";
Dir::State::extended_states "{folder}/extended_states";
"""


def _unpack(build: cache.Build, packages: list[str]) -> None:
    """Unpacks those packages, and all that they need and the system lacks.

    apt gets lists of its own.
    """
    state = build.folder / "apt"
    for folder in ("lists", "archives"):
        (state / folder / "partial").mkdir(parents=True)
    (state / "apt.conf").write_text(_CONFIGURATION.format(folder=state))
    apt: list[str | Path] = ["apt-get", "-c", state / "apt.conf"]
    # One broken third-party source fails the update, yet the rest is usable.
    build.attempt([*apt, "update"])
    build.run([*apt, "install", "--download-only", "--reinstall", "--yes", *packages])
    for archive in sorted(state.glob("archives/*.deb")):
        build.run(["dpkg-deb", "--extract", archive, "root"])
    shutil.rmtree(state)


def _link_libraries(root: Path, folder: Path) -> None:
    """Links the unpacked libraries into that folder.

    One that the system has is left out, since a newer C library would not fit the system's loader.
    """
    folder.mkdir()
    triplet = sysconfig.get_config_var("MULTIARCH")
    for library in [*root.glob(f"usr/lib/{triplet}/*.so*"), *root.glob(f"lib/{triplet}/*.so*")]:
        if not Path("/", library.relative_to(root)).exists():
            (folder / library.name).symlink_to(library)


def _find(root: Path, program: str) -> Path:
    """Returns a package's program, which may be a link into one that the system has already."""
    for place in _PROGRAM_FOLDERS:
        file = root / place / program
        if file.is_file():
            return file
        if file.is_symlink():
            return Path("/", place, file.readlink())
    raise cache.failure("apt-get", f"its packages hold no {program}")


def _write_launcher(folder: Path, program: str) -> None:
    file = _find(folder / "root", program)
    launcher = folder / "bin" / program
    libraries = shlex.quote(str(folder / "lib"))
    launcher.parent.mkdir(exist_ok=True)
    launcher.write_text(
        f'#!/bin/sh\nLD_LIBRARY_PATH={libraries} exec {shlex.quote(str(file))} "$@"\n'
    )
    launcher.chmod(0o755)


def ensure(name: str) -> Path:
    """Returns an entry's folder, with a launcher for each program in bin/, and files in root/."""
    entry = _ENTRIES[name]

    def make(build: cache.Build) -> None:
        if not shutil.which("apt-get"):
            raise BadInput(f"jitcost can fetch {name} only through apt, which this system lacks.")
        _unpack(build, entry["packages"])
        _link_libraries(build.folder / "root", build.folder / "lib")
        for program in entry["programs"]:
            _write_launcher(build.folder, program)

    return cache.ensure(f"unpacked-{name}", name, make)


def program_folders() -> list[Path]:
    """Returns the folders of all that has been unpacked so far."""
    return sorted(cache.root().glob("unpacked-*/bin"))
