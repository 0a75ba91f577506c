"""Reads and writes another process's memory, through /proc."""

import errno
import os
from pathlib import Path
from typing import NamedTuple, Self

from jitasm import CaptureError
from jitasm.live.access import refused

#: Engines keep a type tag above an address, and flags below it.
_ADDRESS_BITS = (1 << 47) - 8


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    #: Empty for anonymous memory.
    file: str
    file_offset: int


def mappings(pid: int) -> list[Mapping]:
    try:
        lines = Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines()
    except PermissionError:
        raise refused("read the memory map of", pid) from None
    mapped = []
    for line in lines:
        span, permissions, offset, _, _, *name = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split("-"))
        file = name[0] if name else ""
        # The kernel calls whatever covers the program break "[heap]". That may be V8's code.
        if file.startswith(("[anon:", "[heap]")):
            file = ""
        mapped.append(Mapping(start, end, permissions, file, int(offset, 16)))
    return mapped


def program_counter(tid: int) -> int | None:
    """Returns where a thread stands, or None while it runs."""
    last = Path(f"/proc/{tid}/syscall").read_text().split()[-1]
    return None if last == "running" else int(last, 16)


class Memory:
    def __init__(self, pid: int, *, writable: bool = False) -> None:
        self.pid = pid
        try:
            self._file = os.open(f"/proc/{pid}/mem", os.O_RDWR if writable else os.O_RDONLY)
        except PermissionError:
            action = "write the memory of" if writable else "read the memory of"
            raise refused(action, pid) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self._file)

    def read(self, address: int, size: int) -> bytes:
        """Returns fewer bytes where nothing is mapped: a word may only look like a pointer."""
        try:
            return os.pread(self._file, size, address)
        except (OSError, OverflowError):
            return b""

    def number(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def follow(self, address: int, *offsets: int) -> int:
        """Follows the pointer at each offset in turn. Returns the end, or 0 if the chain breaks."""
        for offset in offsets:
            if not address:
                break
            address = self.number(address + offset) & _ADDRESS_BITS
        return address

    def write(self, address: int, data: bytes) -> None:
        try:
            written = os.pwrite(self._file, data, address)
        except OSError as error:
            if error.errno not in (errno.EIO, errno.EPERM, errno.EACCES):
                raise
            raise CaptureError(
                f"the kernel refused to let jitcost write to the code of process {self.pid}, "
                "which it started. Boot with proc_mem.force_override=always, or look for a "
                "security module that forbids it."
            ) from None
        if written != len(data):
            raise ProcessLookupError(errno.ESRCH, "the process died while its code was written")
