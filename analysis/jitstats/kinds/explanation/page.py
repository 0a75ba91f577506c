"""What the page of an explanation adds to its tables: the figures, and each function's source and code."""

from collections.abc import Mapping, Sequence

from jitstats.kinds.explanation import figures, tables
from jitstats.kinds.explanation.document import Document
from jitstats.kinds.explanation.record import CodeLine, Explanation, Function
from jitstats.render.drawing import Drawing
from jitstats.render.sections import (
    Answer,
    Detail,
    Gallery,
    Heading,
    Listing,
    Section,
    as_detail,
)

#: A longer function is shown only around its sequences and its samples.
_WHOLE, _AROUND = 120, 2
_SKID = "A sample lands just after the instruction that was slow."


def _excerpt(code: Sequence[CodeLine]) -> list[CodeLine | None]:
    """None stands for lines that are left out."""
    notable = [
        at for at, line in enumerate(code) if line.mark or line.samples or len(code) <= _WHOLE
    ]
    kept = {near for at in notable for near in range(at - _AROUND, at + _AROUND + 1)}
    return [
        line if at in kept else None
        for at, line in enumerate(code)
        if at in kept or at - 1 in kept or not at
    ]


def _listings(function: Function) -> list[Listing]:
    source = [
        (f"{function.line + at:5d}  {line}", False) for at, line in enumerate(function.source)
    ]
    code = []
    for line in _excerpt(function.code):
        if not line:
            code.append(("            …", False))
            continue
        text = f"{line.samples or '':>4} {line.offset:5x}  {line.text}"
        code.append((f"{text}  ; {line.mark}", True) if line.mark else (text, False))
    about = f"Its {function.tier} code in one process: samples, offset, instruction. {_SKID}"
    return [
        each
        for each in (Listing("The source, from its first line", source), Listing(about, code))
        if each.lines
    ]


def page_sections(explanation: Explanation, document: Document) -> list[Section]:
    stored = {subtest.name: subtest.functions for subtest in explanation.subtests}
    code: dict[str, list[Gallery]] = {}
    for subtest in document["subtests"]:
        own = code[subtest["name"]] = []
        for each in subtest["functions"][: document["top"]]:
            if listings := _listings(stored[subtest["name"]][each["key"]]):
                title = f"Source and machine code of {each['name']} ({tables.place(each)})"
                own.append(Gallery((), listings, title))
    sections = answer_sections(document, figures.by_class_and_tier(document), code)
    detectors = figures.detectors(document)
    patched = [
        tables.sites(subtest["name"], subtest["what_if"]) for subtest in document["subtests"]
    ]
    if patched := [table for table in patched if table.rows]:
        sections += [Heading("For hardware architects"), Gallery(detectors), *patched]
    return sections


def answer_sections(
    document: Document,
    figures: Sequence[Drawing] = (),
    code: Mapping[str, Sequence[Gallery]] | None = None,
) -> list[Section]:
    """`code` has the listings of each subtest's functions, which follow its first table."""

    total, subtests = tables.total_verdict(document), document["subtests"]
    verdicts = {subtest["name"]: tables.verdict(document, subtest) for subtest in subtests}
    sections: list[Section] = [
        *map(Answer, total or verdicts.values()),
        *tables.introduction(document),
    ]
    sections += [Gallery(figures), *tables.total_tables(document)]
    for subtest in subtests:
        name, own = subtest["name"], tables.subtest_tables(document, subtest)
        sections.append(Heading(name if len(subtests) > 1 else "Functions"))
        advice = tables.advice(subtest)
        if total:  # The table by subtest has the answer for each.
            advice, own = (
                list(map(Detail, [verdicts[name], *advice])),
                list(map(as_detail, own)),
            )
        sections += [*advice, *own[:1], *(code or {}).get(name, ()), *own[1:]]
        sections += tables.subtest_remarks(document, subtest)
    return [*sections, Heading("Notes"), *tables.remarks(document)]
