"""A capture's summary as rows of plain text."""

from collections.abc import Iterable, Mapping
from typing import Any

from jitstats.kinds.capture import executed
from jitstats.render.numbers import UNAVAILABLE, plus_minus
from jitstats.render.sections import Answer, Caution, Detail, Section, Table, as_detail
from jitstats.stats.estimator import Bounds
from jitstats.warnings import captures as of_captures

#: As jitasm wrote it to a file. That library has its types, and this one may not import it.
Document = Mapping[str, Any]

_TOTALS = {
    "instructions": "instructions",
    "cmov": "cmov",
    "cmov_load": "then a load",
    "cmov_load_adjacent": "a load at once",
}
VIEWS = {"static": "sites", "dynamic": "executions"}
#: Up to this much is the padding and the jump slots around wasm's stubs.
_UNATTRIBUTED_BYTES = 4096


def label(capture: Document) -> str:
    return str(capture["arm"] or capture.get("file", "capture"))


def _sites(capture: Document) -> int:
    return int(capture["distances"]["static"]["total"])


def richest(document: Document) -> Document | None:
    """The capture with the most mitigation sites, if any has one."""
    return max(filter(_sites, document["captures"]), key=_sites, default=None)


def _rate(rate: Bounds | None) -> str:
    return "not seen" if rate and not rate["estimate"] else plus_minus(rate)


def _classes(captures: list[Document]) -> list[str]:
    """Those that occur anywhere, and "other"."""
    seen = {name for each in captures for name, count in each["classes"].items() if count}
    return [name for name in captures[0]["classes"] if name == "other" or name in seen]


def _barrier(capture: Document) -> str:
    """Before there was a key for ARM64's, it was counted under x86's."""
    return "csdb" if capture["architecture"] == "arm64" and "csdb" in capture else "lfence"


def _counts(totals: Document, classes: list[str], barriers: list[str]) -> list[str]:
    numbers = [*(totals[key] for key in _TOTALS), *(totals["classes"][name] for name in classes)]
    return [f"{number:,}" for number in (*numbers, *(totals[name] for name in barriers))]


def static_table(captures: list[Document]) -> Table:
    classes, barriers = _classes(captures), list(dict.fromkeys(map(_barrier, captures)))
    rows = [
        [label(capture), shown, *_counts(capture[part], classes, barriers)]
        for capture in captures
        for part, shown in (
            ("workload", "workload"),
            ("wasm", "of it, wasm"),
            ("shared", "engine's stubs"),
        )
        if capture.get(part)
    ]
    reach = f'"then a load": one that uses the result of the cmov, within {captures[0]["window"]} instructions'
    title = f"Sites in the code, hot or cold ({reach})"
    return Table(
        title, ["arm or file", "code", *_TOTALS.values(), *classes, *barriers], rows, range(2, 99)
    )


def _split(capture: Document, by: str) -> Table:
    classes, barriers = _classes([capture]), [_barrier(capture)]
    parts = {name: part.get("workload", part) for name, part in capture[f"by_{by}"].items()}
    rows = [[name, *_counts(part, classes, barriers)] for name, part in parts.items()]
    header = [by, *_TOTALS.values(), *classes, *barriers]
    return Table(f"{label(capture)}: sites by {by}", header, rows if len(rows) > 1 else [])


def _rates(capture: Document, by: str, parts: Mapping[str, Document]) -> Table:
    classes = _classes([capture])
    rows = [
        [name, *(_rate(rate) for rate in (rates["cmov_load"], rates["cmov_load_adjacent"]))]
        + [_rate(rate) for rate in (*(rates["classes"][kind] for kind in classes), rates["lfence"])]
        for name, part in parts.items()
        if part and (rates := part["per_1000"])
    ]
    title = f"{label(capture)}: shares of time per 1,000, sampled and not counted, by {by} (± is the 95% interval)"
    return Table(title, [by, "then a load", "a load at once", *classes, "lfence"], rows)


def _percent(share: float | None) -> str:
    return UNAVAILABLE if share is None else f"{100 * share:.0f}%"


def detector(name: str) -> str:
    """Says what a detector looks for, given its key in the JSON."""
    if name == "adjacent pair":
        return "a load at once"
    return name.replace("window of", "a load within")


