"""What the gate is to look at in the guards of two builds."""

from jitstats import gate
from jitstats.gate import Evidence, Finding
from jitstats.kinds.guards import sentences
from jitstats.kinds.guards.document import Guards
from jitstats.kinds.guards.waiving import as_allowed
from jitstats.render.numbers import counted
from jitstats.store.format import Limits
from jitstats.warnings import of_document


def findings(guards: Guards, limits: Limits) -> list[Finding]:
    """Returns the findings for guards that were lost, or that could not be looked for."""
    guards = as_allowed(guards, limits)
    objections = []
    if guards["lost"]:
        advice = "add the missing guards, or accept each finding by name with --waivers"
        objections.append(Finding("fail", "lost guards", sentences.losses(guards), advice))
    if guards["unknown"]:
        reason = sentences.unreached(guards["unknown"])
        advice = "compare two builds that have the same tiers switched on"
        objections.append(Finding("cannot tell", "unknown guards", reason, advice))
    return objections


def evidence_of(guards: Guards, limits: Limits) -> Evidence:
    """Returns the evidence of the guards alone, where no cost was measured."""
    objections = [*findings(guards, limits), *gate.findings_of(of_document(guards))]
    if objections:
        return Evidence(objections)
    guards = as_allowed(guards, limits)
    reason = f"no guard of {guards['arm']} was lost"
    if sentences.has_accepted(guards):
        reason += ", apart from the accepted findings"
    if unused := guards["unused_waivers"]:
        reason += f"; {counted(len(unused), 'waiver')} matched no finding"
    return Evidence([Finding("pass", None, reason)])
