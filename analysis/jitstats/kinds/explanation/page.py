"""Puts an explanation's sections in order. A page adds figures, and each function's code."""

from collections.abc import Mapping, Sequence

from jitstats.kinds.explanation import figures, names, sentences, tables
from jitstats.kinds.explanation.document import ExplanationDocument, SubtestCost
from jitstats.kinds.explanation.record import CodeLine, Explanation, ProfiledFunction
from jitstats.render.drawing import Drawing
from jitstats.render.sections import Answer, Detail, Gallery, Heading, Listing, Section, as_detail

#: A function with more lines of code is shown only around its sequences and its samples.
_MOST_LINES = 120
_LINES_AROUND = 2
_SKID = "A profiler sample usually lands just after the slow instruction."


def _excerpt(code: Sequence[CodeLine]) -> list[CodeLine | None]:
    """Returns the lines to show, with one None for each run of lines that is left out."""
    if len(code) <= _MOST_LINES:
        return list(code)
    kept: set[int] = set()
    for number, line in enumerate(code):
        if line.mark or line.samples:
            kept.update(range(number - _LINES_AROUND, number + _LINES_AROUND + 1))
    excerpt: list[CodeLine | None] = []
    for number, line in enumerate(code):
        if number in kept:
            excerpt.append(line)
        elif number == 0 or number - 1 in kept:
            excerpt.append(None)
    return excerpt


def _listed(line: CodeLine | None) -> tuple[str, bool]:
    """Returns the text of a line of machine code, and whether it is marked."""
    if not line:
        return "            …", False
    text = f"{line.samples or '':>4} {line.offset:5x}  {line.text}"
    if line.mark:
        return f"{text}  ; {line.mark}", True
    return text, False


def _listings(function: ProfiledFunction) -> list[Listing]:
    listings = []
    if function.source:
        numbered = enumerate(function.source, start=function.line)
        source = [(f"{number:5d}  {line}", False) for number, line in numbered]
        listings.append(Listing("Source code", source))
    if function.code:
        caption = f"{function.tier} code from one process (samples, offset, instruction). {_SKID}"
        listings.append(Listing(caption, [_listed(line) for line in _excerpt(function.code)]))
    return listings


def _code_by_subtest(
    explanation: Explanation, document: ExplanationDocument
) -> dict[str, list[Gallery]]:
    """Returns the source and the machine code of each subtest's top functions."""
    stored = {subtest.name: subtest.functions for subtest in explanation.subtests}
    code = {}
    for subtest in document["subtests"]:
        galleries = []
        for function in subtest["functions"][: document["top"]]:
            if listings := _listings(stored[subtest["name"]][function["key"]]):
                title = f"Source and machine code of {function['name']} ({names.place(function)})"
                galleries.append(Gallery((), listings, title))
        code[subtest["name"]] = galleries
    return code


def _subtest_sections(
    document: ExplanationDocument, subtest: SubtestCost, code: Sequence[Gallery]
) -> list[Section]:
    heading = Heading(subtest["name"] if len(document["subtests"]) > 1 else "Functions")
    advice = sentences.advice(subtest)
    its_tables = tables.subtest_tables(document, subtest)
    if document["total"]:  # The table by subtest has the answer for each, so all this is detail.
        advice = [Detail(line) for line in [sentences.verdict(document, subtest), *advice]]
        its_tables = [as_detail(table) for table in its_tables]
    remarks = sentences.subtest_remarks(document, subtest)
    return [heading, *advice, *its_tables[:1], *code, *its_tables[1:], *remarks]


def _sections(
    document: ExplanationDocument,
    drawings: Sequence[Drawing],
    code: Mapping[str, Sequence[Gallery]],
) -> list[Section]:
    subtests = document["subtests"]
    sections: list[Section] = []
    if total := sentences.total_verdict(document):
        sections.append(Answer(total))
    else:
        sections += [Answer(sentences.verdict(document, subtest)) for subtest in subtests]
    sections += sentences.introduction(document)
    sections += [Gallery(drawings), *tables.total_tables(document)]
    for subtest in subtests:
        sections += _subtest_sections(document, subtest, code.get(subtest["name"], []))
    return [*sections, Heading("Notes"), *sentences.remarks(document)]


def terminal_sections(document: ExplanationDocument) -> list[Section]:
    return _sections(document, drawings=[], code={})


def page_sections(explanation: Explanation, document: ExplanationDocument) -> list[Section]:
    code = _code_by_subtest(explanation, document)
    sections = _sections(document, figures.by_class_and_tier(document), code)
    patched = [tables.patched_sites(subtest) for subtest in document["subtests"]]
    patched = [table for table in patched if table.rows]
    if patched:
        sections += [Heading("For hardware architects"), Gallery(figures.detectors(document))]
        sections += patched
    return sections
