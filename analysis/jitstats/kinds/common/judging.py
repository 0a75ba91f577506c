"""What the gate is to look at in the summary of any folder."""

from collections.abc import Iterator
from dataclasses import replace

from jitstats import gate
from jitstats.gate import Evidence, Finding
from jitstats.kinds.common.document import Summary
from jitstats.warnings import of_document


def _advice_if_rough(summary: Summary) -> str:
    if summary["stopped"] == "budget":
        return "continue with --resume, or give a larger --budget"
    return f"run at least {summary['rounds_needed']} rounds, or leave out --rounds and --quick"


def _findings(summary: Summary) -> Iterator[Finding]:
    """Yields whatever overrules the intervals."""
    yield from gate.findings_of(of_document(summary))
    if why := summary["unavailable"].get("guards"):
        reason = f"the guards could not be read ({why.removesuffix('.')})"
        advice = "run doctor to see what this machine lacks"
        yield Finding("cannot tell", "unknown guards", reason, advice)
    if summary["stopped"] in ("interrupt", "failed"):
        reason = "the study did not finish"
        yield Finding("cannot tell", "unfinished", reason, "continue it with --resume")
    if summary["rough"]:
        reason = "too few rounds ran for reliable intervals"
        yield Finding("cannot tell", "rough", reason, _advice_if_rough(summary))


def evidence_of(summary: Summary) -> Evidence:
    """Returns a summary's intervals, with the findings that overrule them."""
    evidence = Evidence(
        findings=list(_findings(summary)),
        costs={arm["name"]: arm["score_loss_pct"] for arm in summary["arms"]},
        changes={change["arm"]: change["change_pct"] for change in summary.get("cost_change", [])},
    )
    if "pool" in summary:
        return replace(evidence, how_to_narrow="pool more machines or longer runs")
    return evidence
