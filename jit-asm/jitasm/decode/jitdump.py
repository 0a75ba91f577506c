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

X86_64, ARM64 = "x86-64", "arm64"
MAX_RECORD_BYTES = 16 << 20
#: Decoding takes about 80 bytes of memory for each byte of an object.
MAX_CODE_BYTES = 4 << 20
MAX_INPUT_BYTES = 4 << 30

_MAGIC = 0x4A695444
MACHINES = {62: X86_64, 183: ARM64}
_OTHER_MACHINES = {
    3: "32-bit x86",
    8: "MIPS",
    21: "POWER",
    22: "s390",
    40: "32-bit ARM",
    243: "RISC-V",
}
_HEADER = struct.Struct("<IIIIIIQQ")
_RECORD = struct.Struct("<IIQ")
_LOAD = struct.Struct("<IIQQQQ")
_CODE_LOAD, _CODE_DEBUG_INFO = 0, 2


class Blob(NamedTuple):
    """One code object."""

    name: str
    address: int
    code: bytes
    #: CLOCK_MONOTONIC nanoseconds from which it was at that address.
    timestamp: int = 0


class Reader:
    """Iterates once over the code in a plain, xz or gzip file.

    Reading ends at the first record that is cut or makes no sense; `problem` then says what was wrong.
    """

    def __init__(self, source: Path | BinaryIO) -> None:
        self.problem: str | None = None
        self._name = str(source) if isinstance(source, Path) else "the input"
        self._position = 0
        self._debug_info = b""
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

    def _read_header(self) -> str:
        data = self._read(_HEADER.size)
        if not data:
            raise CaptureError(
                f"{self._name}: {self.problem or 'the file is empty'}. Give a jitdump file."
            )
        if re.match(rb"(0x)?[0-9a-fA-F]+ (0x)?[0-9a-fA-F]+ ", data):
            raise CaptureError(
                f"{self._name} is a perf map, which has names but no machine code. "
                "Give a jitdump, such as the jit-PID.dump of V8's --perf-prof."
            )
        if data[:4] == _MAGIC.to_bytes(4, "big"):
            raise CaptureError(
                f"{self._name} is from a big-endian machine. Only x86-64 and ARM64 are supported."
            )
        if not _MAGIC.to_bytes(4, "little").startswith(data[:4]):
            raise CaptureError(f"{self._name} is not a jitdump: it lacks the magic number.")
        _, _, size, machine, *_ = _HEADER.unpack(data.ljust(_HEADER.size, b"\0"))
        rest = size - _HEADER.size
        if len(data) < _HEADER.size or not 0 <= rest <= 4096 or len(self._read(rest)) < rest:
            raise CaptureError(
                f"{self._name} is a jitdump whose header is cut or damaged. Capture it again."
            )
        if machine not in MACHINES:
            name = _OTHER_MACHINES.get(machine, f"ELF machine {machine}")
            raise CaptureError(
                f"{self._name} is for another architecture, {name}. Only x86-64 and ARM64 are supported."
            )
        return MACHINES[machine]

    def __iter__(self) -> Iterator[Blob]:
        while not self.problem and (head := self._read(_RECORD.size)):
            where = f"the record at byte {self._position - len(head)}"
            if len(head) < _RECORD.size:
                self.problem = f"{where} is cut"
                return
            kind, size, timestamp = _RECORD.unpack(head)
            if not _RECORD.size <= size <= MAX_RECORD_BYTES:
                self.problem = f"{where} claims {size} bytes; a record has 16 bytes to {MAX_RECORD_BYTES >> 20} MiB"
            elif len(body := self._read(size - _RECORD.size)) < size - _RECORD.size:
                self.problem = (
                    self.problem
                    or f"{where} is cut: it claims {size} bytes and has {len(head) + len(body)}"
                )
            elif kind == _CODE_DEBUG_INFO:  # It describes the code of the next record.
                self._debug_info = body
            elif kind == _CODE_LOAD:
                if blob := _blob(body, timestamp):
                    if len(blob.code) > MAX_CODE_BYTES:
                        limit = f"the limit for one function is {MAX_CODE_BYTES >> 20} MiB"
                        raise CaptureError(
                            f"{self._name}: {where} has {len(blob.code):,} bytes of code, and {limit}."
                        )
                    yield blob
                    self._debug_info = b""
                else:
                    self.problem = f"{where} has a name or code that does not fit in it"


def _decompressed(raw: BinaryIO) -> BinaryIO:
    buffered = (
        raw if isinstance(raw, io.BufferedReader) else io.BufferedReader(cast(io.RawIOBase, raw))
    )
    start = buffered.peek(6)
    if start.startswith(b"\xfd7zXZ\0"):
        return cast(BinaryIO, lzma.LZMAFile(buffered))
    return cast(
        BinaryIO, gzip.GzipFile(fileobj=buffered) if start.startswith(b"\x1f\x8b") else buffered
    )


def _blob(body: bytes, timestamp: int) -> Blob | None:
    name_end = body.find(b"\0", _LOAD.size)
    if name_end < 0:
        return None
    _, _, _, address, size, _ = _LOAD.unpack_from(body)
    if size > len(body) - name_end - 1 or address + size >= 1 << 64:
        return None
    name = body[_LOAD.size : name_end][:1000].decode(errors="replace")
    return Blob(name, address, body[name_end + 1 : name_end + 1 + size], timestamp)


def write(
    stream: BinaryIO, blobs: Iterable[Blob], architecture: str = X86_64, pid: int = 0
) -> None:
    machine = next(number for number, name in MACHINES.items() if name == architecture)
    stream.write(_HEADER.pack(_MAGIC, 1, _HEADER.size, machine, 0, pid, 0, 0))
    for index, blob in enumerate(blobs):
        load = _LOAD.pack(pid, pid, blob.address, blob.address, len(blob.code), index)
        body = load + blob.name.encode() + b"\0" + blob.code
        stream.write(_RECORD.pack(_CODE_LOAD, _RECORD.size + len(body), blob.timestamp) + body)
