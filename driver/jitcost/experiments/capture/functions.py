"""Finds and lists the machine code of one function in jitdump files, for `asm --function`."""

from collections.abc import Sequence
from pathlib import Path

from jitasm.decode import jitdump
from jitasm.decode.assembly import COMMENT
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import Function, function_of, nearest
from jitasm.decode.tiers import OPTIMISING, tier_of
from jitasm.naming.listing import listing
from jitasm.naming.source_lines import Lines, line_at
from jitcost.core.errors import BadInput
from jitstats.kinds.capture.document import Listed, ListedLine
from jitstats.kinds.capture.listings import region
from jitstats.kinds.common.titles import source_place

_FILES_IN_MESSAGE = 3
_INSTRUCTION_COLUMNS = 44


def _rank(blob: Blob) -> tuple[bool, bool]:
    """Ranks optimised code first, and then any other code that is the function's own."""
    tier = tier_of(blob.name)
    is_own_code = not tier.endswith("IC") and tier != "Interpreter"
    return tier in OPTIMISING, is_own_code


def _listed(file: Path, function: Function, blob: Blob, lines: Lines, architecture: str) -> Listed:
    disassembly = listing(blob, architecture)
    source_lines = lines.entries()
    code: list[ListedLine] = []
    for offset, text, kind in disassembly.lines:
        source = line_at(source_lines, offset)
        place = f"{source.file}:{source.line}" if source else None
        code.append({"offset": offset, "text": text, "class": kind or None, "source": place})
    return {
        "capture": str(file),
        "name": function.name,
        "file": function.file,
        "line": function.line,
        "column": function.column,
        "tier": tier_of(blob.name),
        "address": hex(blob.address),
        "classes": disassembly.classes,
        "directives": list(disassembly.directives),
        "code": code,
    }


def _search(file: Path, name: str) -> tuple[list[Listed], set[str]]:
    """Returns the listings of that name in one file, and the names of all its functions."""
    names = set()
    best: dict[tuple[Function, int | None], tuple[Blob, Lines]] = {}
    with jitdump.Reader(file) as reader:
        for blob in reader:
            function = function_of(blob.name)
            if not function:
                continue
            names.add(function.name)
            if function.name != name:
                continue
            wasm_address = blob.address if tier_of(blob.name) == "Wasm" else None
            earlier = best.get((function, wasm_address))
            if not earlier or _rank(blob) >= _rank(earlier[0]):
                best[function, wasm_address] = blob, Lines(reader, blob)
    listings = [
        _listed(file, function, blob, lines, reader.architecture)
        for (function, _), (blob, lines) in best.items()
    ]
    return listings, names


def find(files: Sequence[Path], name: str) -> list[Listed]:
    """Lists, in each file, the last code of the highest tier of each function with that name.

    A wasm function has every copy listed: nothing tells its tiers apart, or the modules that have
    that index.
    """
    listings = []
    known: set[str] = set()
    for file in files:
        in_file, names = _search(file, name)
        listings += in_file
        known |= names
    if not listings:
        places = ", ".join(map(str, files[:_FILES_IN_MESSAGE]))
        if len(files) > _FILES_IN_MESSAGE:
            places += ", ..."
        raise BadInput(f'no function "{name}" has machine code in {places}. {nearest(name, known)}')
    return listings


def _line_as_text(line: ListedLine) -> str:
    text = f"{line['text']:<{_INSTRUCTION_COLUMNS}}  {COMMENT} {line['offset']:x}"
    if line["class"]:
        text += f"  <- {line['class']} {line['source'] or ''}".rstrip()
    return text


def as_text(listings: Sequence[Listed]) -> list[str]:
    """Returns the lines of those listings as assembly, with a comment at each guard."""
    lines = []
    for listed in listings:
        counts = [f"{count} {kind}" for kind, count in listed["classes"].items()]
        classes = ", ".join(counts) or "no sequences"
        place = source_place(listed["file"], listed["line"], listed["column"])
        heading = f"{listed['capture']}: {listed['name']} ({place}), {listed['tier']}: {classes}"
        code = [_line_as_text(line) for line in listed["code"]]
        lines += region(heading, [*listed["directives"], *code])
    return lines
