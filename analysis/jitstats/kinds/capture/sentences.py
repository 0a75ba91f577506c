"""A capture's answer and the remarks on it."""

from jitasm.capture.documents import Accounting, Description, Dynamic, Exact, Rate
from jitasm.decode.jitdump import ARM64
from jitstats.kinds.capture.document import (
    ArmOrFile,
    Document,
    Written,
    barrier,
    label,
    mitigation_sites,
    richest,
)
from jitstats.render.numbers import counted, plus_minus
from jitstats.render.sections import Caution, Detail
from jitstats.warnings import captures as capture_warnings

#: Up to this many bytes are the padding and the jump slots around wasm's stubs.
_MOST_UNATTRIBUTED_BYTES = 4096
_TOOLS = {"valgrind": "Valgrind", "qemu": "QEMU"}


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
        seen = "unknown, because it has no JavaScript compiled by SpiderMonkey or V8"
    else:
        seen = ", ".join(mitigations) or "none"
    lines = [f"{label(capture)}: mitigations seen in the workload's code: {seen}."]
    if wasm := capture["wasm"]:
        lines.append(f"  In its wasm alone: {', '.join(wasm['mitigations']) or 'none'}.")
    if capture["architecture"] == ARM64:
        lines.append("  This is ARM64 code: csel counts as a cmov, and csdb is the fence.")
    return lines


def _accounting_remarks(accounting: Accounting) -> list[str]:
    text = (
        f"  The code was read in {counted(accounting['snapshots'], 'snapshot')}. "
        f"The garbage collector freed {accounting['freed_bytes']:,} bytes of it, "
        f"{accounting['freed_unseen_bytes']:,} of them before a snapshot had read them. "
        f"{accounting['unattributed_bytes']:,} bytes belong to no code object."
    )
    if _has_unread_bytes(accounting):
        return [text, Caution(capture_warnings.UNREAD_BYTES())]
    return [Detail(text)]


def _exact_remarks(exact: Exact) -> list[str]:
    native_share = exact["native_instructions"] / exact["instructions"]
    work = Detail(
        f"  {_TOOLS.get(exact['method'], exact['method'])} counted all {exact['instructions']:,} "
        f"instructions of {counted(sum(exact['iterations']), 'iteration')} after the warm-up. "
        f"{native_share:.0%} of them were in the engine's C++ code."
    )
    if exact["method"] == "qemu":
        return [work, Detail("  The tiers were not checked against a run on ARM64 hardware.")]
    if exact["same_tier_pct"] is None:
        return [work, Caution(capture_warnings.TIERS_UNCHECKED())]
    rounded_down = int(10 * exact["same_tier_pct"]) / 10
    same_tier = f"  At least {rounded_down}% ran in the same JIT tier as in a native run."
    return [work, Detail(same_tier)]


def _gadget_remarks(exact: Exact) -> list[str]:
    if "gadgets" not in exact:
        return []
    gadgets = exact["gadgets"]
    if not gadgets:
        return [Detail("  The gadget statistics are unavailable: no guard was sampled.")]
    l1 = gadgets["l1"]
    text = (
        f"  The rates cover the whole run. The gadget statistics come from {gadgets['regions']:,} "
        f"random regions, with {gadgets['sampled_instructions']:,} instructions in total. "
        f"The modelled L1 cache has {l1['bytes'] // 1024} KiB, {l1['ways']} ways, "
        f"{l1['line_bytes']}-byte lines and no prefetcher."
    )
    return [Detail(text)]


def _sampling_remark(dynamic: Dynamic) -> str:
    native_share = dynamic["by_tier"]["native"]["instructions"] / dynamic["instructions"]
    return (
        f"  {dynamic['windows']} windows were single-stepped at random moments, so the rates are "
        f"shares of time. {native_share:.0%} of their instructions were outside the captured code."
    )


def _trace_remarks(trace: Written) -> list[str]:
    lines = [
        f"Trace of {trace['arm']}: {trace['file']}, {trace['instructions']:,} instructions in "
        f"{trace['bytes']:,} bytes, for ChampSim. "
        f"{trace['map']} maps its addresses to functions and guards."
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


def _pairs_sentence(capture: Description) -> str:
    if capture["exact"]:
        rate = capture["exact"]["per_1000"]["cmov_load"]
        return f" It executes {rate:.2f} cmov+load pairs per 1,000 instructions."
    dynamic = capture["dynamic"]
    if dynamic and dynamic["per_1000"]:
        share = sampled_rate(dynamic["per_1000"]["cmov_load"])
        return f" Sampled share of time in cmov+load pairs, per 1,000: {share}."
    return ""


def answer(document: Document) -> str:
    """Says how many guards the captured code has, and how often one feeds a load."""
    if most := richest(document):
        is_partial = _has_unread_bytes(most["accounting"]) or most["problems"]
        code = "the ARM64 code" if most["architecture"] == ARM64 else "the code"
        if is_partial:
            code += " that could be read"
        guards = counted(mitigation_sites(most), "guard") + _wasm_clause(most)
        return f"With {label(most)}, {code} contains {guards}.{_pairs_sentence(most)}"
    captures = document["captures"]
    fences = max((capture[barrier(capture)] for capture in captures), default=0)
    if fences:
        return f"The code contains up to {counted(fences, 'fence')}, and no other guards."
    if all(capture["mitigations"] == "unknown" for capture in captures):
        return "Cannot tell whether mitigations are on: no JavaScript code was captured."
    return "No guards were found in the captured code."
