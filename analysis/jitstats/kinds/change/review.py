"""What the review of a change says."""

import re

from jitstats.gate import Verdict
from jitstats.kinds.change import sentences, tables
from jitstats.kinds.common import repeating
from jitstats.kinds.common.titles import build_name
from jitstats.kinds.costs.review import ReviewContent
from jitstats.kinds.guards import sections as guard_sections
from jitstats.kinds.guards.summary import GuardedSummary
from jitstats.store.format import Limits


def _options_of(verdict: Verdict) -> list[str]:
    limits = Limits.model_validate(verdict["limits"])
    options = [f"--fail-above={arm}={limit:g}" for arm, limit in limits.cost.items()]
    options += [f"--fail-above-change={arm}={limit:g}" for arm, limit in limits.change.items()]
    if limits.decide:
        options.append("--decide")
    return options


def _command(summary: GuardedSummary) -> str:
    """Returns the command that repeats it. A change since stored results takes two."""
    measuring = repeating.repeat_command(summary)
    baseline = summary["change"]["stored"]
    if not baseline:
        return measuring
    measuring = re.sub(r"^jitcost \w+", r"\g<0> --out again", measuring)
    words = ["jitcost", "report", "again", "--baseline", baseline]
    if "verdict" in summary:
        words += _options_of(summary["verdict"])
    return f"{measuring} && {repeating.shell_line([*words, '--format', 'review'])}"


def content_of(summary: GuardedSummary) -> ReviewContent:
    change = summary["change"]
    how = f"earlier results from {change['stored']}" if change["stored"] else "measured together"
    of_code = sentences.of_code(summary)
    guards = summary.get("guards")
    return ReviewContent(
        answer=" ".join(sentences.answer_and_speed(summary)),
        table=tables.costs(summary),
        builds=f"Builds: {build_name(change['before'])} → {build_name(change['after'])}; {how}",
        command=_command(summary),
        more_facts=[" ".join(of_code)] if of_code else [],
        folds=guard_sections.findings_in_review(guards) if guards else [],
        caveat="same build before and after, " if sentences.is_same_build(summary) else "",
    )
