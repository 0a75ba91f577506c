"""A capture's summary as rows of plain text."""

from collections.abc import Mapping, Sequence

from jitasm.capture.documents import Counts, Quality, Rates
from jitstats.kinds.capture import executed, gadgets, sentences
from jitstats.kinds.capture.document import (
    OTHER,
    VIEWS,
    ArmOrFile,
    Barrier,
    Document,
    View,
    barrier,
    label,
    mitigation_sites,
)
from jitstats.render.numbers import UNAVAILABLE
from jitstats.render.sections import Answer, Section, Table, as_detail

#: The distances from a cmov to its first use that are shown, in instructions.
REACHES = [1, 2, 4, 8, 16, 32, 64]
_TOTALS_HEADER = ["instructions", "cmov", "cmov+load", "adjacent load"]


def _percent(share: float | None) -> str:
    return UNAVAILABLE if share is None else f"{100 * share:.0f}%"


def _classes(captures: Sequence[ArmOrFile]) -> list[str]:
    """Returns the classes that occur in any of the captures, and "other"."""
    shown = {OTHER}
    for capture in captures:
        shown.update(name for name, count in capture["classes"].items() if count)
    return [name for name in captures[0]["classes"] if name in shown]


def _count_cells(counts: Counts, classes: list[str], barriers: list[Barrier]) -> list[str]:
    numbers = [
        counts["instructions"],
        counts["cmov"],
        counts["cmov_load"],
        counts["cmov_load_adjacent"],
    ]
    numbers += [counts["classes"][name] for name in classes]
    numbers += [counts[name] for name in barriers]
    return [f"{number:,}" for number in numbers]


def static_table(captures: Sequence[ArmOrFile]) -> Table:
    classes = _classes(captures)
    barriers = list(dict.fromkeys(barrier(capture) for capture in captures))
    rows = []
    for capture in captures:
        parts = {
            "workload": capture["workload"],
            "its wasm only": capture["wasm"],
            "shared stubs": capture["shared"],
        }
        for name, counts in parts.items():
            if counts:
                rows.append([label(capture), name, *_count_cells(counts, classes, barriers)])
    title = (
        "Static counts, including code that never ran (cmov+load: a load's address depends on "
        f"the cmov within {captures[0]['window']} instructions)"
    )
    header = ["arm or file", "code", *_TOTALS_HEADER, *classes, *barriers]
    return Table(title, header, rows, range(2, len(header)))


def _sites_by(capture: ArmOrFile, by: str, parts: Mapping[str, Counts]) -> Table:
    """Returns the sites of each tier or subtest. It has no rows if there is only one."""
    classes = _classes([capture])
    barriers = [barrier(capture)]
    rows = []
    if len(parts) > 1:
        rows = [[name, *_count_cells(counts, classes, barriers)] for name, counts in parts.items()]
    header = [by, *_TOTALS_HEADER, *classes, *barriers]
    return Table(f"{label(capture)}: static counts by {by}", header, rows)


def _sampled_by(capture: ArmOrFile, by: str, parts: Mapping[str, Rates | None]) -> Table:
    classes = _classes([capture])
    rows = []
    for name, part in parts.items():
        if not part or not part["per_1000"]:
            continue
        rates = part["per_1000"]
        shown = [rates["cmov_load"], rates["cmov_load_adjacent"]]
        shown += [rates["classes"][guard_class] for guard_class in classes]
        shown.append(rates["lfence"])
        rows.append([name, *map(sentences.sampled_rate, shown)])
    title = (
        f"{label(capture)}: sampled share of time, per 1,000, by {by} "
        "(not counts; ± is the 95% interval)"
    )
    return Table(title, [by, "cmov+load", "adjacent load", *classes, "lfence"], rows)


def detector(name: str) -> str:
    """Says what a detector looks for, given its key in the JSON."""
    if name == "adjacent pair":
        return "adjacent load"
    return name.replace("window of", "load within")


def _quality_cells(quality: Quality | None) -> list[str]:
    if not quality:
        return [UNAVAILABLE, UNAVAILABLE]
    return [_percent(quality["precision"]), _percent(quality["recall"])]


def detector_table(capture: ArmOrFile) -> Table:
    views: list[View] = ["static", "dynamic"] if capture["dynamic"] else ["static"]
    header = ["detector"]
    for view in views:
        header += [f"precision, by {VIEWS[view]}", f"recall, by {VIEWS[view]}"]
    rows = []
    for name, qualities in capture["detectors"].items():
        row = [detector(name)]
        for view in views:
            row += _quality_cells(qualities[view])
        rows.append(row)
    return Table(f"{label(capture)}: how well each candidate detector finds guards", header, rows)


