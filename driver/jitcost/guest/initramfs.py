"""The static programs that a guest runs, and the archive in which it gets its files."""

import stat
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from jitcost.core.paths import ROOT
from jitcost.setup import cache, system
from jitcost.workloads import micro

_SOURCES = ROOT / "driver" / "guest"
_NEWC_MAGIC = b"070701"
_NEWC_ALIGNMENT = 4


def programs(*, install: bool) -> Path:
    """Returns the folder with the programs init, micro and files, which are compiled once."""
    recipes = {
        "init": [_SOURCES / "init.c"],
        "micro": sorted(micro.SOURCES.glob("*.c")),
        "files": [_SOURCES / "files.c", micro.SOURCES / "main.c"],
    }

    def make(build: cache.Build) -> None:
        system.require_programs(["cc"], "guest", install=install)
        # The compiler prints a whole path only for a library that it has found.
        if "/" not in build.attempt(["cc", "-print-file-name=libc.a"]).stdout:
            system.require(["libc.a"], "guest", install=install)
        for name, files in recipes.items():
            build.run(["cc", "-O2", "-static", "-s", "-pthread", "-o", name, *files])

    sources = sorted([*_SOURCES.iterdir(), *micro.SOURCES.iterdir()])
    key = cache.digest(*(file.read_text(encoding="utf-8") for file in sources))
    return cache.ensure(f"guest-{key}", "the guests' programs", make)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % _NEWC_ALIGNMENT)


def _entry(name: str, mode: int, data: bytes = b"") -> bytes:
    fields = {
        "inode": 0,
        "mode": mode,
        "user": 0,
        "group": 0,
        "links": 1,
        "modified": 0,
        "size": len(data),
        "device_major": 0,
        "device_minor": 0,
        "special_major": 0,
        "special_minor": 0,
        "name_size": len(name) + 1,
        "checksum": 0,
    }
    numbers = b"".join(b"%08x" % value for value in fields.values())
    return _padded(_NEWC_MAGIC + numbers + name.encode() + b"\0") + _padded(data)


def archive(files: Mapping[str, bytes]) -> bytes:
    """Packs files in cpio's "newc" format, which is the one that the kernel reads."""
    folders = {str(folder) for name in files for folder in PurePosixPath(name).parents} - {"."}
    entries = [_entry(name, stat.S_IFDIR | 0o755) for name in sorted(folders)]
    entries += [_entry(name, stat.S_IFREG | 0o755, data) for name, data in files.items()]
    entries.append(_entry("TRAILER!!!", 0))
    return b"".join(entries)
