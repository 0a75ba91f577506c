"""What the page of an explanation adds to its tables: the figures, and each function's source and code."""

import shlex
from collections.abc import Sequence

from jitstats._renderers import as_html
from jitstats._sections import Command, Gallery, Heading, Listing, Section, of_explanation
from jitstats.explanation import _figures, tables
from jitstats.explanation.document import Document
from jitstats.explanation.record import CodeLine, Explanation, Function

__all__ = ["html"]

#: A longer function is shown only around its sequences and its samples.
_WHOLE, _AROUND = 120, 2
_SKID = "A sample lands just after the instruction that was slow."


def _excerpt(code: Sequence[CodeLine]) -> list[CodeLine | None]:
    """None stands for lines that are left out."""
    notable = [at for at, line in enumerate(code) if line.mark or line.samples or len(code) <= _WHOLE]
    kept = {near for at in notable for near in range(at - _AROUND, at + _AROUND + 1)}
    return [line if at in kept else None for at, line in enumerate(code) if at in kept or at - 1 in kept or not at]


def _listings(function: Function) -> list[Listing]:
    source = [(f"{function.line + at:5d}  {line}", False) for at, line in enumerate(function.source)]
    code = []
    for line in _excerpt(function.code):
        if not line:
            code.append(("            …", False))
            continue
        text = f"{line.samples or '':>4} {line.offset:5x}  {line.text}"
        code.append((f"{text}  ; {line.mark}", True) if line.mark else (text, False))
    about = f"Its {function.tier} code in one process: samples, offset, instruction. {_SKID}"
    return [each for each in (Listing("The source, from its first line", source), Listing(about, code)) if each.lines]


def _sections(explanation: Explanation, document: Document) -> list[Section]:
    stored = {subtest.name: subtest.functions for subtest in explanation.subtests}
    code: dict[str, list[Gallery]] = {}
    for subtest in document["subtests"]:
        own = code[subtest["name"]] = []
        for each in subtest["functions"][: document["top"]]:
            if listings := _listings(stored[subtest["name"]][each["key"]]):
                title = f"Source and machine code of {each['name']} ({tables.place(each)})"
                own.append(Gallery((), listings, title))
    sections = of_explanation(document, _figures.by_class_and_tier(document), code)
    detectors = _figures.detectors(document)
    patched = [tables._sites(subtest["name"], subtest["what_if"]) for subtest in document["subtests"]]
    if patched := [table for table in patched if table.rows]:
        sections += [Heading("For hardware architects"), Gallery(detectors), *patched]
    return sections


def html(explanation: Explanation, document: Document) -> str:
    """Returns the page without its evidence, which `report` takes from the whole folder."""
    command = Command(shlex.join(["jitcost", *document["command"]]))
    return as_html(tables.subject(document), [*_sections(explanation, document), "To repeat it:", command])
