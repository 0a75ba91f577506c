"""Reads and writes perf's jitdump format, one record at a time. No size in a file is trusted."""

import gzip
import io
import lzma
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self, cast

from jitasm import CaptureError

X86_64 = "x86-64"
ARM64 = "arm64"
MAX_RECORD_BYTES = 16 << 20
#: Decoding takes about 80 bytes of memory for each byte of an object.
MAX_CODE_BYTES = 4 << 20
MAX_INPUT_BYTES = 4 << 30
_MAX_EXTRA_HEADER_BYTES = 4096
_MAX_NAME_BYTES = 1000

#: By ELF's number for the machine.
MACHINES = {62: X86_64, 183: ARM64}
_OTHER_MACHINES = {
    3: "32-bit x86",
    8: "MIPS",
    21: "POWER",
    22: "s390",
    40: "32-bit ARM",
    243: "RISC-V",
}
_SUPPORTED = "Only x86-64 and ARM64 are supported."

_MAGIC = 0x4A695444
_VERSION = 1
_XZ_MAGIC = b"\xfd7zXZ\0"
_GZIP_MAGIC = b"\x1f\x8b"
_PERF_MAP_LINE = re.compile(rb"(0x)?[0-9a-fA-F]+ (0x)?[0-9a-fA-F]+ ")
#: Magic, version, size, machine, padding, pid, timestamp and flags.
_HEADER = struct.Struct("<IIIIIIQQ")
#: Kind, size and timestamp.
_RECORD = struct.Struct("<IIQ")
#: Pid, tid, mapped address, code address, code size and index. The name and the code follow.
_LOAD = struct.Struct("<IIQQQQ")

# Kinds of record.
_CODE_LOAD = 0
_CODE_DEBUG_INFO = 2


class Blob(NamedTuple):
    """One code object."""

    name: str
    address: int
    code: bytes
    #: CLOCK_MONOTONIC nanoseconds from which it was at that address.
    timestamp: int = 0

    @property
    def end(self) -> int:
        """The address just past the code."""
        return self.address + len(self.code)


