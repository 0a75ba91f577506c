"""What the gate is to look at in the guards of two builds."""

from jitstats import gate
from jitstats.gate import Evidence, Finding
from jitstats.kinds.guards import tables
from jitstats.kinds.guards.comparing import as_allowed
from jitstats.kinds.guards.document import Guards
from jitstats.store.format import Limits
from jitstats.warnings import of_document


def findings(guards: Guards, limits: Limits) -> list[Finding]:
    """Returns the findings for guards that were lost, or that could not be looked for."""
    guards = as_allowed(guards, limits.allow_lost)
    objections = []
    if guards["lost"]:
        first = guards["lost"][0]
        option = f"--allow-lost {first['class']}:{first['tier']}"
        advice = f"put them back, or if that is meant, say so with {option}"
        objections.append(Finding("fail", "lost guards", tables.losses(guards), advice))
    if guards["unknown"]:
        advice = "compare two builds that have the same tiers switched on"
        objections.append(
            Finding("cannot tell", "unknown guards", tables.unreached(guards), advice)
        )
    return objections


def evidence_of(guards: Guards, limits: Limits) -> Evidence:
    """Returns the evidence of the guards alone, where no cost was measured."""
    objections = [*findings(guards, limits), *gate.findings_of(of_document(guards))]
    if objections:
        return Evidence(objections)
    reason = f"no guard of {guards['arm']} was lost"
    if as_allowed(guards, limits.allow_lost)["allowed"]:
        reason += ", but for those that are meant to go"
    return Evidence([Finding("pass", None, reason)])
