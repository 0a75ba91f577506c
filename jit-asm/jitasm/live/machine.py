"""Finds the instruction set of a process's program. Under an emulator it is not the process's."""

import os
from pathlib import Path
from typing import NamedTuple

from jitasm.decode.jitdump import MACHINES
from jitasm.live.memory import mappings

_ELF_MAGIC = b"\x7fELF"
#: Where an ELF header has its number for the machine.
_ELF_MACHINE = slice(18, 20)


class Machine(NamedTuple):
    architecture: str
    #: The file of the program, and not of its emulator.
    program: str
    emulated: bool


def architecture_of(file: str) -> str | None:
    """Returns the architecture of a program or a library.

    Returns None for any other file, and for one that is gone. A device is not opened.
    """
    if not Path(file).is_file() or not os.access(file, os.R_OK):
        return None
    with open(file, "rb") as stream:
        header = stream.read(_ELF_MACHINE.stop)
    if not header.startswith(_ELF_MAGIC):
        return None
    number = int.from_bytes(header[_ELF_MACHINE], "little")
    return MACHINES.get(number, f"ELF machine {number}")


def _is_library(file: str) -> bool:
    return ".so" in Path(file).suffixes


def machine_of(pid: int) -> Machine:
    """Returns what a process runs. An emulator shows by the foreign program that it maps."""
    link = f"/proc/{pid}/exe"
    executable = os.readlink(link)
    native = architecture_of(link) or "unknown"
    # QEMU can also emulate the machine that it runs on.
    is_qemu = Path(executable).name.startswith("qemu-")
    files = dict.fromkeys(mapping.file for mapping in mappings(pid))
    # Newer versions of QEMU map libraries below the program, so address order is no guide.
    for file in sorted(files, key=_is_library):
        if not file.startswith("/") or file == executable:
            continue
        architecture = architecture_of(file)
        if architecture and (architecture != native or is_qemu):
            return Machine(architecture, file, emulated=True)
    return Machine(native, executable, emulated=False)
