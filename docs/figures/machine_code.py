"""The figures of what the JIT's code holds and executes, and of what removing its guards wins."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from figures.studies import stored
from figures.writing import engine, markdown, paragraphs, plot, session, source, table, text
from jitasm.capture.documents import CodeSummary, HotSiteCoverage
from jitstats.kinds.capture import figures as capture_figures
from jitstats.kinds.capture import gadgets as gadget_tables
from jitstats.kinds.capture import pairs, pairs_figure
from jitstats.kinds.capture import tables as capture_tables
from jitstats.kinds.capture.document import ArmOrFile
from jitstats.kinds.explanation import tables as explanation_tables
from jitstats.kinds.simulation.stored import simulation_of
from jitstats.render.drawing import Drawing, styled
from jitstats.render.numbers import UNAVAILABLE, plus_minus, tenths
from jitstats.stats.estimator import Bounds

#: The simulated core was fixed with only these subtests in view. The others judge it.
_TUNED_ON = ["Richards", "DeltaBlue", "Crypto", "RayTrace", "EarleyBoyer"]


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
    rows.append(_executed_row("all, by instructions", capture, None))
    header = ["Subtest", "Index sites", "Object sites", "Millions executed", "In C++"]
    header += ["cmov, then a load", "A load at once", "Index rate", "Object rate", "Sites for 90%"]
    return paragraphs(table(header, rows), source(stored("simulated")))


@plot
def cmov_then_load() -> Drawing | None:
    results = stored("simulated").results
    assert results.captures
    return pairs_figure.draw(pairs.of_capture(results.captures, results.manifest.workload.name))


@plot
def cost_against_sequences() -> Drawing | None:
    with styled():
        return capture_figures.cost(stored("firefox-zen3").summary, _octane())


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
def time_won() -> str:
    study = stored("time-won")
    by_class, fences, by_subtest = explanation_tables.total_tables(study.explanation)
    return paragraphs(*map(markdown, (by_class, fences, by_subtest)), source(study))


class _Validation(NamedTuple):
    """One subtest's loss, and the time that `adjacent` wins, both simulated and measured."""

    subtest: str
    simulated_loss: float | None
    native_loss: Bounds
    simulated_won: float
    native_won: Bounds


class _Errors(NamedTuple):
    """The simulator's absolute errors over some subtests, in points."""

    mean_in_loss: float
    mean_in_won: float
    worst: float


def _against_native() -> list[_Validation]:
    native_losses = stored("firefox-zen3").arms["all-jit"]["subtests"]
    explained = {subtest["name"]: subtest for subtest in stored("time-won").explanation["subtests"]}
    validations = []
    for subtest in simulation_of(stored("simulated").results)["subtests"]:
        name = subtest["name"]
        won = subtest["what_if"][0]["simulated_won_pct"]
        what_ifs = {what_if["name"]: what_if for what_if in explained[name]["what_if"]}
        native_won = what_ifs["adjacent"]["time_won_pct"]
        assert won is not None and native_won, name
        loss = subtest["simulated_loss_pct"]
        validations.append(_Validation(name, loss, native_losses[name], won, native_won))
    return validations


def _errors(validations: Sequence[_Validation]) -> _Errors:
    in_loss = []
    in_won = []
    for row in validations:
        if row.simulated_loss is not None:
            in_loss.append(abs(row.simulated_loss - row.native_loss["estimate"]))
        in_won.append(abs(row.simulated_won - row.native_won["estimate"]))
    return _Errors(fmean(in_loss), fmean(in_won), max(in_loss + in_won))


def _held_out(validations: Sequence[_Validation]) -> list[_Validation]:
    return [row for row in validations if row.subtest not in _TUNED_ON]


def _error_row(label: str, validations: Sequence[_Validation]) -> list[str]:
    errors = _errors(validations)
    return [label, tenths(errors.mean_in_loss), "", tenths(errors.mean_in_won), ""]


@text
def simulated_against_native() -> str:
    validations = _against_native()
    rows = []
    for row in validations:
        label = f"{row.subtest} (tuned on)" if row.subtest in _TUNED_ON else row.subtest
        loss = UNAVAILABLE if row.simulated_loss is None else tenths(row.simulated_loss)
        won = tenths(row.simulated_won)
        rows.append([label, loss, plus_minus(row.native_loss), won, plus_minus(row.native_won)])
    tuned_on = [row for row in validations if row.subtest in _TUNED_ON]
    rows.append(_error_row("mean error on those five", tuned_on))
    rows.append(_error_row("mean error on the other ten", _held_out(validations)))
    header = ["Subtest", "Simulated loss, %", "Native loss, %"]
    header += ["Simulated time won", "Native time won"]
    parts = [table(header, rows)]
    if warnings := simulation_of(stored("simulated").results)["warnings"]:
        items = [f"- {warning.removeprefix('Warning: ')}" for warning in warnings]
        parts += ["The simulation warned that:", "\n".join(items)]
    return paragraphs(*parts)


@text
def simulator_error() -> str:
    """Returns the table in prefs/champsim.toml that every simulated figure is shown with."""
    validations = _against_native()
    held_out = _errors(_held_out(validations))
    native = stored("firefox-zen3")
    lines = [
        "[error]",
        f'cpu = "{engine(native)} on {native.summary["machine"]["cpu"]}"',
        f"loss_points = {tenths(held_out.mean_in_loss)}",
        f"won_points = {tenths(held_out.mean_in_won)}",
        f"worst_points = {tenths(_errors(validations).worst)}",
    ]
    return "\n".join(lines)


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


@text
def simulated_richards() -> str:
    return session(stored("simulated-richards"))
