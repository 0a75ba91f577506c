"""A result in at most 15 lines of Markdown, to paste into a code review."""

import re
from dataclasses import replace

from jitstats import tables
from jitstats._renderers import escaped, markdown_rows
from jitstats.change import tables as change_tables
from jitstats.change import verdict
from jitstats.documents import Summary, Verdict
from jitstats.format import Limits, ResultsError
from jitstats.report import page

__all__ = ["review"]

_LINES = 15


def _code(text: str) -> str:
    """Puts it on one line, in more backticks than it holds in a row."""
    fence, line = "`" * (1 + max(map(len, re.findall("`+", text)), default=0)), " ".join(text.splitlines())
    return f"{fence} {line} {fence}" if "`" in text else f"`{line}`"


def _options(of_gate: Verdict) -> list[str]:
    limits = Limits.model_validate(of_gate["limits"])
    options = [f"--fail-above={arm}={limit:g}" for arm, limit in limits.cost.items()]
    options += [f"--fail-above-change={arm}={limit:g}" for arm, limit in limits.change.items()]
    return [*options, "--decide"] if limits.decide else options


def _repeat(summary: Summary) -> str:
    command = page.repeat_command(summary)
    if not (stored := summary.get("change", {}).get("stored")):
        return command
    limits = _options(summary["verdict"]) if "verdict" in summary else []
    command = re.sub(r"^jitcost \w+", r"\g<0> --out again", command)
    second = page.shell_line(["jitcost", "report", "again", "--baseline", stored, *limits, "--format", "review"])
    return f"{command} && {second}"


def _facts(summary: Summary) -> list[str]:
    machine, change = summary["machine"], summary.get("change")
    if change:
        how = f"before from {change['stored']}" if change["stored"] else "measured together"
        builds = f"{verdict.build_name(change['before'])} → {verdict.build_name(change['after'])}; {how}"
    else:
        builds = verdict.build_name({"engine": summary["arms"][0]["engine"], "differences": []})
    rounds = tables._counted(summary["rounds"], "round")
    work = f"{tables.subject({**summary, 'arms': []})}, {rounds}, protocol {summary['protocol']}"
    work += f", core {summary['core']['state']}"
    host = f"{machine.get('cpu')}, {machine.get('cores')} CPUs{', virtual' * bool(machine.get('virtual'))}"
    warnings = [*summary["warnings"], *(f"{arm['name']} was skipped. {arm['reason']}" for arm in summary["skipped"])]
    if summary["stopped"] in ("interrupt", "failed"):
        warnings.append("The study did not run to its end.")
    more = f" ({len(warnings) - 1} more in the report)" * (len(warnings) > 1)
    of_code = [*change_tables._guards_sentence(summary), *change_tables.code_sentence(summary)] if change else []
    return [
        f"Build{'s' * bool(change)}: {builds}",
        f"Machine: {host}, Linux {machine.get('kernel')}. Work: {work}",
        *([" ".join(of_code)] if of_code else ()),
        *(f"Warning: {warning}{more}" for warning in warnings[:1]),
    ]


def review(summary: Summary) -> str:
    if summary.get("kind") == "capture":
        raise ResultsError(f"{summary['out']} holds a capture and no cost, so it has no verdict. Use --format md.")
    facts = _facts(summary)
    if "change" in summary:
        said, table = " ".join(change_tables._answers(summary)), change_tables.costs(summary)
    else:
        said, table = tables.answer(summary), tables.arm_table(summary)
    heading = "jitcost"
    if "verdict" in summary:
        is_same = "change" in summary and verdict._is_same_build(summary)
        same = "the same build on both sides, " if is_same else ""
        heading += f": {same}{summary['verdict']['outcome']}"
        if cause := summary["verdict"]["cause"]:
            heading += f" ({cause.replace('_', ' ')})"
        facts.insert(0, summary["verdict"]["sentence"])
    room, shown = _LINES - len(facts) - 6, table.rows
    if len(shown) > room:  # The arm that the verdict names stays, and then the last, which have the most mitigations.
        kept = sorted(shown, key=lambda row: f" {row[0]}" in said)[1 - room :]
        shown = [
            *(row for row in shown if row in kept),
            [f"{len(shown) - len(kept)} more in the report", *[""] * len(table.header[1:])],
        ]
    command = _repeat(summary)
    lines = [
        f"**{escaped(heading)}.** {escaped(said)}",
        "",
        *([*markdown_rows(replace(table, rows=shown)), ""] if shown else ()),
        *(f"- {escaped(fact)}" for fact in facts),
        f"- {page.how_to_repeat(command)} {_code(command)}",
    ]
    return "\n".join(lines) + "\n"