def detector_table(capture: Document) -> Table:
    views = ["static", "dynamic"] if capture["dynamic"] else ["static"]
    columns = [(view, measure) for view in views for measure in ("precision", "recall")]
    rows = [
        [detector(name), *(_percent(found[view][measure]) for view, measure in columns)]
        for name, found in capture["detectors"].items()
    ]
    header = ["detector", *(f"{measure}, of {VIEWS[view]}" for view, measure in columns)]
    return Table(f"{label(capture)}: candidate detectors of mitigation sites", header, rows)


def distance_table(capture: Document) -> Table:
    reaches = [1, 2, 4, 8, 16, 32, 64]
    rows = []
    for view, found in capture["distances"].items():
        if found and found["total"]:
            within = [
                sum(count for at, count in found["at"].items() if int(at) <= reach)
                for reach in reaches
            ]
            rows.append(
                [f"of {VIEWS[view]}", *(_percent(count / found["total"]) for count in within)]
            )
    title = f"{label(capture)}: mitigation sites whose first use is within N instructions"
    return Table(title, ["N", *map(str, reaches)], rows)


def coverage_table(capture: Document) -> Table:
    rows = [
        [name, *map(str, [*found["sites_for_pct"].values(), found["executed_sites"]])]
        for name, part in capture["by_subtest"].items()
        if (found := part["coverage"])
    ]
    title = f"{label(capture)}: hot sites that cover a share of the executed sequences"
    return Table(title, ["subtest", "50%", "90%", "99%", "all seen"], rows)


def idiom_table(capture: Document) -> Table:
    idioms = [each for each in capture["idioms"] if each["class"] != "other"]
    rows = [[each["idiom"], f"{each['sites']:,}", each["bytes"]] for each in idioms]
    return Table(
        f"{label(capture)}: idioms",
        ["idiom", "sites", "bytes of one, up to its cmov"],
        rows,
        range(1, 2),
    )


def growth_table(captures: list[Document]) -> Table:
    """Most code is cold, so the growth of what executes is given too, where it was counted."""
    executed = [(capture.get("exact") or {}).get("growth_pct") for capture in captures]
    rows = []
    for capture, counted in zip(captures, executed, strict=True):
        for kind, growth in capture["growth_pct"].items():
            rows.append(
                [
                    label(capture),
                    kind,
                    f"{growth['code_bytes']:.2f}%",
                    f"{growth['instructions']:.2f}%",
                ]
            )
            if any(executed):
                rows[-1].append(UNAVAILABLE if counted is None else f"{counted.get(kind, 0):.2f}%")
    header = ["capture", "class", "bytes of code", "instructions in the code"]
    if any(executed):
        return Table(
            "Growth by each class's own instructions",
            [*header, "executed instructions"],
            rows,
            range(2, 5),
        )
    return Table(
        "Growth by each class's own instructions (--exact adds that of what executes)",
        header,
        rows,
        range(2, 4),
    )


def tables(document: Document) -> list[Table]:
    captures = document["captures"]
    found = [static_table(captures), as_detail(growth_table(captures))]
    for capture in [each for each in captures if _sites(each)] or captures[-1:]:
        executions = []
        if capture.get("exact"):
            executions = executed.tables(label(capture), capture, _classes([capture]))
        elif dynamic := capture["dynamic"]:
            by_subtest = {name: part["dynamic"] for name, part in capture["by_subtest"].items()}
            executions = [
                _rates(capture, "subtest", by_subtest | {"all": dynamic}),
                _rates(capture, "tier", dynamic["by_tier"]),
            ]
        details = [*executions[1:], _split(capture, "tier"), _split(capture, "subtest")]
        if _sites(capture):
            details += [
                make(capture)
                for make in (distance_table, detector_table, coverage_table, idiom_table)
            ]
        found += [*executions[:1], *map(as_detail, details)]
    return [table for table in found if table.rows]


def site_heading(site: Document) -> str:
    times = "" if site["executions"] is None else f", executed {site['executions']:,} times"
    return f"{site['subtest']}, {site['function']}, at {site['address']}{times}"


def comment(text: str) -> str:
    """For an assembler, which would take the rest of a name with a line break for code."""
    line = f"# {' '.join(text.splitlines())}"
    return Caution(line) if isinstance(text, Caution) else line