def distance_table(capture: ArmOrFile) -> Table:
    rows = []
    for view, counted in VIEWS.items():
        distances = capture["distances"][view]
        if not distances or not distances["total"]:
            continue
        row = [f"by {counted}"]
        for reach in REACHES:
            within = sum(count for at, count in distances["at"].items() if int(at) <= reach)
            row.append(_percent(within / distances["total"]))
        rows.append(row)
    title = (
        f"{label(capture)}: guards whose result is first used in an address within N instructions"
    )
    return Table(title, ["N", *map(str, REACHES)], rows)


def _coverage_table(capture: ArmOrFile) -> Table:
    rows = []
    for name, subtest in capture["by_subtest"].items():
        if coverage := subtest["coverage"]:
            counts = [*coverage["sites_for_pct"].values(), coverage["executed_sites"]]
            rows.append([name, *map(str, counts)])
    title = f"{label(capture)}: number of sites that account for a share of the executed guards"
    return Table(title, ["subtest", "50%", "90%", "99%", "100%"], rows)


def idiom_table(capture: ArmOrFile) -> Table:
    rows = []
    for idiom in capture["idioms"]:
        if idiom["class"] != OTHER:
            rows.append([idiom["idiom"], f"{idiom['sites']:,}", idiom["bytes"]])
    header = ["idiom", "sites", "example bytes, up to the cmov"]
    return Table(f"{label(capture)}: guard idioms", header, rows, range(1, 2))


def _executed_growth(capture: ArmOrFile) -> dict[str, float] | None:
    return capture["exact"]["growth_pct"] if capture["exact"] else None


def growth_table(captures: Sequence[ArmOrFile]) -> Table:
    """Returns the growth of the code and, since most code is cold, of what was counted to run."""
    is_counted = any(_executed_growth(capture) for capture in captures)
    rows = []
    for capture in captures:
        executed_growth = _executed_growth(capture)
        for guard_class, growth in capture["growth_pct"].items():
            row = [label(capture), guard_class]
            row += [f"{growth['code_bytes']:.2f}%", f"{growth['instructions']:.2f}%"]
            if is_counted and executed_growth is not None:
                row.append(f"{executed_growth.get(guard_class, 0):.2f}%")
            elif is_counted:
                row.append(UNAVAILABLE)
            rows.append(row)
    title = "Growth in code size due to each class of guard"
    header = ["capture", "class", "code bytes", "static instructions"]
    if is_counted:
        header.append("executed instructions")
    else:
        title += " (--exact adds the growth in executed instructions)"
    return Table(title, header, rows, range(2, len(header)))


def _execution_tables(capture: ArmOrFile) -> list[Table]:
    """Returns the tables of what ran, counted or else sampled, the most important first."""
    subtests = capture["by_subtest"]
    if capture["exact"]:
        return executed.tables(capture, capture["exact"], _classes([capture]))
    dynamic = capture["dynamic"]
    if not dynamic:
        return []
    by_subtest = {name: subtest["dynamic"] for name, subtest in subtests.items()}
    by_subtest["all"] = dynamic
    return [
        _sampled_by(capture, "subtest", by_subtest),
        _sampled_by(capture, "tier", dynamic["by_tier"]),
    ]


def _tables_of(capture: ArmOrFile) -> list[Table]:
    executions = _execution_tables(capture)
    by_subtest = {name: subtest["workload"] for name, subtest in capture["by_subtest"].items()}
    details = [
        *executions[1:],
        _sites_by(capture, "tier", capture["by_tier"]),
        _sites_by(capture, "subtest", by_subtest),
    ]
    if mitigation_sites(capture):
        details += [
            distance_table(capture),
            detector_table(capture),
            _coverage_table(capture),
            idiom_table(capture),
        ]
    return [*executions[:1], *gadgets.tables(capture), *map(as_detail, details)]


def tables(document: Document) -> list[Table]:
    """Returns the tables of all captures, then those of each with sites, or else of the last."""
    captures = document["captures"]
    all_tables = [static_table(captures), as_detail(growth_table(captures))]
    with_sites = [capture for capture in captures if mitigation_sites(capture)]
    for capture in with_sites or captures[-1:]:
        all_tables += _tables_of(capture)
    return [table for table in all_tables if table.rows]


def sections(document: Document) -> list[Section]:
    """Returns all that a terminal can show of a capture."""
    return [Answer(sentences.answer(document)), *sentences.remarks(document), *tables(document)]
