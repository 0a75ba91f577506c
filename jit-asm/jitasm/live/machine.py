"""Which instruction set a process's program has. Under an emulator that is not the one of the process itself."""

import os
from pathlib import Path
from typing import NamedTuple

from jitasm.decode.jitdump import MACHINES
from jitasm.live.memory import mappings


class Machine(NamedTuple):
    architecture: str
    #: The file of the program, and not of its emulator.
    program: str
    emulated: bool


def architecture_of(file: str) -> str | None:
    """None for what is no program or library, or is gone. A device is not opened."""
    if not (Path(file).is_file() and os.access(file, os.R_OK)):
        return None
    with open(file, "rb") as stream:
        header = stream.read(20)
    number = int.from_bytes(header[18:], "little")
    return MACHINES.get(number, f"ELF machine {number}") if header.startswith(b"\x7fELF") else None


def machine_of(pid: int) -> Machine:
    """An emulator shows by the foreign program that it maps. QEMU can also emulate the machine that it runs on."""
    executable = os.readlink(link := f"/proc/{pid}/exe")
    own, is_qemu = architecture_of(link) or "unknown", Path(executable).name.startswith("qemu-")
    files = dict.fromkeys(each.file for each in mappings(pid) if each.file.startswith("/"))
    # Newer versions of QEMU map libraries below the program, so the order of addresses does not tell them apart.
    for file in sorted(files, key=lambda each: ".so" in Path(each).suffixes):
        if file != executable and (found := architecture_of(file)) and (found != own or is_qemu):
            return Machine(found, file, True)
    return Machine(own, executable, False)
