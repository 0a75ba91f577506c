"""What a guest boots: a kernel with its modules, and the archive of jitcost's static programs."""

import gzip
import lzma
import os
import re
import stat
import struct
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

import pyarrow

from jitcost.core.errors import BadInput
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.paths import ROOT
from jitcost.setup import cache, kernels, system
from jitcost.workloads import micro


def _unzstd(data: bytes) -> bytes:
    return bytes(pyarrow.input_stream(pyarrow.py_buffer(data), "zstd").read())


#: By how their data begins.
_UNPACKERS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\xfd7": lzma.decompress,
    b"\x1f\x8b": gzip.decompress,
    b"\x28\xb5": _unzstd,
}
#: The ELF note with the entry at which QEMU can start a kernel that is unpacked already.
_PVH_NOTE = re.compile(rb"\x04\0\0\0[\x04\x08]\0\0\0\x12\0\0\0Xen\0")
_HEADER_BYTES = 1 << 16


def _unpacked(data: bytes, file: Path) -> bytes:
    """As it is, if it is not compressed in a known way."""
    try:
        return _UNPACKERS.get(data[:2], bytes)(data)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise BadInput(
            f"{file} is damaged: it cannot be decompressed ({error}). Fetch or build it again."
        ) from None


def _beginning(file: Path) -> bytes:
    if not file.is_file():
        raise BadInput(
            f"{file} {'is not a file' if file.exists() else 'does not exist'}. Check --kernel."
        )
    if not os.access(file, os.R_OK):
        raise BadInput(
            f"{file} is not readable by you. Give a readable copy, or the distribution's package."
        )
    with file.open("rb") as stream:
        return stream.read(_HEADER_BYTES)


class Kernel:
    def __init__(self, image: Path) -> None:
        """The fields are those of the x86 boot protocol."""
        self.image, header = image, _beginning(image).ljust(_HEADER_BYTES, b"\0")
        text = header[0x200 + int.from_bytes(header[0x20E:0x210], "little") :].partition(b"\0")[0]
        version = re.fullmatch(r"(\S+) \(.*?\) (#.*)", text.decode(errors="replace"))
        if header[0x202:0x206] != b"HdrS" or not version or not header[0x236] & 1:
            raise BadInput(
                f"{image} is not an x86-64 Linux kernel. --kernel takes an image, such as vmlinuz or "
                "arch/x86/boot/bzImage, or a distribution's package: .deb, .rpm or .pkg.tar.zst."
            )
        #: What uname gives with -r and with -v.
        self.release, self.build = version[1], version[2][:64].strip()
        offset, self._packed_bytes = struct.unpack_from("<II", header, 0x248)
        self._packed_at = (header[0x1F1] + 1) * 512 + offset
        if image.stat().st_size < self._packed_at + self._packed_bytes:
            raise BadInput(
                f"{image} is cut short: its header promises more. Fetch or build it again."
            )
        self.fingerprint = Fingerprint([image])

    @classmethod
    def given(cls, names: Sequence[str], *, install: bool) -> list["Kernel"]:
        """Takes images and packages, of which several may be one kernel. Without a name, it sets one up."""
        files, images = list(map(Path, names)), list[Path]()
        taken: set[Path] = set()
        for at, file in enumerate(files):
            if not _beginning(file).startswith(kernels.PACKAGE_SIGNS):
                images.append(file)
            elif file not in taken or file in files[:at]:
                taken.update(parts := kernels.parts_of(file, files))
                images.append(kernels.from_packages(parts, install=install))
        return [cls(image) for image in images or [kernels.default(install=install)]]

    @cached_property
    def for_emulator(self) -> Path:
        """Half of an emulated boot goes into decompression, so that is done here, where the kernel allows it."""

        def make(build: cache.Build) -> None:
            packed = self.image.read_bytes()[self._packed_at :][: self._packed_bytes]
            # Its last four bytes are the unpacked size, which only gzip counts as its own.
            elf = _unpacked(packed if packed.startswith(b"\x1f\x8b") else packed[:-4], self.image)
            if elf.startswith(b"\x7fELF") and _PVH_NOTE.search(elf):
                (build.folder / "vmlinux").write_bytes(elf)

        elf = (
            cache.ensure(f"vmlinux-{self.fingerprint.sha256[:12]}", f"Linux {self.release}", make)
            / "vmlinux"
        )
        return elf if elf.exists() else self.image

    @cached_property
    def _modules(self) -> dict[str, Path]:
        """Those of a package, of an installed kernel, or of the build tree that the image lies in."""
        above = self.image.resolve().parents
        places = [
            top / lib / self.release for top in above for lib in ("lib/modules", "usr/lib/modules")
        ]
        places = [top for top in above if (top / "modules.order").exists()] + places
        files = next((place.glob("**/*.ko*") for place in places if place.is_dir()), ())
        names = ((re.fullmatch(r"([\w-]+)\.ko(\.(xz|gz|zst))?", file.name), file) for file in files)
        return {name[1].replace("-", "_"): file for name, file in names if name}

    def modules(self, names: Sequence[str]) -> dict[str, bytes]:
        """Those that it has, each after the ones that it depends on. The others are built in, or lacking."""
        found: dict[str, bytes] = {}
        for name in names:
            if name not in found and (file := self._modules.get(name)):
                code = _unpacked(file.read_bytes(), file)
                needs = b"".join(re.findall(rb"\0depends=([\w,-]*)\0", code)[:1]).decode()
                found |= self.modules(needs.replace("-", "_").split(",")) | {name: code}
        return found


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
