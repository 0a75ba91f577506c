"""A simulation as sentences and rows of plain text.

Every simulated figure is called so, and comes with the simulator's error.
"""

from collections.abc import Sequence

from jitstats.kinds.common.titles import selected_guards, source_place
from jitstats.kinds.simulation import accuracy, points
from jitstats.kinds.simulation.document import SimulatedSubtest, SimulatedWhatIf, Simulation
from jitstats.kinds.simulation.record import AFTER_LOAD
from jitstats.render.numbers import UNAVAILABLE, bounds, plus_minus, tenths
from jitstats.render.sections import Answer, Caution, Section, Table, as_detail
from jitstats.stats.estimator import Bounds
from jitstats.stats.intervals import ends

#: A function with a smaller percentage of the work gets no row.
_LEAST_SHOWN_PCT = 5
#: Nor does a class with fewer guards per 1,000 instructions.
_LEAST_SHOWN_RATE = 1


def _figure(value: float | None) -> str:
    return UNAVAILABLE if value is None else tenths(value)


def _percent(interval: Bounds) -> str:
    span = f" ({bounds(interval)})" if ends(interval) else ""
    return f"{tenths(interval['estimate'])}%{span}"


def _speed_up_sentence(document: Simulation, what_if: SimulatedWhatIf, won: Bounds) -> str:
    name = what_if["name"].removesuffix(AFTER_LOAD)
    guards = selected_guards(name)
    if what_if["name"] in document.get("detectors", {}):
        guards = f"the cmovs that {name} chooses"
    change = f"Removing {guards}"
    if what_if["name"].endswith(AFTER_LOAD):
        change = f"Checking after the load, for {guards},"
    sentence = f"{change} saves {_percent(won)} of the time"
    taken_pct = what_if.get("taken_pct")
    if taken_pct is not None and tenths(taken_pct) != tenths(100):
        sentence += f". Only {tenths(taken_pct)}% of those instructions could be rewritten"
    return f"{sentence}."


def _what_ifs_of_the_whole(document: Simulation) -> Sequence[SimulatedWhatIf]:
    if "what_if" in document:
        return document["what_if"]
    # Format 3 has what-ifs only in each subtest.
    subtests = document["subtests"]
    return subtests[0]["what_if"] if len(subtests) == 1 else []


def answer(document: Simulation) -> str:
    subtests = document["subtests"]
    if not document["simulator"]["program"]:
        count = sum(len(subtest["regions"]) for subtest in subtests)
        return f"{count} weighted regions were traced in each arm, and nothing was simulated."
    if loss := points.loss_of(document):
        work = subtests[0]["name"] if len(subtests) == 1 else f"{len(subtests)} subtests"
        sentences = [f"In simulation, {document['arm']} costs {_percent(loss)} on {work}."]
    else:
        sentences = [
            "There is no overall simulated loss, which needs finished simulations of two arms "
            "that do the same work in every subtest."
        ]
    for what_if in _what_ifs_of_the_whole(document):
        if won := points.speed_up_of(what_if):
            sentences.append(_speed_up_sentence(document, what_if, won))
    return " ".join([*sentences, *accuracy.sentences(document["simulator"])])


def _speed_up_cells(what_ifs: Sequence[SimulatedWhatIf]) -> dict[str, str]:
    return {
        f"speed-up of {what_if['name']}, %": plus_minus(points.speed_up_of(what_if))
        for what_if in what_ifs
    }


def _table(title: str, rows: Sequence[dict[str, str]], names: int = 1) -> Table:
    """Makes a table of rows whose cells go by their column's heading. The first few are names."""
    header = list(rows[0]) if rows else []
    cells = [list(row.values()) for row in rows]
    return Table(title, header, cells, range(names, len(header)))


def _simulated(document: Simulation) -> Table:
    rows = []
    for subtest in document["subtests"]:
        row = {"subtest": subtest["name"]}
        for arm in subtest["arms"][1:]:
            row[f"loss of {arm['name']}, %"] = plus_minus(points.loss_of(arm))
        row |= _speed_up_cells(subtest["what_if"])
        for arm in subtest["arms"]:
            ipc = arm["simulated_ipc"]
            row[f"IPC of {arm['name']}"] = f"{ipc:.2f}" if ipc else UNAVAILABLE
        rows.append(row)
    title = "Simulated in ChampSim: cycles for equal work. IPC is not comparable between arms"
    return _table(title, rows)


def _selections(document: Simulation) -> Table:
    rows = []
    for subtest in document["subtests"]:
        for what_if in subtest["what_if"]:
            rate = what_if["guards_per_1000"]
            if rate is None or "taken_pct" not in what_if:
                continue
            row = {
                "subtest": subtest["name"],
                "what-if": what_if["name"],
                "precision, %": _figure(what_if["precision_pct"]),
                "recall, %": _figure(what_if["recall_pct"]),
                "rewritten, %": _figure(what_if["taken_pct"]),
                "rewritten per 1,000 instructions": f"{rate:.2f}",
            }
            rows.append(row)
    title = "The instructions that each design picked, compared with the real guards"
    return _table(title, rows, names=2)


def _sweep(document: Simulation) -> Table:
    rows = []
    for scope in points.scopes(document):
        for point in scope.points:
            row = {"subtest": scope.name, "core": points.core_label(point, document)}
            if len(document["subtests"][0]["arms"]) > 1:
                row[f"loss of {document['arm']}, %"] = plus_minus(point["simulated_loss"])
            rows.append(row | _speed_up_cells(point["what_if"]))
    return _table(f"Simulated on other cores. {accuracy.OF_OTHER_CORES}", rows, names=2)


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
                "stratum": region.get("stratum"),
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
    if document.get("sweep"):
        shown.append(_sweep(document))
    shown.append(_selections(document))
    shown.append(as_detail(_checks(document)))
    return [table for table in shown if table.rows]


def _sweep_remarks(document: Simulation) -> list[str]:
    """Names the cores that lack a speed-up which the default core has."""
    cores = []
    for subtest in document["subtests"]:
        for point in subtest.get("sweep", []):
            for on_default, on_core in zip(subtest["what_if"], point["what_if"], strict=True):
                if on_core["unavailable"] and not on_default["unavailable"]:
                    cores.append(points.core_name(point["core"]))
    if not cores:
        return []
    return [
        f"Some what-ifs have not been simulated with {'; '.join(dict.fromkeys(cores))}. "
        "To fill them in, give those values to --set, with --resume."
    ]


def _remarks(document: Simulation) -> list[str]:
    lines = []
    for subtest in document["subtests"]:
        for what_if in subtest["what_if"]:
            if reason := what_if["unavailable"]:
                lines.append(f"No figure for {what_if['name']} in {subtest['name']}. {reason}")
    lines += _sweep_remarks(document)
    if "simulated_loss" in document and document["simulator"]["program"]:
        lines.append(accuracy.OF_INTERVALS)
    if document["simulator"]["program"]:
        lines.append(
            "ChampSim models neither wrong paths nor fences, so it cannot show what an lfence "
            "costs, or that a design is safe."
        )
    else:
        lines.append(
            "simulation.json gives each trace's weight, warm-up and length. "
            "To simulate them, add --resume."
        )
    lines += [
        f"{folder} runs by itself. It is untested with gem5." for folder in document["standalone"]
    ]
    if earlier := document.get("earlier"):
        lines.append(f"The figures of earlier runs are kept in {', '.join(earlier)}.")
    return [*lines, *document["notes"], *map(Caution, document["warnings"])]


def sections(document: Simulation) -> list[Section]:
    return [Answer(answer(document)), *_tables(document), *_remarks(document)]
