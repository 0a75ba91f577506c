"""The document of `guards` as tables."""

from collections.abc import Sequence

import pandas as pd

from jitstats.kinds.common.titles import engine_title
from jitstats.kinds.guards import sentences
from jitstats.kinds.guards.document import (
    JAVASCRIPT_TIERS,
    WASM_TIERS,
    Count,
    Guards,
    OperationCode,
    ProbedBuild,
    Shares,
    Unreached,
)
from jitstats.kinds.guards.findings import by_name
from jitstats.render.numbers import tenths
from jitstats.render.sections import Table


def unreached_by_name(probes: Sequence[Unreached]) -> dict[str, list[Unreached]]:
    groups: dict[str, list[Unreached]] = {}
    for probe in probes:
        groups.setdefault(probe["finding"], []).append(probe)
    return groups


def findings(document: Guards) -> Table:
    """Returns a row for each finding that is not accepted, with the worst first."""
    rows = []
    for name, losses in by_name(document["lost"]).items():
        what = sentences.what_happened(losses[0])
        operations = str(len(sentences.operations_of(losses)))
        rows.append([name, what, sentences.tiers_of(losses), sentences.counts(losses), operations])
    for name, probes in unreached_by_name(document["unknown"]).items():
        tiers = ", ".join(dict.fromkeys(probe["tier"] for probe in probes))
        operations = str(len({probe["operation"] for probe in probes}))
        rows.append([name, sentences.unreached(probes), tiers, "unknown", operations])
    header = ["finding", "what happened", "tiers", "checks guarded", "operations"]
    return Table(f"Findings in the guards of {document['arm']}", header, rows, range(3, 5))


def accepted(document: Guards) -> Table:
    rows = []
    for name, losses in by_name(document["allowed"]).items():
        rows.append([name, sentences.counts(losses), losses[0]["because"]])
    for name, probes in unreached_by_name(document["allowed_unknown"]).items():
        rows.append([name, "unknown", probes[0]["because"]])
    return Table("Accepted findings", ["finding", "checks guarded", "reason"], rows, range(1, 2))


def differences(document: Guards) -> Table:
    """Returns every change by class and tier, whether it is a finding or not."""
    groups = {
        "LOST": document["lost"],
        "accepted": document["allowed"],
        "removed with their checks": document["removed"],
        "gained": document["gained"],
    }
    rows = []
    for label, changes in groups.items():
        for change in changes:
            counts = sentences.counts([change])
            names = sentences.first_few(change["operations"])
            rows.append([label, change["class"], change["tier"], counts, names])
    title = f"Changes in the guards of {document['arm']} (parent → patched build)"
    header = ["change", "class", "tier", "checks guarded", "operations"]
    return Table(title, header, rows, range(3, 4))


def _guards_in(code: OperationCode | None) -> str:
    if not code:
        return "unknown"
    texts = []
    for guard_class, count in code["classes"].items():
        text = f"{guard_class} {count['guarded']}"
        if count["checks"] not in (None, count["guarded"]):
            text += f" of {count['checks']}"
        texts.append(text)
    return ", ".join(texts) or "none found"


def _operations(build: ProbedBuild, language: str, its_tiers: Sequence[str]) -> Table:
    probed_tiers: set[str] = set()
    for codes in build["operations"].values():
        probed_tiers.update(codes)
    tiers = [tier for tier in its_tiers if tier in probed_tiers]
    rows = []
    for operation, codes in build["operations"].items():
        cells = [_guards_in(codes[tier]) if tier in codes else "" for tier in tiers]
        if any(cells) and operation not in build["absent"]:
            rows.append([operation, *cells])
    title = f"Guarded checks in {language}, by operation and tier"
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
    title = f"Checks that have a guard in {code}: {whose}"
    return Table(title, header, rows, range(2, len(header)))


def operations(build: ProbedBuild) -> list[Table]:
    """Returns the guards of each operation in one build."""
    javascript = _operations(build, "JavaScript", JAVASCRIPT_TIERS)
    return [javascript, _operations(build, "wasm", WASM_TIERS)]


def inventory(document: Guards) -> list[Table]:
    """Returns the tables of the guards in the workload, or else in one build's probes."""
    parent = document["parent"]
    shown = []
    if parent and document["workload"]:
        shown = [_shares(parent, "the parent"), _shares(document, "the patched build")]
    elif not parent:
        if not document["workload"]:
            shown = operations(document)
        shown.append(_shares(document, engine_title(document["engine"])))
    return [table for table in shown if table.rows]


def as_data(document: Guards) -> pd.DataFrame:
    """Returns a row for each build, operation, tier and class."""
    builds = {"this": document, "parent": document["parent"]}
    rows = []
    for role, build in builds.items():
        for operation, codes in build["operations"].items() if build else ():
            for tier, code in codes.items():
                for guard_class, count in code["classes"].items() if code else ():
                    rows.append(
                        [role, operation, tier, guard_class, count["checks"], count["guarded"]]
                    )
    columns = ["build", "operation", "tier", "class", "checks", "guarded"]
    return pd.DataFrame(rows, columns=columns).astype({"checks": "Int64"})
