"""What a guest starts with: jitcost's static programs, and the archive that holds them."""

import stat
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from jitcost.core.paths import ROOT
from jitcost.setup import cache, system
from jitcost.workloads import micro

_SOURCES = ROOT / "driver" / "guest"


def programs(*, install: bool) -> Path:
    """The folder with init, micro and files."""
    recipes = {
        "init": [_SOURCES / "init.c"],
        "micro": sorted(micro.SOURCES.glob("*.c")),
        "files": [_SOURCES / "files.c", micro.SOURCES / "main.c"],
    }

    def make(build: cache.Build) -> None:
        system.require_programs(["cc"], "guest", install=install)
        if "/" not in build.attempt(["cc", "-print-file-name=libc.a"]).stdout:
            system.require(["libc.a"], "guest", install=install)
        for name, files in recipes.items():
            build.run(["cc", "-O2", "-static", "-s", "-pthread", "-o", name, *files])

    sources = sorted([*_SOURCES.iterdir(), *micro.SOURCES.iterdir()])
    key = cache.digest(*(file.read_text(encoding="utf-8") for file in sources))
    return cache.ensure(f"guest-{key}", "the guests' programs", make)


def _entry(name: str, mode: int, data: bytes = b"") -> bytes:
    fields = (0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
    header = b"070701" + b"".join(b"%08x" % field for field in fields) + name.encode() + b"\0"
    return b"".join(part + bytes(-len(part) % 4) for part in (header, data))


def archive(files: Mapping[str, bytes]) -> bytes:
    """In cpio's "newc" format, which is the one that the kernel reads."""
    folders = sorted({str(folder) for name in files for folder in PurePosixPath(name).parents[:-1]})
    entries = [_entry(name, stat.S_IFDIR | 0o755) for name in folders]
    entries += [_entry(name, stat.S_IFREG | 0o755, data) for name, data in files.items()]
    return b"".join([*entries, _entry("TRAILER!!!", 0)])
