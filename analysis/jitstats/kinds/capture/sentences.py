"""A capture's answer and the remarks on it."""

from jitasm.capture.documents import Accounting, Description, Dynamic, Exact, Rate
from jitstats.kinds.capture.document import (
    ArmOrFile,
    Document,
    Written,
    barrier,
    label,
    mitigation_sites,
    richest,
)
from jitstats.render.numbers import plus_minus
from jitstats.render.sections import Caution, Detail
from jitstats.warnings import captures as capture_warnings

#: Up to this many bytes are the padding and the jump slots around wasm's stubs.
_MOST_UNATTRIBUTED_BYTES = 4096


def sampled_rate(rate: Rate | None) -> str:
    """Writes a sampled rate. What no sample met is "not seen", since it may still have run."""
    if rate and not rate["estimate"]:
        return "not seen"
    return plus_minus(rate)


def _has_unread_bytes(accounting: Accounting | None) -> bool:
    if not accounting:
        return False
    return accounting["unattributed_bytes"] > _MOST_UNATTRIBUTED_BYTES


def _mitigation_remarks(capture: ArmOrFile) -> list[str]:
    mitigations = capture["mitigations"]
    if mitigations == "unknown":
        seen = "unknown, for it holds no JavaScript code of SpiderMonkey or V8"
    else:
        seen = ", ".join(mitigations) or "none"
    lines = [f"{label(capture)}: mitigations seen in the workload's code: {seen}."]
    if wasm := capture["wasm"]:
        lines.append(f"  In its wasm alone: {', '.join(wasm['mitigations']) or 'none'}.")
    return lines


def _accounting_remarks(accounting: Accounting) -> list[str]:
    text = (
        f"  {accounting['snapshots']} snapshots. The GC freed {accounting['freed_bytes']:,} bytes, "
        f"{accounting['freed_unseen_bytes']:,} of them before any snapshot saw them; "
        f"{accounting['unattributed_bytes']:,} bytes belong to no code object."
    )
    if _has_unread_bytes(accounting):
        return [text, Caution(capture_warnings.UNREAD_BYTES())]
    return [Detail(text)]


def _exact_remarks(exact: Exact) -> list[str]:
    native_share = exact["native_instructions"] / exact["instructions"]
    counted = Detail(
        f"  Valgrind counted all {exact['instructions']:,} instructions of "
        f"{sum(exact['iterations']):,} warm iterations; "
        f"{native_share:.0%} of them were the engine's own C++."
    )
    if exact["same_tier_pct"] is None:
        return [counted, Caution(capture_warnings.TIERS_UNCHECKED())]
    rounded_down = int(10 * exact["same_tier_pct"]) / 10
    same_tier = f"  At least {rounded_down}% ran in the tier that they have in a native run."
    return [counted, Detail(same_tier)]


def _gadget_remarks(exact: Exact) -> list[str]:
    if "gadgets" not in exact:
        return []
    gadgets = exact["gadgets"]
    if not gadgets:
        return [Detail("  The gadget statistics are unavailable: no guard was sampled.")]
    l1 = gadgets["l1"]
    text = (
        f"  The rates are of the whole run. The gadget statistics are of {gadgets['regions']:,} "
        f"random regions with {gadgets['sampled_instructions']:,} instructions. Their L1 has "
        f"{l1['bytes'] // 1024} KiB, {l1['ways']} ways, lines of {l1['line_bytes']} bytes and no "
        "prefetcher."
    )
    return [Detail(text)]


def _sampling_remark(dynamic: Dynamic) -> str:
    native_share = dynamic["by_tier"]["native"]["instructions"] / dynamic["instructions"]
    return (
        f"  {dynamic['windows']} windows were stepped at random moments, so these are shares of "
        f"time; {native_share:.0%} of their instructions lay outside this code."
    )


def _trace_remarks(trace: Written) -> list[str]:
    lines = [
        f"Trace of {trace['arm']}: {trace['file']}, {trace['instructions']:,} instructions in "
        f"{trace['bytes']:,} bytes, for ChampSim. {trace['map']} says what lies at its addresses."
    ]
    if differences := trace.get("differences"):
        lines.append(Caution(capture_warnings.UNLIKE_TRACE(differences="; ".join(differences))))
    return lines


def remarks(document: Document) -> list[str]:
    lines = []
    for capture in document["captures"]:
        lines += _mitigation_remarks(capture)
        if capture["accounting"]:
            lines += _accounting_remarks(capture["accounting"])
        if capture["exact"]:
            lines += _exact_remarks(capture["exact"])
            lines += _gadget_remarks(capture["exact"])
        elif capture["dynamic"]:
            lines.append(_sampling_remark(capture["dynamic"]))
        for problem in capture["problems"]:
            lines.append(Caution(capture_warnings.CUT_DUMP(problem=problem)))
    for arm in document.get("skipped", []):
        lines.append(f"Skipped {arm['name']}: {arm['reason']}")
    lines += document.get("notes", [])
    if "trace" in document:
        lines += _trace_remarks(document["trace"])
    return lines


def _wasm_clause(capture: Description) -> str:
    wasm = capture["wasm"]
    if not wasm:
        return ""
    sites = sum(count for name, count in wasm["classes"].items() if name in wasm["mitigations"])
    if not sites:
        return ", none of them in its wasm"
    return f", {sites:,} of them in its wasm"


def _pairs_clause(capture: Description) -> str:
    if capture["exact"]:
        rate = capture["exact"]["per_1000"]["cmov_load"]
        return f"; cmovs that feed a load, per 1,000 executed instructions: {rate:.2f}"
    dynamic = capture["dynamic"]
    if dynamic and dynamic["per_1000"]:
        share = sampled_rate(dynamic["per_1000"]["cmov_load"])
        return f"; cmovs that feed a load, as a sampled share of time per 1,000: {share}"
    return ""


def answer(document: Document) -> str:
    """Says in one sentence what the captured code holds."""
    if most := richest(document):
        is_partial = _has_unread_bytes(most["accounting"]) or most["problems"]
        code = "the code that could be read" if is_partial else "the code"
        sites = f"{mitigation_sites(most):,} mitigation sites"
        return f"With {label(most)}, {code} holds {sites}{_wasm_clause(most)}{_pairs_clause(most)}."
    captures = document["captures"]
    fences = max((capture[barrier(capture)] for capture in captures), default=0)
    if fences:
        return f"The code holds up to {fences:,} fences, and no cmov of a mitigation."
    if all(capture["mitigations"] == "unknown" for capture in captures):
        return "Whether there are mitigations is unknown: no JavaScript code was captured."
    return "No mitigation sequence was found in the captured code."
