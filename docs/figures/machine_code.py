"""The figures of what the JIT's code holds and executes, and of what removing its guards wins."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import NamedTuple

from figures.studies import stored
from figures.writing import engine, markdown, paragraphs, plot, session, source, table, text
from jitasm.capture.documents import CodeSummary, HotSiteCoverage
from jitcost.experiments.simulate import champsim
from jitstats.kinds.capture import figures as capture_figures
from jitstats.kinds.capture import gadgets as gadget_tables
from jitstats.kinds.capture import pairs, pairs_figure
from jitstats.kinds.capture import tables as capture_tables
from jitstats.kinds.capture.document import ArmOrFile
from jitstats.kinds.explanation import tables as explanation_tables
from jitstats.kinds.simulation import points
from jitstats.kinds.simulation import tables as simulation_tables
from jitstats.kinds.simulation.stored import simulation_of
from jitstats.render.drawing import Drawing, styled
from jitstats.render.numbers import plus_minus, tenths
from jitstats.render.sections import without_details
from jitstats.stats.estimator import Bounds

#: The simulated core was fixed with only these subtests in view. The others judge it.
_TUNED_ON = ["Richards", "DeltaBlue", "Crypto", "RayTrace", "EarleyBoyer"]
#: The studies that the simulator is checked against: a matrix with all-jit, and an explanation
#: with the what-if `adjacent`.
_NATIVE_LOSSES = "firefox-zen3"
_NATIVE_SPEED_UPS = "time-won"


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


class _Check(NamedTuple):
    """One figure of one subtest: simulated, measured, and guessed from the other subtests."""

    simulated: Bounds | None
    native: Bounds
    guess: float


#: Checks by subtest.
_Checks = dict[str, _Check]


def _checks(simulated: Mapping[str, Bounds | None], native: Mapping[str, Bounds]) -> _Checks:
    checks = {}
    for name, interval in simulated.items():
        guess = fmean(native[other]["estimate"] for other in simulated if other != name)
        checks[name] = _Check(interval, native[name], guess)
    return checks


def _against_native() -> tuple[_Checks, _Checks]:
    """Returns the checks of the loss, and those of the speed-up of `adjacent`."""
    subtests = simulation_of(stored("simulated").results)["subtests"]
    losses = {subtest["name"]: points.loss_of(subtest) for subtest in subtests}
    speed_ups = {subtest["name"]: points.speed_up_of(subtest["what_if"][0]) for subtest in subtests}
    native_speed_ups = {}
    for explained in stored(_NATIVE_SPEED_UPS).explanation["subtests"]:
        for what_if in explained["what_if"]:
            if what_if["name"] == "adjacent" and what_if["time_won_pct"]:
                native_speed_ups[explained["name"]] = what_if["time_won_pct"]
    speed_ups = {name: speed_ups[name] for name in speed_ups if name in native_speed_ups}
    native_losses = stored(_NATIVE_LOSSES).arms["all-jit"]["subtests"]
    return _checks(losses, native_losses), _checks(speed_ups, native_speed_ups)


class _Errors(NamedTuple):
    """Absolute errors in points, over the subtests that have a simulated figure."""

    mean: float
    mean_of_guess: float
    worst: float


def _errors(checks: Iterable[_Check]) -> _Errors:
    of_simulator = []
    of_guess = []
    for simulated, native, guess in checks:
        if simulated:
            of_simulator.append(abs(simulated["estimate"] - native["estimate"]))
            of_guess.append(abs(guess - native["estimate"]))
    return _Errors(fmean(of_simulator), fmean(of_guess), max(of_simulator))


def _tuned_on(checks: _Checks) -> _Errors:
    return _errors(check for name, check in checks.items() if name in _TUNED_ON)


def _held_out(checks: _Checks) -> _Errors:
    return _errors(check for name, check in checks.items() if name not in _TUNED_ON)


def _check_cells(check: _Check | None) -> list[str]:
    return [plus_minus(check.simulated), plus_minus(check.native)] if check else ["", ""]


def _error_rows(subtests: str, loss: _Errors, speed_up: _Errors) -> list[list[str]]:
    guesses = [tenths(loss.mean_of_guess), "", tenths(speed_up.mean_of_guess), ""]
    return [
        [f"mean error on {subtests}", tenths(loss.mean), "", tenths(speed_up.mean), ""],
        ["the same for guessing the mean", *guesses],
    ]


@text
def simulated_against_native() -> str:
    losses, speed_ups = _against_native()
    rows = []
    for name, loss in losses.items():
        label = f"{name} (tuned on)" if name in _TUNED_ON else name
        rows.append([label, *_check_cells(loss), *_check_cells(speed_ups.get(name))])
    rows += _error_rows("those five", _tuned_on(losses), _tuned_on(speed_ups))
    rows += _error_rows("the other ten", _held_out(losses), _held_out(speed_ups))
    header = ["Subtest", "Simulated loss, %", "Native loss, %"]
    header += ["Simulated speed-up, %", "Native speed-up, %"]
    parts = [table(header, rows)]
    if warnings := simulation_of(stored("simulated").results)["warnings"]:
        items = [f"- {warning.removeprefix('Warning: ')}" for warning in warnings]
        parts += ["The simulation warned that:", "\n".join(items)]
    return paragraphs(*parts)


@text
def simulator_error() -> str:
    """Returns the table in prefs/champsim.toml that every simulated figure is shown with."""
    losses, speed_ups = _against_native()
    loss = _held_out(losses)
    speed_up = _held_out(speed_ups)
    worst = _errors([*losses.values(), *speed_ups.values()]).worst
    simulator = simulation_of(stored("simulated").results)["simulator"]
    native = stored(_NATIVE_LOSSES)
    lines = [
        "[error]",
        f'simulator = "{simulator.get("id", "unknown")}"  # No other build claims this error.',
        f'cpu = "{engine(native)} on {native.summary["machine"]["cpu"]}"',
        f"loss_points = {tenths(loss.mean)}",
        f"loss_guess_points = {tenths(loss.mean_of_guess)}",
        f"won_points = {tenths(speed_up.mean)}",
        f"won_guess_points = {tenths(speed_up.mean_of_guess)}",
        f"worst_points = {tenths(worst)}",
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
    """Shows the study with today's measured error, if that is of the core which it ran on."""
    study = stored("simulated-richards")
    document = simulation_of(study.results)
    today = champsim.info_of_built(None)
    if document["simulator"].get("id") == today["id"]:
        document["simulator"]["error"] = today["error"]
    return session(study, without_details(simulation_tables.sections(document)))
