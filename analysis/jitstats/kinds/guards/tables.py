"""The document of `guards` as sentences and rows of plain text."""

from collections.abc import Sequence

from jitstats.kinds.common.titles import engine_title
from jitstats.kinds.guards.document import Build, Code, Count, Difference, Guards, Shares
from jitstats.render.numbers import counted, tenths
from jitstats.render.sections import Caution, Table

#: A sentence names this many differences, and a row this many operations.
_NAMED = 3
_BUILDS = {"parent": "the parent", "patched": "the patched build", "both": "either build"}
#: These get a column in the table of operations. Guards in the other tiers are few, and show in the sums.
_MAIN_TIERS = ("BaselineIC", "IonIC", "Ion", "WasmBaseline", "Wasm", "Turbofan")


def _some(names: Sequence[str]) -> str:
    shown = "; ".join(names[:_NAMED])
    return f"{shown}; and {len(names) - _NAMED} more" if len(names) > _NAMED else shown


def _named(differences: Sequence[Difference]) -> str:
    return _some(
        [
            f"{each['class']} in {each['tier']} ({each['before']} → {each['after']})"
            for each in differences
        ]
    )


def losses(document: Guards) -> str:
    return f"guards were lost: {_named(document['lost'])}"


def unreached(document: Guards) -> str:
    """Says which probes could not be compared, as a clause."""
    unknown = document["unknown"]
    where = " or ".join(dict.fromkeys(_BUILDS[each["build"]] for each in unknown))
    names = [f"{each['operation']} in {each['tier']}" for each in unknown]
    return f"{counted(len(unknown), 'probe')} did not compile in {where} ({_some(names)})"


def alarm(document: Guards) -> str:
    """Says what keeps a comparison from passing, or nothing."""
    if document["lost"]:
        return f"Guards were lost: {_named(document['lost'])}."
    if document["unknown"]:
        return f"It cannot be told whether guards were lost: {unreached(document)}."
    return ""


def answer(document: Guards) -> str:
    if document["parent"]:
        calm = f"No guard of {document['arm']} was lost."
        if document["allowed"]:
            calm = f"Guards of {document['arm']} were removed as you asked. No others were lost."
        gained = f" Gained: {_named(document['gained'])}." if document["gained"] else ""
        return (alarm(document) or calm) + gained
    codes = [
        code
        for tiers in document["operations"].values()
        for tier, code in tiers.items()
        if tier in _MAIN_TIERS
    ]
    guarded = sum(
        any(count["guarded"] for count in code["classes"].values()) for code in codes if code
    )
    return (
        f"Of {len(codes)} pairs of an operation and a tier, {guarded} carry a guard with {document['arm']}, and "
        f"{codes.count(None)} are unknown, since the probe did not reach that tier."
    )


def differences(document: Guards) -> Table:
    groups = {
        "LOST": document["lost"],
        "removed as asked": document["allowed"],
        "gone with their checks": document["removed"],
        "gained": document["gained"],
    }
    rows = []
    for label, found in groups.items():
        for each in found:
            guards = f"{each['before']:,} → {each['after']:,}"
            shares = f"{tenths(each['before_pct'])} → {tenths(each['after_pct'])}"
            rows.append(
                [label, each["class"], each["tier"], guards, shares, _some(each["operations"])]
            )
    header = ["", "class", "tier", "guards", "% of checks guarded", "in these operations"]
    return Table(
        f"Guards of {document['arm']}, from the parent to this build", header, rows, range(3, 5)
    )


def _guards_of(code: Code | None) -> str:
    if not code:
        return "unknown"
    found = []
    for kind, count in code["classes"].items():
        is_partial = count["checks"] not in (None, count["guarded"])
        found.append(
            f"{kind} {count['guarded']} of {count['checks']}"
            if is_partial
            else f"{kind} {count['guarded']}"
        )
    return ", ".join(found) or "none seen"


def _operations(build: Build) -> list[Table]:
    """Returns a table for JavaScript and one for wasm, since they have different tiers."""
    found = []
    for title, is_wasm in (("JavaScript", False), ("wasm", True)):
        tiers = [tier for tier in _MAIN_TIERS if tier.startswith("Wasm") == is_wasm]
        tiers = [tier for tier in tiers if any(tier in own for own in build["operations"].values())]
        rows = [
            [name, *(_guards_of(own[tier]) if tier in own else "" for tier in tiers)]
            for name, own in build["operations"].items()
            if own.keys() & tiers
        ]
        found.append(
            Table(
                f"Guards by operation and tier, in {title}", ["operation", *tiers], rows, range(0)
            )
        )
    return found


def _percent(part: int | None, whole: int | None) -> str:
    return tenths(100 * part / whole) if whole and part is not None else ""


def _sums(count: Count, workload: Shares | None) -> list[str]:
    checks, guarded = count["checks"], count["guarded"]
    cells = ["" if checks is None else f"{checks:,}", f"{guarded:,}", _percent(guarded, checks)]
    if workload:
        cells.append(_percent(count.get("guarded_loads"), workload["loads"]))
    if workload and workload["executed_loads"]:
        executed = count.get("executed_guarded", 0)
        cells += [f"{executed:,}", _percent(executed, count.get("executed_checks"))]
        cells.append(_percent(count.get("executed_guarded_loads"), workload["executed_loads"]))
    return cells


def _shares(build: Build, whose: str) -> Table:
    workload, header = build["workload"], ["tier", "class", "checks", "guarded", "% of checks"]
    if workload:
        header.append("% of all loads")
    if workload and workload["executed_loads"]:
        header += ["executed guards", "% of executed checks", "% of executed loads"]
    tiers = build["tiers"].items()
    rows = [
        [tier, kind, *_sums(count, workload)]
        for tier, classes in tiers
        for kind, count in classes.items()
    ]
    title = (
        f"Checks that carry a guard in {workload['name'] if workload else 'the probes'}: {whose}"
    )
    return Table(title, header, rows, range(2, len(header)))


def tables(document: Guards) -> list[Table]:
    own, parent = engine_title(document["engine"]), document["parent"]
    if not parent:
        found = [*([] if document["workload"] else _operations(document)), _shares(document, own)]
    elif document["workload"]:
        found = [
            _shares(parent, "the parent"),
            _shares(document, "this build"),
            differences(document),
        ]
    else:
        found = [differences(document)]
    return [table for table in found if table.rows]


def remarks(document: Guards) -> list[str]:
    lines: list[str] = list(map(Caution, document["warnings"]))
    if not document["parent"]:
        lines.append(
            "A compiler leaves a guard out where the value is not used afterwards, so under 100% is normal."
        )
    return lines
