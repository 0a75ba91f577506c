"""A result in at most 15 lines of Markdown, to paste into a code review."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from jitstats.kinds.common import repeating, titles
from jitstats.kinds.common.document import Summary
from jitstats.kinds.costs import sentences, tables
from jitstats.render.markdown import escaped, markdown_rows
from jitstats.render.numbers import counted
from jitstats.render.sections import Table

_LINES = 15
#: The answer, two empty lines, the table's header and rule, and the command.
_FIXED_LINES = 6


@dataclass(frozen=True)
class ReviewContent:
    """The parts of a review that depend on what was compared."""

    answer: str
    table: Table
    builds: str
    command: str
    #: Facts that stand after the machine's.
    more_facts: Sequence[str] = ()
    #: Words that stand before the verdict in the heading.
    caveat: str = ""


def content_of(summary: Summary) -> ReviewContent:
    build = titles.build_name({"engine": summary["arms"][0]["engine"], "differences": []})
    return ReviewContent(
        answer=sentences.answer(summary),
        table=tables.arm_table(summary),
        builds=f"Build: {build}",
        command=repeating.repeat_command(summary),
    )


def _as_code(text: str) -> str:
    """Puts text on one line, in more backticks than it holds in a row."""
    line = " ".join(text.splitlines())
    if "`" not in text:
        return f"`{line}`"
    longest_run = max(re.findall("`+", text), key=len)
    fence = longest_run + "`"
    return f"{fence} {line} {fence}"


def _machine_and_work(summary: Summary) -> str:
    machine = summary["machine"]
    host = f"{machine.get('cpu')}, {machine.get('cores')} CPUs"
    if machine.get("virtual"):
        host += ", virtual"
    workload = titles.subject({**summary, "arms": []})
    rounds = counted(summary["rounds"], "round")
    method = f"protocol {summary['protocol']}, core {summary['core']['state']}"
    return f"Machine: {host}, Linux {machine.get('kernel')}. Work: {workload}, {rounds}, {method}"


def _first_warning(summary: Summary) -> list[str]:
    warnings = list(summary["warnings"])
    warnings += [f"{arm['name']} was skipped. {arm['reason']}" for arm in summary["skipped"]]
    if summary["stopped"] in ("interrupt", "failed"):
        warnings.append("The study did not run to its end.")
    if len(warnings) > 1:
        return [f"Warning: {warnings[0]} ({len(warnings) - 1} more in the report)"]
    return [f"Warning: {warning}" for warning in warnings]


def _heading(summary: Summary, caveat: str) -> str:
    if "verdict" not in summary:
        return "jitcost"
    heading = f"jitcost: {caveat}{summary['verdict']['outcome']}"
    if cause := summary["verdict"]["cause"]:
        heading += f" ({cause.replace('_', ' ')})"
    return heading


def _shortened(table: Table, room: int, answer: str) -> Table:
    """Keeps the arm that the answer names, and then the last, which have the most mitigations."""
    if len(table.rows) <= room:
        return table
    named_last = sorted(table.rows, key=lambda row: f" {row[0]}" in answer)
    room_for_arms = room - 1
    kept = named_last[-room_for_arms:]
    rows = [row for row in table.rows if row in kept]
    empty_cells = [""] * (len(table.header) - 1)
    rows.append([f"{len(table.rows) - len(kept)} more in the report", *empty_cells])
    return replace(table, rows=rows)


def review_text(summary: Summary, content: ReviewContent) -> str:
    """Returns the review, whose table is shortened to fit the lines that the facts leave."""
    facts = [content.builds, _machine_and_work(summary), *content.more_facts]
    facts += _first_warning(summary)
    if "verdict" in summary:
        facts.insert(0, summary["verdict"]["sentence"])
    heading = _heading(summary, content.caveat)
    lines = [f"**{escaped(heading)}.** {escaped(content.answer)}", ""]
    table = _shortened(content.table, _LINES - _FIXED_LINES - len(facts), content.answer)
    if table.rows:
        lines += [*markdown_rows(table), ""]
    lines += [f"- {escaped(fact)}" for fact in facts]
    lines.append(f"- {repeating.how_to_repeat(content.command)} {_as_code(content.command)}")
    return "\n".join(lines) + "\n"
