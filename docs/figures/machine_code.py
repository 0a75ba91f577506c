"""The figures of what the JIT's code holds and executes, and of the time that its guards take."""

from figures.studies import stored
from figures.writing import markdown, paragraphs, plot, session, source, table, text
from jitasm.capture.documents import CodeSummary, HotSiteCoverage
from jitstats.kinds.capture import figures as capture_figures
from jitstats.kinds.capture import gadgets as gadget_tables
from jitstats.kinds.capture import pairs, pairs_figure
from jitstats.kinds.capture import tables as capture_tables
from jitstats.kinds.capture.document import ArmOrFile
from jitstats.kinds.explanation import tables as explanation_tables
from jitstats.render.drawing import Drawing, styled


def _octane() -> ArmOrFile:
    return stored("simulated").capture("all-jit")


def _executed_row(name: str, part: CodeSummary, coverage: HotSiteCoverage | None) -> list[str]:
    exact = part["exact"]
    assert exact
    sites = part["workload"]["classes"]
    counts = [sites["index"], sites["object"], exact["instructions"] // 10**6]
    per_1000 = exact["per_1000"]
    rates = [per_1000["cmov_load"], per_1000["cmov_load_adjacent"]]
    rates += [per_1000["classes"]["index"], per_1000["classes"]["object"]]
    return [
        name,
        *(f"{count:,}" for count in counts),
        f"{exact['native_instructions'] / exact['instructions']:.0%}",
        *(f"{rate:.1f}" for rate in rates),
        str(coverage["sites_for_pct"]["90"]) if coverage else "",
    ]


@text
def executed() -> str:
    capture = _octane()
    rows = []
    for name, subtest in capture["by_subtest"].items():
        rows.append(_executed_row(name, subtest, subtest["coverage"]))
    rows.append(_executed_row("all subtests together", capture, None))
    header = ["Subtest", "Index sites", "Object sites", "Instructions, millions", "Share in C++"]
    header += ["cmov+load rate", "Adjacent load rate", "Index mask rate", "Object guard rate"]
    header.append("Sites that make 90% of executed guards")
    return paragraphs(table(header, rows), source(stored("simulated")))


@plot
def cmov_then_load() -> Drawing | None:
    results = stored("simulated").results
    assert results.captures
    return pairs_figure.draw(pairs.of_capture(results.captures, results.manifest.workload.name))


@plot
def cost_against_sequences() -> Drawing | None:
    with styled():
        return capture_figures.cost(stored("firefox").summary, _octane())


@text
def table_sizes() -> str:
    return markdown(gadget_tables.sizing_table(_octane()))


@text
def growth() -> str:
    return markdown(capture_tables.growth_table([_octane()]))


@text
def distances() -> str:
    return markdown(capture_tables.distance_table(_octane()))


@text
def detectors() -> str:
    return markdown(capture_tables.detector_table(_octane()))


@text
def idioms() -> str:
    return markdown(capture_tables.idiom_table(_octane()))


@text
def time_saved() -> str:
    study = stored("time-saved")
    by_class, fences, _ = explanation_tables.total_tables(study.explanation)
    return paragraphs(markdown(by_class), markdown(fences), source(study))


@text
def richards() -> str:
    return session(stored("richards"))


@text
def counts() -> str:
    return session(stored("counts"))


@text
def gadgets() -> str:
    capture = stored("counts").capture("all-jit")
    makers = [
        gadget_tables.in_flight_table,
        gadget_tables.dependence_table,
        gadget_tables.repeats_table,
    ]
    tables = [make(capture) for make in makers]
    return paragraphs(*(f"{shown.title}:\n\n{markdown(shown)}" for shown in tables))
