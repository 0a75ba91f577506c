"""A comparison as rows of plain text."""

from collections import defaultdict

from jitstats.compare.document import Comparison
from jitstats.kinds.costs import published
from jitstats.kinds.costs.guest_tables import counted
from jitstats.render.numbers import UNAVAILABLE, bounds, plus_minus, quantity, signed, tenths
from jitstats.render.sections import Caution, Table

_SEVERAL_STATES = (
    "These were measured in different states of the core, and SSBD costs less on a shared one. "
    "Compare only results of one state."
)


def _losses(comparison: Comparison) -> Table:
    studies = [each for each in comparison["results"] if each["arms"]]
    names = list(dict.fromkeys(arm["name"] for each in studies for arm in each["arms"][1:]))
    by = [comparison["by"]] if comparison["by"] else []
    states = {each["fields"]["core"] for each in studies}
    of_core = ["core"] if (len(states) > 1 or "shared" in states) and by != ["core"] else []
    rows = []
    for each in studies:
        losses = {arm["name"]: plus_minus(arm["score_loss_pct"]) for arm in each["arms"][1:]}
        row = [str(each["group"])] if by else []
        row += [
            each["label"],
            *(str(each["fields"][name]) for name in of_core),
            each["arms"][0]["name"],
        ]
        rows.append([*row, *(losses.get(name, "not run") for name in names)])
    title = "Score loss, %, each against its own baseline (± is the 95% interval)"
    labels = [*by, "result", *of_core, "baseline"]
    return Table(title, [*labels, *names], rows, range(len(labels), 999))


def _imported(comparison: Comparison) -> Table:
    rows = []
    for each in (each for each in comparison["results"] if not each["arms"]):
        for found in each["values"]:
            mean, low, high = (
                value is not None and quantity(value, found["unit"])
                for value in (found["mean"], found["low"], found["high"])
            )
            interval = f"{low} to {high}" if low else "none"
            counts = [str(found["n"]), str(found["failures"])]
            rows.append([each["label"], found["name"], mean or UNAVAILABLE, interval, *counts])
    return Table(
        "Imported results",
        ["file", "benchmark", "mean", "95% interval", "n", "failures"],
        rows,
        range(2, 6),
    )


def _instructions(comparison: Comparison) -> Table:
    arms = [
        (each["label"], *pair)
        for each in comparison["results"]
        for pair in each.get("counts", {}).items()
    ]
    return Table(
        *counted(
            {f"{label}: {arm}": counts for label, arm, counts in arms if counts["instructions"]}
        )
    )


def _sites(comparison: Comparison) -> Table:
    arms = [
        (each["label"], *pair)
        for each in comparison["results"]
        for pair in each.get("sites", {}).items()
    ]
    classes = list(
        dict.fromkeys(name for _, _, own in arms for name, count in own.items() if count)
    )
    rows = [
        [label, arm, *(f"{own.get(name, 0):,}" for name in classes)] for label, arm, own in arms
    ]
    title = (
        "Sites in the captured code, by class. Recompilation alone moves them by tens of percent"
    )
    return Table(title, ["result", "capture", *classes], rows, range(2, 99))


def _pairs(comparison: Comparison) -> Table:
    found = [
        (each["label"], pairs) for each in comparison["results"] for pairs in each.get("pairs", [])
    ]
    classes = list(dict.fromkeys(kind for _, pairs in found for kind in pairs["classes"]))
    rows = []
    for label, pairs in found:
        rates = [
            *(pairs["classes"].get(kind, 0) for kind in classes),
            pairs["per_1000"]["estimate"],
        ]
        rows.append([label, pairs["arm"], pairs["subtest"], *(f"{rate:.2f}" for rate in rates)])
    title = "Cmov, then a dependent load, per 1,000 executed instructions"
    return Table(title, ["result", "arm", "subtest", *classes, "sum"], rows, range(3, 99))


def _unpaired(comparison: Comparison) -> Table:
    rows = []
    for each in comparison["unpaired"]:
        change, p_value = each["score_change_pct"], each["mann_whitney_p"]
        figures = [
            f"{tenths(change['estimate'])}%",
            bounds(change),
            "none" if p_value is None else f"{p_value:.2g}",
        ]
        rows.append([each["from"], each["to"], each["of"], *figures])
    title = "Change in absolute score, unpaired: whatever drifted between the two runs is in it too"
    return Table(
        title, ["from", "to", "of", "change", "95% interval", "Mann-Whitney p"], rows, range(3, 6)
    )


def _steps(comparison: Comparison) -> Table:
    rows = []
    for trend in comparison.get("trends", []):
        for step in trend["steps"]:
            differences = ", ".join(step["differences"]) or "nothing recorded"
            rows.append(
                [
                    trend["arm"],
                    step["before"],
                    step["after"],
                    differences,
                    signed(step["change_pct"]),
                ]
            )
    header = ["arm", "last before", "first after", "what differs", "change, points (95% interval)"]
    return Table("Where the cost steps", header, rows, range(4, 5))


def _differences(comparison: Comparison) -> Table:
    rows = []
    for name in comparison["differences"]:
        holders = defaultdict(list)
        for each in (each for each in comparison["results"] if each["fields"]):
            value = each["fields"].get(name)
            holders["unknown" if value is None else str(value)].append(each["label"])
        for place, (value, labels) in enumerate(holders.items()):
            more = f" and {len(labels) - 3} more" if len(labels) > 3 else ""
            rows.append(["" if place else name, value, ", ".join(labels[:3]) + more])
    return Table("What differs between the manifests", ["field", "value", "in"], rows, range(0))


def tables(comparison: Comparison) -> list[Table]:
    makers = _losses, _imported, _instructions, _pairs, _sites, _unpaired, _differences, _steps
    found = [make(comparison) for make in makers]
    found[1:1] = [published.table(cited)] if (cited := comparison["published"]) else []
    return [table for table in found if table.rows]


def remarks(comparison: Comparison) -> list[str]:
    same = (
        len(comparison["results"]) > 1
        and not comparison["differences"]
        and comparison["results"][0]["arms"]
    )
    lines = [
        "Each result stands alone: nothing is pooled.",
        *["Their manifests do not differ."] * bool(same),
    ]
    lines += [
        f"{each['arm']} shows no step in {len(each['points'])} dated results of {each['of']}."
        for each in comparison.get("trends", [])
        if not each["steps"]
    ]
    if len({each["fields"]["core"] for each in comparison["results"] if each["arms"]}) > 1:
        lines.append(_SEVERAL_STATES)
    if same and comparison["results"][0]["fields"].get("protocol") == "sequential":
        lines.append(
            "No manifest records the files that a command reads: check that those were the same."
        )
    return lines + [Caution(warning) for warning in comparison["warnings"]]