def region(heading: str, code: Iterable[str]) -> list[str]:
    """llvm-mca analyses each by itself."""
    return [
        comment(f"LLVM-MCA-BEGIN {heading}"),
        *(f"    {line}" for line in code),
        comment("LLVM-MCA-END"),
        "",
    ]


def listings(document: Document, kind: str) -> list[str]:
    lines = []
    for capture in document["captures"]:
        sites = capture["hottest"].get(kind, [])
        order = "hottest" if capture["dynamic"] else "first (--dynamic finds the hottest)"
        lines += [
            comment(f"{label(capture)}: {f'the {order}' if sites else 'no'} {kind} sites"),
            "",
        ]
        for site in sites:
            lines += region(f"{label(capture)}: {site_heading(site)}", site["listing"].splitlines())
    return lines


def _has_unread_bytes(capture: Document) -> bool:
    accounting = capture["accounting"]
    return bool(accounting and accounting["unattributed_bytes"] > _UNATTRIBUTED_BYTES)


def remarks(document: Document) -> list[str]:
    lines = []
    for capture in document["captures"]:
        found = capture["mitigations"]
        verdict = (
            "unknown, for it holds no JavaScript code of SpiderMonkey or V8"
            if found == "unknown"
            else ", ".join(found) or "none"
        )
        lines.append(f"{label(capture)}: mitigations seen in the workload's code: {verdict}.")
        if wasm := capture.get("wasm"):
            lines.append(f"  In its wasm alone: {', '.join(wasm['mitigations']) or 'none'}.")
        if lost := capture["accounting"]:
            accounting = (
                f"  {lost['snapshots']} snapshots. The GC freed {lost['freed_bytes']:,} bytes, "
                f"{lost['freed_unseen_bytes']:,} of them before any snapshot saw them; "
                f"{lost['unattributed_bytes']:,} bytes belong to no code object."
            )
            if _has_unread_bytes(capture):
                lines += [accounting, Caution(of_captures.UNREAD_BYTES())]
            else:
                lines.append(Detail(accounting))
        if exact := capture.get("exact"):
            lines += executed.remarks(exact)
        elif dynamic := capture["dynamic"]:
            native = dynamic["by_tier"]["native"]["instructions"] / dynamic["instructions"]
            lines.append(
                f"  {dynamic['windows']} windows were stepped at random moments, so these are shares of time; "
                f"{_percent(native)} of their instructions lay outside this code."
            )
        lines += [Caution(of_captures.CUT_DUMP(problem=problem)) for problem in capture["problems"]]
    skipped = [f"Skipped {arm['name']}: {arm['reason']}" for arm in document.get("skipped", [])]
    return [
        *lines,
        *skipped,
        *document.get("notes", []),
        *executed.trace_remarks(document.get("trace")),
    ]


def _in_wasm(capture: Document) -> str:
    if not (wasm := capture.get("wasm")):
        return ""
    sites = sum(count for kind, count in wasm["classes"].items() if kind in wasm["mitigations"])
    return f", {f'{sites:,}' if sites else 'none'} of them in its wasm"


def answer(document: Document) -> str:
    """In one sentence."""
    if most := richest(document):
        pairs = ""
        if most.get("exact"):
            rate = most["exact"]["per_1000"]["cmov_load"]
            pairs = f"; cmovs that feed a load, per 1,000 executed instructions: {rate:.2f}"
        elif most["dynamic"]:
            share = _rate(most["dynamic"]["per_1000"]["cmov_load"])
            pairs = f"; cmovs that feed a load, as a sampled share of time per 1,000: {share}"
        is_partial = _has_unread_bytes(most) or most["problems"]
        code = "the code that could be read" if is_partial else "the code"
        return f"With {label(most)}, {code} holds {_sites(most):,} mitigation sites{_in_wasm(most)}{pairs}."
    captures = document["captures"]
    if fences := max((capture[_barrier(capture)] for capture in captures), default=0):
        return f"The code holds up to {fences:,} fences, and no cmov of a mitigation."
    if all(capture["mitigations"] == "unknown" for capture in captures):
        return "Whether there are mitigations is unknown: no JavaScript code was captured."
    return "No mitigation sequence was found in the captured code."


def sections(document: Document) -> list[Section]:
    """Returns all that a terminal can show of a capture."""
    return [Answer(answer(document)), *remarks(document), *tables(document)]
