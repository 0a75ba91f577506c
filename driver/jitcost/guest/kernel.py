"""A kernel that a guest boots, with its modules."""

import gzip
import lzma
import os
import re
import struct
import zlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import pyarrow

from jitcost.core.errors import BadInput
from jitcost.core.fingerprint import Fingerprint
from jitcost.setup import cache, kernels

# The offsets of fields in an image's header, with their names in the x86 boot protocol.
_SETUP_SECTS = 0x1F1
_HEADER = 0x202
_KERNEL_VERSION = 0x20E
_XLOADFLAGS = 0x236
_PAYLOAD_OFFSET = 0x248
_HEADER_MAGIC = b"HdrS"
_XLF_KERNEL_64 = 1
_SECTOR_BYTES = 512
#: This much of an image holds its header and its version.
_HEADER_BYTES = 1 << 16
#: A version's text has the release, who built it, and the build.
_VERSION = re.compile(r"(\S+) \(.*?\) (#.*)")
#: uname cuts each of its fields to this length.
_UNAME_CHARACTERS = 64

#: The ELF note with the entry at which QEMU can start a kernel that is unpacked already.
_PVH_NOTE = re.compile(rb"\x04\0\0\0[\x04\x08]\0\0\0\x12\0\0\0Xen\0")
_MODULE_FILE = re.compile(r"([\w-]+)\.ko(\.(xz|gz|zst))?")
_MODULE_DEPENDS = re.compile(rb"\0depends=([\w,-]*)\0")
_GZIP_MAGIC = b"\x1f\x8b"


def _unzstd(data: bytes) -> bytes:
    return bytes(pyarrow.input_stream(pyarrow.py_buffer(data), "zstd").read())


#: The function that decompresses some data, by the first two bytes of that data.
_UNPACKERS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\xfd7": lzma.decompress,
    _GZIP_MAGIC: gzip.decompress,
    b"\x28\xb5": _unzstd,
}


def _unpacked(data: bytes, file: Path) -> bytes:
    """Returns the data of `file` decompressed, or as it is if no known compression applies."""
    unpack = _UNPACKERS.get(data[:2])
    if not unpack:
        return data
    try:
        return unpack(data)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise BadInput(
            f"{file} is damaged: it cannot be decompressed ({error}). Fetch or build it again."
        ) from None


def _beginning(file: Path) -> bytes:
    if not file.is_file():
        fault = "is not a file" if file.exists() else "does not exist"
        raise BadInput(f"{file} {fault}. Check --kernel.")
    if not os.access(file, os.R_OK):
        raise BadInput(
            f"{file} is not readable by you. Give a readable copy, or the distribution's package."
        )
    with file.open("rb") as stream:
        return stream.read(_HEADER_BYTES)


def _version_in(header: bytes) -> re.Match[str] | None:
    """Returns the version that a header states, unless it is not that of an x86-64 kernel."""
    if not header.startswith(_HEADER_MAGIC, _HEADER) or not header[_XLOADFLAGS] & _XLF_KERNEL_64:
        return None
    (offset,) = struct.unpack_from("<H", header, _KERNEL_VERSION)
    text = header[_SECTOR_BYTES + offset :].partition(b"\0")[0]
    return _VERSION.fullmatch(text.decode(errors="replace"))


def _dependencies(module: bytes) -> list[str]:
    match = _MODULE_DEPENDS.search(module)
    return match[1].decode().replace("-", "_").split(",") if match else []


class Kernel:
    """Reads a kernel's image, and finds the modules that belong to it."""

    def __init__(self, image: Path) -> None:
        self.image = image
        header = _beginning(image).ljust(_HEADER_BYTES, b"\0")
        version = _version_in(header)
        if not version:
            raise BadInput(
                f"{image} is not an x86-64 Linux kernel. --kernel takes an image, such as vmlinuz "
                "or arch/x86/boot/bzImage, or a distribution's package: .deb, .rpm or .pkg.tar.zst."
            )
        #: What `uname -r` gives.
        self.release = version[1]
        #: What `uname -v` gives.
        self.build = version[2][:_UNAME_CHARACTERS].strip()
        offset, length = struct.unpack_from("<II", header, _PAYLOAD_OFFSET)
        start = (header[_SETUP_SECTS] + 1) * _SECTOR_BYTES + offset
        #: Where the compressed kernel lies in the image.
        self._payload = slice(start, start + length)
        if image.stat().st_size < start + length:
            raise BadInput(
                f"{image} is truncated: it is shorter than its header says. "
                "Fetch or build it again."
            )
        self.fingerprint = Fingerprint([image])

    @classmethod
    def given(cls, names: Sequence[str], *, install: bool) -> list["Kernel"]:
        """Returns the kernels in those images and packages. Without any, it sets one up.

        Several packages may be parts of one kernel.
        """
        files = [Path(name) for name in names]
        images = []
        unpacked_parts: set[Path] = set()
        for place, file in enumerate(files):
            is_package = _beginning(file).startswith(kernels.PACKAGE_SIGNS)
            is_repeated = file in files[:place]
            if not is_package:
                images.append(file)
            elif file not in unpacked_parts or is_repeated:
                parts = kernels.parts_of(file, files)
                unpacked_parts.update(parts)
                images.append(kernels.from_packages(parts, install=install))
        if not images:
            images.append(kernels.default(install=install))
        return [cls(image) for image in images]

    @cached_property
    def for_emulator(self) -> Path:
        """The kernel decompressed, if it can start that way, and otherwise its image.

        Half of an emulated boot would go into decompression.
        """

        def make(build: cache.Build) -> None:
            payload = self.image.read_bytes()[self._payload]
            # Its last four bytes are the unpacked size, which only gzip counts as its own.
            if not payload.startswith(_GZIP_MAGIC):
                payload = payload[:-4]
            elf = _unpacked(payload, self.image)
            if elf.startswith(b"\x7fELF") and _PVH_NOTE.search(elf):
                (build.folder / "vmlinux").write_bytes(elf)

        key = f"vmlinux-{self.fingerprint.sha256[:12]}"
        vmlinux = cache.ensure(key, f"Linux {self.release}", make) / "vmlinux"
        return vmlinux if vmlinux.exists() else self.image

    def _modules_folder(self) -> Path | None:
        """Returns the build tree that the image lies in, or else the release's module folder."""
        ancestors = self.image.resolve().parents
        for folder in ancestors:
            if (folder / "modules.order").exists():
                return folder
        for folder in ancestors:
            for modules in (folder / "lib/modules", folder / "usr/lib/modules"):
                if (modules / self.release).is_dir():
                    return modules / self.release
        return None

    @cached_property
    def _module_files(self) -> dict[str, Path]:
        folder = self._modules_folder()
        if not folder:
            return {}
        files = {}
        for file in folder.glob("**/*.ko*"):
            if match := _MODULE_FILE.fullmatch(file.name):
                files[match[1].replace("-", "_")] = file
        return files

    def modules(self, names: Sequence[str]) -> dict[str, bytes]:
        """Returns the code of those modules, each after the ones that it depends on.

        A module that has no file is left out. It is built in, or lacking.
        """
        ordered: dict[str, bytes] = {}
        for name in names:
            file = self._module_files.get(name)
            if file and name not in ordered:
                code = _unpacked(file.read_bytes(), file)
                ordered |= self.modules(_dependencies(code))
                ordered[name] = code
        return ordered
