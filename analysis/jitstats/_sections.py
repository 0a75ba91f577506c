"""Every document as a list of sections: sentences, tables and figures, in the order in which they are read.

The renderers draw any such list. What only a page can hold is added in report/page.py and explanation/page.py.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from jitstats import capture_tables, tables
from jitstats.change import tables as change_tables
from jitstats.change import verdict
from jitstats.documents import Summary, _Detail
from jitstats.tables import Table, _DetailTable

if TYPE_CHECKING:
    from jitstats._simulation import Document as Simulated
    from jitstats.explanation.document import Document as Explained
    from jitstats.report.drawing import Drawing


class Heading(str):
    """This names the sections that follow it."""


class Answer(str):
    """This is the sentence that a document exists to say."""


class Command(str):
    """This is to be typed as it is."""


class Listing(NamedTuple):
    caption: str
    #: Each line comes with whether it is marked.
    lines: Sequence[tuple[str, bool]]


class Gallery(NamedTuple):
    """These stand side by side where there is room. With a title they are folded away, unless they are `unfolded`."""

    drawings: Sequence["Drawing"] = ()
    listings: Sequence[Listing] = ()
    title: str = ""
    unfolded: bool = False


#: Any other text is a remark, or a Caution.
Section = str | Table | Gallery


def without_details(sections: Sequence[Section]) -> list[Section]:
    """Returns the answer and what bears on it, which is all that a live command prints."""
    return [each for each in sections if not isinstance(each, _Detail | _DetailTable)]


def answer(summary: Summary) -> str:
    return verdict.answer(summary) if "change" in summary else tables.answer(summary)


def of_study(summary: Summary, figures: Sequence["Drawing"] = ()) -> list[Section]:
    sections: list[Section] = [Answer(answer(summary))]
    if "change" in summary:
        changes, remarks = change_tables.tables(summary), change_tables.remarks(summary)
        sections += [*changes[:1], *(line for line in remarks if line != sections[0]), *changes[1:]]
        sections.append(Heading("The cost after the change"))
    if "verdict" in summary:
        sections.insert(0, Answer(summary["verdict"]["sentence"]))
    costs = tables.study_tables(summary)
    return [*sections, Gallery(figures), *costs[:1], *tables.remarks(summary), *costs[1:]]


def of_study_in_a_terminal(summary: Summary) -> list[Section]:
    """The answer comes last, where a terminal leaves it in view."""
    costs, remarks = tables.study_tables(summary), tables.remarks(summary)
    if "change" not in summary:
        return [*costs, *remarks, Answer(tables.answer(summary))]
    return [
        *map(tables._as_detail, costs[:1]),
        *remarks,
        *change_tables.tables(summary)[::-1],
        *change_tables.remarks(summary),
    ]


def of_capture(document: capture_tables.Document, figures: Sequence["Drawing"] = ()) -> list[Section]:
    said: list[Section] = [Answer(capture_tables.answer(document)), Gallery(figures), *capture_tables.remarks(document)]
    return [*said, *capture_tables.tables(document)]


def of_simulation(document: "Simulated") -> list[Section]:
    from jitstats import _simulation_tables as simulated  # It brings SciPy, which a capture from files does not need.

    return [Answer(simulated.answer(document)), *simulated.tables(document), *simulated.remarks(document)]


def of_explanation(
    document: "Explained", figures: Sequence["Drawing"] = (), code: Mapping[str, Sequence[Gallery]] | None = None
) -> list[Section]:
    """`code` has the listings of each subtest's functions, which follow its first table."""
    from jitstats.explanation import tables as explained  # It brings SciPy, which a capture from files does not need.

    total, subtests = explained.total_verdict(document), document["subtests"]
    verdicts = {subtest["name"]: explained.verdict(document, subtest) for subtest in subtests}
    sections: list[Section] = [*map(Answer, total or verdicts.values()), *explained._introduction(document)]
    sections += [Gallery(figures), *explained.total_tables(document)]
    for subtest in subtests:
        name, own = subtest["name"], explained.subtest_tables(document, subtest)
        sections.append(Heading(name if len(subtests) > 1 else "Functions"))
        advice = explained._advice(subtest)
        if total:  # The table by subtest has the answer for each.
            advice, own = list(map(_Detail, [verdicts[name], *advice])), list(map(tables._as_detail, own))
        sections += [*advice, *own[:1], *(code or {}).get(name, ()), *own[1:]]
        sections += explained.subtest_remarks(document, subtest)
    return [*sections, Heading("Notes"), *explained.remarks(document)]
