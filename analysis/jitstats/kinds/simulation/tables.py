"""A simulation as sentences and rows of plain text. Every simulated figure is called so, and comes with its error."""

from jitstats.kinds.common.titles import selected_guards, source_place
from jitstats.kinds.simulation.document import Document
from jitstats.render.numbers import UNAVAILABLE, tenths
from jitstats.render.sections import Answer, Caution, Section, Table, as_detail

#: A function with a smaller percentage of the work gets no row.
_SHOWN_PCT = 5
_OF_A_RUN = ("instructions", "simulated_cycles")


def _figure(value: float | None) -> str:
    return UNAVAILABLE if value is None else tenths(value)


def _error(document: Document) -> str:
    if not (error := document["simulator"]["error"]):
        return "How far this build of ChampSim is from a real CPU has not been measured."
    return (
        f"Against {error['cpu']}, this simulator's mean error was {error['loss_points']:g} points in a subtest's loss "
        f"and {error['won_points']:g} in time won. Its largest in either was {error['worst_points']:g}."
    )


def answer(document: Document) -> str:
    subtests = document["subtests"]
    if not document["simulator"]["program"]:
        count = sum(len(each["regions"]) for each in subtests)
        return f"{count} weighted regions were traced in each arm, and nothing was simulated."
    work = subtests[0]["name"] if len(subtests) == 1 else f"{len(subtests)} subtests"
    parts = []
    if (loss := document["simulated_loss_pct"]) is not None:
        parts.append(f"{document['arm']} costs {tenths(loss)}% on {work}")
    for each in subtests[0]["what_if"] if len(subtests) == 1 else ():
        if each["simulated_won_pct"] is not None:
            parts.append(
                f"removing {selected_guards(each['name'])} wins {tenths(each['simulated_won_pct'])} points"
            )
    sentences = [f"Simulated, {', and '.join(parts)}."] if parts else []
    if loss is None:
        sentences.append(
            "There is no loss in all: that takes two arms, with the same work in each, in every subtest."
        )
    return " ".join([*sentences, _error(document)])


def _simulated(document: Document) -> Table:
    rows, header = [], ["subtest"]
    for subtest in document["subtests"] if document["simulator"]["program"] else ():
        columns = {
            f"loss of {arm['name']}, %": _figure(arm["simulated_loss_pct"])
            for arm in subtest["arms"][1:]
        }
        columns |= {
            f"won by --what-if {each['name']}": _figure(each["simulated_won_pct"])
            for each in subtest["what_if"]
        }
        for arm in subtest["arms"]:
            columns[f"IPC of {arm['name']}"] = (
                f"{ipc:.2f}" if (ipc := arm["simulated_ipc"]) else UNAVAILABLE
            )
        rows.append([subtest["name"], *columns.values()])
        header = ["subtest", *columns]
    return Table(
        "Simulated in ChampSim: cycles for equal work. IPC is not comparable between arms",
        header,
        rows,
    )


def _checks(document: Document) -> Table:
    rows = []
    for subtest in document["subtests"]:
        own = [
            [
                f"{kind} guards per 1,000",
                "",
                f"{rate['exact_per_1000']:.2f}",
                f"{rate['traced_per_1000']:.2f}",
            ]
            for kind, rate in subtest["classes"].items()
            if rate["exact_per_1000"] >= 1
        ]
        for each in (each for each in subtest["functions"] if each["exact_pct"] >= _SHOWN_PCT):
            place = source_place(each["file"], each["line"], 0) if each["file"] else ""
            own.append(
                [f"{each['name']}, %", place, tenths(each["exact_pct"]), tenths(each["traced_pct"])]
            )
        for arm in subtest["arms"][1:]:
            growth = tenths(arm["exact_growth_pct"]), tenths(arm["traced_growth_pct"])
            own.append([f"more instructions in {arm['name']}, %", "", *growth])
        rows += [[subtest["name"], *row] for row in own]
    header = ["subtest", "what", "where", "in all the work", "in the regions"]
    return Table(
        f"The weighted regions against the exact counts of {document['arm']}",
        header,
        rows,
        range(3, 5),
    )


def region_rows(document: Document) -> list[dict[str, object]]:
    """Returns a row for each region in each arm, and for each what-if in the last."""
    rows = []
    for subtest in document["subtests"]:
        for number, region in enumerate(subtest["regions"]):
            place = {"subtest": subtest["name"], "region": number}
            place |= {key: region[key] for key in ("benchmark", "weight", "left_out")}
            for arm in region["traces"]:
                rows.append(
                    place
                    | {"arm": arm, "what_if": None}
                    | {key: region[key][arm] for key in _OF_A_RUN}
                )
            for name, run in region["what_if"].items():
                rows.append(
                    place
                    | {"arm": document["arm"], "what_if": name}
                    | {key: run[key] for key in _OF_A_RUN}
                )
    return rows


def tables(document: Document) -> list[Table]:
    return [table for table in (_simulated(document), as_detail(_checks(document))) if table.rows]


def remarks(document: Document) -> list[str]:
    lines = [
        f"No figure for {each['name']} in {subtest['name']}. {each['unavailable']}"
        for subtest in document["subtests"]
        for each in subtest["what_if"]
        if each["unavailable"]
    ]
    if document["simulator"]["program"]:
        lines.append(
            "ChampSim has no wrong path and no fences: it shows no lfence's cost, nor that a design is safe."
        )
    else:
        lines.append(
            "simulation.json gives each trace's weight, warm-up and length. To simulate them, add --resume."
        )
    lines += [f"{folder} runs by itself. It has not met gem5." for folder in document["standalone"]]
    return [*lines, *document["notes"], *map(Caution, document["warnings"])]


def sections(document: Document) -> list[Section]:
    return [Answer(answer(document)), *tables(document), *remarks(document)]
