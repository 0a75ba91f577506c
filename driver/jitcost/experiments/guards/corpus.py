"""Turns the entries of prefs/guards.toml into the source code of probes."""

from collections.abc import Sequence
from typing import NamedTuple

from jitcost.study.mitigations import data

#: Each probe's code holds this constant plus the probe's number, and is found by it.
_FIRST_MARKER = 0x1C060100

_WASM_HEADER = b"\0asm\x01\0\0\0"
_I32_TO_I32 = "60017f017f"
_NO_LOCALS = b"\x00"
_I32_CONST = b"\x41"
_I32_XOR = b"\x73"
_END = b"\x0b"


class Probe(NamedTuple):
    name: str
    #: The table of prefs/guards.toml that holds it.
    kind: str
    marker: int
    #: A JavaScript expression, whose value is the function to call. It is null in a build that
    #: lacks the operation.
    source: str

    @property
    def is_wasm(self) -> bool:
        return self.kind in ("wasm", "wasm_feature")


def _script(
    marker: int, do: str, x: Sequence[str] = (), y: Sequence[str] = (), needs: str = "true"
) -> str:
    """Returns a JavaScript probe that evaluates `do`, with the next `x` and `y` in each call.

    The values take turns by moving between variables. Anything else would need inline caches of
    its own.
    """
    variables = ["sink"]
    moves = []
    for name, values in {"x": x, "y": y}.items():
        if not values:
            continue
        holders = [f"{name}{number}" for number in range(len(values))]
        for holder, value in zip(holders, values, strict=True):
            variables.append(f"{holder} = {value}")
        for target, source in zip([name, *holders], [*holders, name], strict=True):
            moves.append(f"{target} = {source};")
    statement = do if do.startswith("{") else f"sink = {do};"
    probe = f"function (i, beyond) {{ var x, y; {' '.join(moves)} {statement} return {marker}; }}"
    return f"({needs}) ? (function () {{ var {', '.join(variables)}; return {probe}; }})() : null"


def _with_size(content: bytes) -> bytes:
    """Puts the length before a part of a wasm module, which must be shorter than 128 bytes."""
    return bytes([len(content)]) + content


def _leb128(number: int) -> bytes:
    """Encodes a positive 32-bit number in five bytes of LEB128."""
    continued = [(number >> shift) & 0x7F | 0x80 for shift in (0, 7, 14, 21)]
    return bytes([*continued, number >> 28])


def _wasm_module(marker: int, body: str, memories: str = "01 0001", second_type: str = "") -> str:
    """Returns an expression for the bytes of a module. The arguments are in hexadecimal.

    Function 0 fills the table, and function 1 is the probe, whose instructions are `body`.
    """
    types = f"02 {_I32_TO_I32} {second_type}" if second_type else f"01 {_I32_TO_I32}"
    filler = bytes.fromhex("00 2000 0b")
    probe = _NO_LOCALS + bytes.fromhex(body) + _I32_CONST + _leb128(marker) + _I32_XOR + _END
    sections = {
        1: bytes.fromhex(types),
        3: bytes.fromhex("02 00 00"),  # The functions.
        4: bytes.fromhex("02 700008 6f0008"),  # The tables.
        5: bytes.fromhex(memories),
        7: b"\x01" + _with_size(b"probe") + b"\x00\x01",  # The export.
        9: bytes.fromhex("01 00 41000b 08") + bytes(8),  # The first table's elements.
        10: b"\x02" + _with_size(filler) + _with_size(probe),  # The code.
    }
    encoded = _WASM_HEADER
    for number, section in sections.items():
        encoded += bytes([number]) + _with_size(section)
    return f"new Uint8Array({list(encoded)})"


def _wasm(module: str) -> str:
    return f"new WebAssembly.Instance(new WebAssembly.Module({module})).exports.probe"


def _asm_js(marker: int, expression: str) -> str:
    """Returns an asm.js probe that evaluates the expression."""
    probe = f"function probe(i) {{ i = i | 0; return ({expression}) ^ {marker}; }}"
    module = f'"use asm"; var heap = new library.Int32Array(buffer); {probe} return probe;'
    arguments = "globalThis, null, new ArrayBuffer(65536)"
    return f"(function (library, foreign, buffer) {{ {module} }})({arguments})"


def all_probes() -> list[Probe]:
    probes: list[Probe] = []
    for kind, entries in data("guards").items():
        for name, entry in entries.items():
            marker = _FIRST_MARKER + len(probes)
            if kind in ("cached", "called"):
                source = _script(marker, **entry)
            elif kind == "wasm":
                source = _wasm(_wasm_module(marker, entry))
            elif kind == "wasm_feature":
                module = _wasm_module(marker, **entry)
                source = f"WebAssembly.validate({module}) ? {_wasm(module)} : null"
            else:
                source = _asm_js(marker, entry)
            probes.append(Probe(name, kind, marker, source))
    return probes
