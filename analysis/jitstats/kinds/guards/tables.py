"""The document of `guards` as sentences and rows of plain text."""

from collections.abc import Sequence

from jitstats.kinds.common.titles import engine_title
from jitstats.kinds.guards.comparing import has_guards
from jitstats.kinds.guards.document import Code, Count, GuardDifference, Guards, ProbedBuild, Shares
from jitstats.render.numbers import counted, tenths
from jitstats.render.sections import Caution, Table

#: A sentence names this many differences, and a row this many operations.
_MOST_NAMED = 3
_BUILDS = {"parent": "the parent", "patched": "the patched build", "both": "either build"}
#: The tiers that get a column in a table of operations. Guards in the others are few, and show in
#: the sums.
_JAVASCRIPT_TIERS = ("BaselineIC", "IonIC", "Ion", "Turbofan")
_WASM_TIERS = ("WasmBaseline", "Wasm")


def _first_few(names: Sequence[str]) -> str:
    text = "; ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        text += f"; and {len(names) - _MOST_NAMED} more"
    return text


def _named(differences: Sequence[GuardDifference]) -> str:
    names = []
    for difference in differences:
        counts = f"{difference['before']} → {difference['after']}"
        names.append(f"{difference['class']} in {difference['tier']} ({counts})")
    return _first_few(names)


def losses(document: Guards) -> str:
    """Says which guards were lost, as a clause."""
    return f"guards were lost: {_named(document['lost'])}"


def unreached(document: Guards) -> str:
    """Says which probes could not be compared, as a clause."""
    probes = document["unknown"]
    where = " or ".join(dict.fromkeys(_BUILDS[probe["build"]] for probe in probes))
    names = [f"{probe['operation']} in {probe['tier']}" for probe in probes]
    return f"{counted(len(probes), 'probe')} did not compile in {where} ({_first_few(names)})"


def alarm(document: Guards) -> str:
    """Says what keeps a comparison from passing, or nothing."""
    if document["lost"]:
        return f"Guards were lost: {_named(document['lost'])}."
    if document["unknown"]:
        return f"It cannot be told whether guards were lost: {unreached(document)}."
    return ""


def _answer_of_two_builds(document: Guards) -> str:
    if problem := alarm(document):
        text = problem
    elif document["allowed"]:
        text = f"Guards of {document['arm']} were removed as you asked. No others were lost."
    else:
        text = f"No guard of {document['arm']} was lost."
    if document["gained"]:
        text += f" Gained: {_named(document['gained'])}."
    return text


def _answer_of_one_build(document: Guards) -> str:
    main_tiers = _JAVASCRIPT_TIERS + _WASM_TIERS
    codes = []
    for by_tier in document["operations"].values():
        codes += [code for tier, code in by_tier.items() if tier in main_tiers]
    guarded = [code for code in codes if code and has_guards(code)]
    return (
        f"Of {len(codes)} pairs of an operation and a tier, {len(guarded)} carry a guard with "
        f"{document['arm']}, and {codes.count(None)} are unknown, since the probe did not reach "
        "that tier."
    )


def answer(document: Guards) -> str:
    if document["parent"]:
        return _answer_of_two_builds(document)
    return _answer_of_one_build(document)


def differences(document: Guards) -> Table:
    groups = {
        "LOST": document["lost"],
        "removed as asked": document["allowed"],
        "gone with their checks": document["removed"],
        "gained": document["gained"],
    }
    rows = []
    for label, changes in groups.items():
        for change in changes:
            guards = f"{change['before']:,} → {change['after']:,}"
            shares = f"{tenths(change['before_pct'])} → {tenths(change['after_pct'])}"
            operations = _first_few(change["operations"])
            rows.append([label, change["class"], change["tier"], guards, shares, operations])
    title = f"Guards of {document['arm']}, from the parent to this build"
    header = ["", "class", "tier", "guards", "% of checks guarded", "in these operations"]
    return Table(title, header, rows, range(3, 5))


def _guards_in(code: Code | None) -> str:
    if not code:
        return "unknown"
    texts = []
    for guard_class, count in code["classes"].items():
        text = f"{guard_class} {count['guarded']}"
        if count["checks"] not in (None, count["guarded"]):
            text += f" of {count['checks']}"
        texts.append(text)
    return ", ".join(texts) or "none seen"


def _operations(build: ProbedBuild, language: str, its_tiers: Sequence[str]) -> Table:
    probed_tiers: set[str] = set()
    for codes in build["operations"].values():
        probed_tiers.update(codes)
    tiers = [tier for tier in its_tiers if tier in probed_tiers]
    rows = []
    for operation, codes in build["operations"].items():
        cells = [_guards_in(codes[tier]) if tier in codes else "" for tier in tiers]
        if any(cells):
            rows.append([operation, *cells])
    title = f"Guards by operation and tier, in {language}"
    return Table(title, ["operation", *tiers], rows, range(0))


def _percent(part: int | None, whole: int | None) -> str:
    if part is None or not whole:
        return ""
    return tenths(100 * part / whole)


def _share_cells(count: Count, workload: Shares | None) -> list[str]:
    checks = count["checks"]
    guarded = count["guarded"]
    cells = ["" if checks is None else f"{checks:,}", f"{guarded:,}", _percent(guarded, checks)]
    if workload:
        cells.append(_percent(count.get("guarded_loads"), workload["loads"]))
    if workload and workload["executed_loads"]:
        executed = count.get("executed_guarded", 0)
        cells += [f"{executed:,}", _percent(executed, count.get("executed_checks"))]
        cells.append(_percent(count.get("executed_guarded_loads"), workload["executed_loads"]))
    return cells


def _shares(build: ProbedBuild, whose: str) -> Table:
    workload = build["workload"]
    header = ["tier", "class", "checks", "guarded", "% of checks"]
    if workload:
        header.append("% of all loads")
    if workload and workload["executed_loads"]:
        header += ["executed guards", "% of executed checks", "% of executed loads"]
    rows = []
    for tier, classes in build["tiers"].items():
        for guard_class, count in classes.items():
            rows.append([tier, guard_class, *_share_cells(count, workload)])
    code = workload["name"] if workload else "the probes"
    title = f"Checks that carry a guard in {code}: {whose}"
    return Table(title, header, rows, range(2, len(header)))


def tables(document: Guards) -> list[Table]:
    shown = []
    if parent := document["parent"]:
        if document["workload"]:
            shown += [_shares(parent, "the parent"), _shares(document, "this build")]
        shown.append(differences(document))
    else:
        if not document["workload"]:
            shown.append(_operations(document, "JavaScript", _JAVASCRIPT_TIERS))
            shown.append(_operations(document, "wasm", _WASM_TIERS))
        shown.append(_shares(document, engine_title(document["engine"])))
    return [table for table in shown if table.rows]


def remarks(document: Guards) -> list[str]:
    lines: list[str] = [Caution(warning) for warning in document["warnings"]]
    if not document["parent"]:
        lines.append(
            "A compiler leaves a guard out where the value is not used afterwards, "
            "so under 100% is normal."
        )
    return lines