class Reader:
    """Iterates once over the code in a plain, xz or gzip file.

    Reading ends at the first record that is cut or makes no sense. `problem` then says why.
    """

    def __init__(self, source: Path | BinaryIO) -> None:
        self.problem: str | None = None
        #: The debug record of the code object that was just yielded. Empty if it has none.
        self.debug_info = b""
        self._name = str(source) if isinstance(source, Path) else "the input"
        self._position = 0
        with ExitStack() as files:
            try:
                raw = files.enter_context(source.open("rb")) if isinstance(source, Path) else source
                self._stream = files.enter_context(_decompressed(raw))
            except OSError as error:
                raise CaptureError(f"cannot read {source}: {error.strerror}.") from None
            self.architecture = self._read_header()
            self._files = files.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def _read(self, size: int) -> bytes:
        if self._position + size > MAX_INPUT_BYTES:
            raise CaptureError(
                f"{self._name} holds more than the limit of {MAX_INPUT_BYTES >> 30} GiB. Split it."
            )
        try:
            data = self._stream.read(size)
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            self.problem = f"it cannot be read past byte {self._position} ({error})"
            return b""
        self._position += len(data)
        return data

    def _require_magic(self, header: bytes) -> None:
        """Raises CaptureError, which says what the file is, unless it starts as a jitdump."""
        if not header:
            problem = self.problem or "the file is empty"
            raise CaptureError(f"{self._name}: {problem}. Give a jitdump file.")
        if _PERF_MAP_LINE.match(header):
            raise CaptureError(
                f"{self._name} is a perf map, which has names but no machine code. "
                "Give a jitdump, such as the jit-PID.dump of V8's --perf-prof."
            )
        magic = header[:4]
        if magic == _MAGIC.to_bytes(4, "big"):
            raise CaptureError(f"{self._name} is from a big-endian machine. {_SUPPORTED}")
        if not _MAGIC.to_bytes(4, "little").startswith(magic):
            raise CaptureError(f"{self._name} is not a jitdump: it lacks the magic number.")

    def _read_header(self) -> str:
        """Reads the file's header, and returns its architecture."""
        header = self._read(_HEADER.size)
        self._require_magic(header)
        damaged = (
            f"{self._name} is a jitdump whose header is truncated or damaged. Capture it again."
        )
        if len(header) < _HEADER.size:
            raise CaptureError(damaged)
        _, _, size, machine, *_ = _HEADER.unpack(header)
        extra = size - _HEADER.size
        if not 0 <= extra <= _MAX_EXTRA_HEADER_BYTES or len(self._read(extra)) < extra:
            raise CaptureError(damaged)
        if machine not in MACHINES:
            name = _OTHER_MACHINES.get(machine, f"ELF machine {machine}")
            raise CaptureError(f"{self._name} is for another architecture, {name}. {_SUPPORTED}")
        return MACHINES[machine]

    def _records(self) -> Iterator[tuple[str, int, int, bytes]]:
        """Yields each whole record's place in words, and its kind, timestamp and body."""
        while not self.problem:
            where = f"the record at byte {self._position}"
            head = self._read(_RECORD.size)
            if not head:
                return
            if len(head) < _RECORD.size:
                self.problem = f"{where} is truncated"
                return
            kind, size, timestamp = _RECORD.unpack(head)
            if not _RECORD.size <= size <= MAX_RECORD_BYTES:
                allowed = f"{_RECORD.size} bytes to {MAX_RECORD_BYTES >> 20} MiB"
                self.problem = f"{where} claims {size} bytes, but a record must have {allowed}"
                return
            body = self._read(size - _RECORD.size)
            present = len(head) + len(body)
            if present == size:
                yield where, kind, timestamp, body
            elif not self.problem:
                self.problem = f"{where} is truncated: it claims {size} bytes and has {present}"

    def __iter__(self) -> Iterator[Blob]:
        for where, kind, timestamp, body in self._records():
            if kind == _CODE_DEBUG_INFO:  # It describes the code of the next record.
                self.debug_info = body
            elif kind == _CODE_LOAD:
                blob = _parse_blob(body, timestamp)
                if blob is None:
                    self.problem = f"{where} has a name or code that does not fit in it"
                    return
                if len(blob.code) > MAX_CODE_BYTES:
                    raise CaptureError(
                        f"{self._name}: {where} has {len(blob.code):,} bytes of code, and "
                        f"the limit for one function is {MAX_CODE_BYTES >> 20} MiB."
                    )
                yield blob
                self.debug_info = b""


def _decompressed(raw: BinaryIO) -> BinaryIO:
    if isinstance(raw, io.BufferedReader):
        buffered = raw
    else:
        buffered = io.BufferedReader(cast(io.RawIOBase, raw))
    start = buffered.peek(len(_XZ_MAGIC))
    if start.startswith(_XZ_MAGIC):
        return cast(BinaryIO, lzma.LZMAFile(buffered))
    if start.startswith(_GZIP_MAGIC):
        return cast(BinaryIO, gzip.GzipFile(fileobj=buffered))
    return buffered


def _parse_blob(body: bytes, timestamp: int) -> Blob | None:
    """Returns the code object in a record's body, or None if its name or code does not fit."""
    name_end = body.find(b"\0", _LOAD.size)
    if name_end < 0:
        return None
    _, _, _, address, size, _ = _LOAD.unpack_from(body)
    code_start = name_end + 1
    if code_start + size > len(body) or address + size >= 1 << 64:
        return None
    name = body[_LOAD.size : name_end][:_MAX_NAME_BYTES].decode(errors="replace")
    return Blob(name, address, body[code_start : code_start + size], timestamp)


def write(
    stream: BinaryIO, blobs: Iterable[Blob], architecture: str = X86_64, pid: int = 0
) -> None:
    """Writes the code objects as a jitdump."""
    machine = next(number for number, name in MACHINES.items() if name == architecture)
    stream.write(_HEADER.pack(_MAGIC, _VERSION, _HEADER.size, machine, 0, pid, 0, 0))
    for index, blob in enumerate(blobs):
        load = _LOAD.pack(pid, pid, blob.address, blob.address, len(blob.code), index)
        body = load + blob.name.encode() + b"\0" + blob.code
        stream.write(_RECORD.pack(_CODE_LOAD, _RECORD.size + len(body), blob.timestamp) + body)
