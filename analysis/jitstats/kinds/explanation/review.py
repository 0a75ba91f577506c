"""What the review of an explanation says. It names functions, and holds none of their code."""

from dataclasses import replace

from jitstats.kinds.costs.review import ReviewContent
from jitstats.kinds.explanation import sentences, tables
from jitstats.kinds.explanation.document import ExplanationDocument


def content_of(document: ExplanationDocument, of_costs: ReviewContent) -> ReviewContent:
    """Returns the review of the two arms, with where their cost lies in place of its size."""
    if total := sentences.total_verdict(document):
        return replace(of_costs, answer=total, table=tables.total_tables(document)[-1])
    subtests = document["subtests"]
    if not subtests:
        return of_costs
    said = [sentences.verdict(document, subtest) for subtest in subtests]
    its_tables = tables.subtest_tables(document, subtests[0])
    return replace(
        of_costs,
        answer=" ".join([*said, *sentences.advice(subtests[0])]),
        table=its_tables[0] if its_tables else of_costs.table,
    )
