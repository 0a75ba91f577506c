"""The review of a study: its verdict and answer, a short table, and the details folded away."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jitstats.kinds.common import repeating, titles
from jitstats.kinds.common.document import Summary
from jitstats.kinds.costs import guest_tables, sentences, tables
from jitstats.render.numbers import counted
from jitstats.render.review import Fold, Review, as_review
from jitstats.render.sections import Caution, CommandLine, Section, Table

_MOST_ROWS = 8


@dataclass(frozen=True)
class ReviewContent:
    """The parts of a review that depend on what was compared."""

    answer: str
    table: Table
    builds: str
    command: str
    #: Facts that stand in the open, under the table.
    more_facts: Sequence[str] = ()
    #: Words that stand before the verdict in the heading.
    caveat: str = ""
    #: These stand before the folds that every study has.
    folds: Sequence[Fold] = ()


def _main_table(summary: Summary) -> Table:
    if not guest_tables.is_emulated(summary):
        return tables.arm_table(summary)
    counts = guest_tables.counts_table({arm["name"]: arm for arm in summary["arms"]})
    return counts if counts.rows else guest_tables.states(summary)


def _builds(summary: Summary) -> str:
    """Names each engine that an arm ran in. A command or a guest has none."""
    engines = [arm["engine"] for arm in summary["arms"] if arm["engine"].get("title")]
    names = [titles.build_name({"engine": engine, "differences": []}) for engine in engines]
    return f"Build: {'; '.join(dict.fromkeys(names))}" if names else ""


def content_of(summary: Summary) -> ReviewContent:
    return ReviewContent(
        answer=sentences.answer(summary),
        table=_main_table(summary),
        builds=_builds(summary),
        command=repeating.repeat_command(summary),
    )


def _machine_and_work(summary: Summary) -> list[str]:
    machine = summary["machine"]
    host = f"{machine.get('cpu')}, {machine.get('cores')} CPUs"
    if machine.get("virtual"):
        host += ", virtual"
    workload = titles.subject({**summary, "arms": []})
    rounds = counted(summary["rounds"], "round")
    method = f"{summary['protocol']} protocol, core state {summary['core']['state']}"
    return [
        f"Machine: {host}, Linux {machine.get('kernel')}",
        f"Workload: {workload}, {rounds}, {method}",
    ]


def _first_warning(summary: Summary) -> list[str]:
    warnings = list(summary["warnings"])
    warnings += [f"{arm['name']} was skipped. {arm['reason']}" for arm in summary["skipped"]]
    if summary["stopped"] in ("interrupt", "failed"):
        warnings.append("The study did not finish.")
    if len(warnings) > 1:
        return [Caution(f"{warnings[0]} ({len(warnings) - 1} more under Details)")]
    return [Caution(warning) for warning in warnings]


def _shortened(table: Table, said: str) -> Table:
    """Keeps the rows that the answer or the verdict names, and then the first."""
    if len(table.rows) <= _MOST_ROWS:
        return table
    words = {word.strip(",.:;") for word in said.split()}
    named_first = sorted(table.rows, key=lambda row: row[0] not in words)
    kept = named_first[: _MOST_ROWS - 1]
    rows = [row for row in table.rows if any(row is other for other in kept)]
    empty_cells = [""] * (len(table.header) - 1)
    rows.append([f"{len(table.rows) - len(kept)} more under Details", *empty_cells])
    return replace(table, rows=rows)


def _not_yet_said(sections: Sequence[Section], table: Table, said: str) -> list[Section]:
    others = [section for section in sections if section != table]
    return [section for section in others if not (isinstance(section, str) and section in said)]


def review_text(summary: Summary, content: ReviewContent, details: Sequence[Section]) -> str:
    """Returns the review. Those of the details that it does not show in the open are folded."""
    heading = ""
    reasons = []
    if verdict := summary.get("verdict"):
        heading = content.caveat + titles.verdict_words(verdict)
        reasons.append(verdict["sentence"])
    table = _shortened(content.table, " ".join([content.answer, *reasons]))
    facts = [*content.more_facts, *_first_warning(summary)]
    method: list[Section] = [content.builds, *_machine_and_work(summary)]
    method += [repeating.how_to_repeat(content.command), CommandLine(content.command)]
    rest = _not_yet_said(details, table, " ".join([content.answer, *facts]))
    folds = [*content.folds, Fold("How it was measured", method), Fold("Details", rest)]
    return as_review(Review(heading, content.answer, [*reasons, table, *facts], folds))
