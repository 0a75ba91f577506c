"""The functions in jitdump files: the code of one, for `asm --function`, and how all changed between two builds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from jitasm.decode import jitdump
from jitasm.decode.assembly import COMMENT
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import Function, function_of, nearest
from jitasm.decode.tiers import OPTIMISING, tier_of
from jitasm.naming.listing import listing
from jitasm.naming.source_lines import Lines, line_at
from jitcost.core.errors import BadInput
from jitcost.core.paths import HARNESS
from jitstats.kinds.capture.document import Listed, ListedLine
from jitstats.kinds.capture.listings import region
from jitstats.kinds.common.titles import source_place
from jitstats.store.format import CodeChange, FunctionChange


def _merit(blob: Blob) -> tuple[bool, bool]:
    tier = tier_of(blob.name)
    return tier in OPTIMISING, not tier.endswith("IC") and tier != "Interpreter"


def _listed(file: Path, function: Function, blob: Blob, lines: Lines, architecture: str) -> Listed:
    found, entries, code = listing(blob, architecture), lines.entries(), list[ListedLine]()
    for offset, text, mark in found.lines:
        source = line_at(entries, offset)
        place = f"{source.file}:{source.line}" if source else None
        code.append({"offset": offset, "text": text, "class": mark or None, "source": place})
    return {
        "capture": str(file),
        "name": function.name,
        "file": function.file,
        "line": function.line,
        "column": function.column,
        "tier": tier_of(blob.name),
        "address": hex(blob.address),
        "classes": found.classes,
        "directives": list(found.directives),
        "code": code,
    }


def find(files: Sequence[Path], name: str) -> list[Listed]:
    """In each file, for each function of that name, the last code of its highest tier.

    A wasm function has every copy listed: nothing tells its tiers apart, or the modules that have that index.
    """
    found, known = [], set()
    for file in files:
        best: dict[tuple[Function, int], tuple[Blob, Lines]] = {}
        with jitdump.Reader(file) as reader:
            for blob in reader:
                if function := function_of(blob.name):
                    known.add(function.name)
                    key = function, blob.address if tier_of(blob.name) == "Wasm" else 0
                    if function.name == name and (
                        key not in best or _merit(blob) >= _merit(best[key][0])
                    ):
                        best[key] = blob, Lines(reader, blob)
        found += [
            _listed(file, function, *code, reader.architecture)
            for (function, _), code in best.items()
        ]
    if not found:
        places = ", ".join(map(str, files[:3])) + ", ..." * (len(files) > 3)
        raise BadInput(f'no function "{name}" has machine code in {places}. {nearest(name, known)}')
    return found


def as_text(found: Sequence[Listed]) -> list[str]:
    lines = []
    for each in found:
        classes = (
            ", ".join(f"{count} {kind}" for kind, count in each["classes"].items())
            or "no sequences"
        )
        place = source_place(each["file"], each["line"], each["column"])
        code = []
        for line in each["code"]:
            mark = f"  <- {line['class']} {line['source'] or ''}".rstrip() if line["class"] else ""
            code.append(f"{line['text']:<44}  {COMMENT} {line['offset']:x}{mark}")
        heading = f"{each['capture']}: {each['name']} ({place}), {each['tier']}: {classes}"
        lines += region(heading, [*each["directives"], *code])
    return lines


_SHOWN = 10
#: The name, file and line. Versions count columns differently.
_Key = tuple[str, str, int]


def _sequences(files: Iterable[Path]) -> dict[_Key, Counter[str]]:
    found: dict[_Key, Counter[str]] = {}
    for file in files:
        last: dict[_Key, Blob] = {}
        with jitdump.Reader(file) as reader:
            for blob in reader:
                function = function_of(blob.name) if tier_of(blob.name) in OPTIMISING else None
                if function and not function.file.startswith(HARNESS):
                    last[function.name, function.file, function.line] = blob
        found |= {
            key: Counter(listing(blob, reader.architecture, text=False).classes)
            for key, blob in last.items()
        }
    return found


def change_between(arm: str, before: Iterable[Path], after: Iterable[Path]) -> CodeChange:
    """From the jitdump files of that arm in each build."""
    old, new = _sequences(before), _sequences(after)
    if not (both := sorted(old.keys() & new.keys())):
        return CodeChange(arm=arm, unavailable="no named function was optimised in both builds.")
    moved = {key: ((old[key] - new[key]) + (new[key] - old[key])).total() for key in both}
    most = [key for key in sorted(both, key=lambda key: -moved[key])[:_SHOWN] if moved[key]]
    return CodeChange(
        arm=arm,
        compared=len(both),
        unmatched=len(old.keys() ^ new.keys()),
        before=sum((old[key] for key in both), Counter[str]()),
        after=sum((new[key] for key in both), Counter[str]()),
        functions=[
            FunctionChange(name=key[0], file=key[1], line=key[2], before=old[key], after=new[key])
            for key in most
        ],
    )
