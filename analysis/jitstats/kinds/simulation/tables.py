"""A simulation as sentences and rows of plain text.

Every simulated figure is called so, and comes with the simulator's error.
"""

from jitstats.kinds.common.titles import selected_guards, source_place
from jitstats.kinds.simulation.document import SimulatedSubtest, Simulation
from jitstats.render.numbers import UNAVAILABLE, tenths
from jitstats.render.sections import Answer, Caution, Section, Table, as_detail

#: A function with a smaller percentage of the work gets no row.
_LEAST_SHOWN_PCT = 5
#: Nor does a class with fewer guards per 1,000 instructions.
_LEAST_SHOWN_RATE = 1


def _figure(value: float | None) -> str:
    return UNAVAILABLE if value is None else tenths(value)


def _error_sentence(document: Simulation) -> str:
    error = document["simulator"]["error"]
    if not error:
        return "How far this build of ChampSim is from a real CPU has not been measured."
    return (
        f"Against {error['cpu']}, this simulator's mean error was {error['loss_points']:g} points "
        f"in a subtest's loss and {error['won_points']:g} in time won. "
        f"Its largest in either was {error['worst_points']:g}."
    )


def _gain_clauses(subtest: SimulatedSubtest) -> list[str]:
    clauses = []
    for what_if in subtest["what_if"]:
        won = what_if["simulated_won_pct"]
        if won is not None:
            clauses.append(f"removing {selected_guards(what_if['name'])} wins {tenths(won)} points")
    return clauses


def answer(document: Simulation) -> str:
    subtests = document["subtests"]
    if not document["simulator"]["program"]:
        count = sum(len(subtest["regions"]) for subtest in subtests)
        return f"{count} weighted regions were traced in each arm, and nothing was simulated."
    loss = document["simulated_loss_pct"]
    clauses = []
    if loss is not None:
        work = subtests[0]["name"] if len(subtests) == 1 else f"{len(subtests)} subtests"
        clauses.append(f"{document['arm']} costs {tenths(loss)}% on {work}")
    if len(subtests) == 1:
        clauses += _gain_clauses(subtests[0])
    sentences = []
    if clauses:
        sentences.append(f"Simulated, {', and '.join(clauses)}.")
    if loss is None:
        sentences.append(
            "There is no loss in all: that takes two arms, with the same work in each, "
            "in every subtest."
        )
    sentences.append(_error_sentence(document))
    return " ".join(sentences)


def _simulated_cells(subtest: SimulatedSubtest) -> dict[str, str]:
    """Returns a subtest's simulated figures, by the heading of their column."""
    cells = {}
    for arm in subtest["arms"][1:]:
        cells[f"loss of {arm['name']}, %"] = _figure(arm["simulated_loss_pct"])
    for what_if in subtest["what_if"]:
        cells[f"won by --what-if {what_if['name']}"] = _figure(what_if["simulated_won_pct"])
    for arm in subtest["arms"]:
        ipc = arm["simulated_ipc"]
        cells[f"IPC of {arm['name']}"] = f"{ipc:.2f}" if ipc else UNAVAILABLE
    return cells


def _simulated(document: Simulation) -> Table:
    header = ["subtest"]
    rows = []
    for subtest in document["subtests"]:
        cells = _simulated_cells(subtest)
        header = ["subtest", *cells]
        rows.append([subtest["name"], *cells.values()])
    title = "Simulated in ChampSim: cycles for equal work. IPC is not comparable between arms"
    return Table(title, header, rows)


def _check_rows(subtest: SimulatedSubtest) -> list[list[str]]:
    """Returns rows that set a figure of all the work beside the same figure of the regions."""
    rows = []
    for guard_class, rate in subtest["classes"].items():
        if rate["exact_per_1000"] >= _LEAST_SHOWN_RATE:
            rates = [f"{rate['exact_per_1000']:.2f}", f"{rate['traced_per_1000']:.2f}"]
            rows.append([f"{guard_class} guards per 1,000", "", *rates])
    for function in subtest["functions"]:
        if function["exact_pct"] >= _LEAST_SHOWN_PCT:
            place = source_place(function["file"], function["line"], 0) if function["file"] else ""
            shares = [tenths(function["exact_pct"]), tenths(function["traced_pct"])]
            rows.append([f"{function['name']}, %", place, *shares])
    for arm in subtest["arms"][1:]:
        growth = [tenths(arm["exact_growth_pct"]), tenths(arm["traced_growth_pct"])]
        rows.append([f"more instructions in {arm['name']}, %", "", *growth])
    return rows


def _checks(document: Simulation) -> Table:
    rows = []
    for subtest in document["subtests"]:
        rows += [[subtest["name"], *row] for row in _check_rows(subtest)]
    title = f"The weighted regions against the exact counts of {document['arm']}"
    header = ["subtest", "what", "where", "in all the work", "in the regions"]
    return Table(title, header, rows, range(3, 5))


def region_rows(document: Simulation) -> list[dict[str, object]]:
    """Returns a row for each region in each arm, and for each what-if in the last."""
    rows = []
    for subtest in document["subtests"]:
        for number, region in enumerate(subtest["regions"]):
            place = {
                "subtest": subtest["name"],
                "region": number,
                "benchmark": region["benchmark"],
                "weight": region["weight"],
                "left_out": region["left_out"],
            }
            for arm in region["traces"]:
                row = {**place, "arm": arm, "what_if": None}
                row["instructions"] = region["instructions"][arm]
                row["simulated_cycles"] = region["simulated_cycles"][arm]
                rows.append(row)
            for name, run in region["what_if"].items():
                row = {**place, "arm": document["arm"], "what_if": name}
                row["instructions"] = run["instructions"]
                row["simulated_cycles"] = run["simulated_cycles"]
                rows.append(row)
    return rows


def _tables(document: Simulation) -> list[Table]:
    shown = []
    if document["simulator"]["program"]:
        shown.append(_simulated(document))
    shown.append(as_detail(_checks(document)))
    return [table for table in shown if table.rows]


def _remarks(document: Simulation) -> list[str]:
    lines = []
    for subtest in document["subtests"]:
        for what_if in subtest["what_if"]:
            if reason := what_if["unavailable"]:
                lines.append(f"No figure for {what_if['name']} in {subtest['name']}. {reason}")
    if document["simulator"]["program"]:
        lines.append(
            "ChampSim has no wrong path and no fences: it shows no lfence's cost, "
            "nor that a design is safe."
        )
    else:
        lines.append(
            "simulation.json gives each trace's weight, warm-up and length. "
            "To simulate them, add --resume."
        )
    lines += [f"{folder} runs by itself. It has not met gem5." for folder in document["standalone"]]
    return [*lines, *document["notes"], *map(Caution, document["warnings"])]


def sections(document: Simulation) -> list[Section]:
    return [Answer(answer(document)), *_tables(document), *_remarks(document)]
