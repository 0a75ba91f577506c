"""The figures of `simulate`: its output, and its error against a real CPU."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import NamedTuple

from figures.studies import stored
from figures.writing import cpu_title, engine, paragraphs, session, source, table, text
from jitcost.core.paths import ROOT
from jitcost.experiments.simulate import champsim
from jitstats.kinds.simulation import points
from jitstats.kinds.simulation import tables as simulation_tables
from jitstats.kinds.simulation.document import Simulation
from jitstats.kinds.simulation.stored import simulation_of
from jitstats.render.numbers import plus_minus, tenths
from jitstats.render.sections import without_details
from jitstats.stats.estimator import Bounds

#: The simulated core was fixed with only these subtests in view. The others judge it.
_TUNED_ON = ["Richards", "DeltaBlue", "Crypto", "RayTrace", "EarleyBoyer"]
#: The explanation that the simulator is checked against, with the what-if `adjacent`.
_NATIVE = "native"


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
    native_losses = {}
    native_speed_ups = {}
    for explained in stored(_NATIVE).explanation["subtests"]:
        native_losses[explained["name"]] = explained["cost_pct"]
        for what_if in explained["what_if"]:
            if what_if["name"] == "adjacent" and what_if["time_won_pct"]:
                native_speed_ups[explained["name"]] = what_if["time_won_pct"]
    speed_ups = {name: speed_ups[name] for name in speed_ups if name in native_speed_ups}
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
        [
            f"mean error of the simulator, on {subtests}",
            tenths(loss.mean),
            "",
            tenths(speed_up.mean),
            "",
        ],
        [f"mean error of guessing the mean, on {subtests}", *guesses],
    ]


@text
def simulated_against_native() -> str:
    losses, speed_ups = _against_native()
    rows = []
    for name, loss in losses.items():
        label = f"{name} (tuned on)" if name in _TUNED_ON else name
        rows.append([label, *_check_cells(loss), *_check_cells(speed_ups.get(name))])
    rows += _error_rows("the five tuned on", _tuned_on(losses), _tuned_on(speed_ups))
    rows += _error_rows("the other ten", _held_out(losses), _held_out(speed_ups))
    header = ["Subtest", "Simulated loss, %", "Native loss, %"]
    header += ["Simulated speed-up, %", "Native speed-up, %"]
    parts = [table(header, rows), source(stored(_NATIVE), stored("simulated"))]
    if warnings := simulation_of(stored("simulated").results)["warnings"]:
        items = [f"- {warning.removeprefix('Warning: ')}" for warning in warnings]
        parts += ["The simulation gave these warnings:", "\n".join(items)]
    return paragraphs(*parts)


@text
def simulator_error() -> str:
    """Returns the table in prefs/champsim.toml that every simulated figure is shown with."""
    losses, speed_ups = _against_native()
    loss = _held_out(losses)
    speed_up = _held_out(speed_ups)
    worst = _errors([*losses.values(), *speed_ups.values()]).worst
    simulator = simulation_of(stored("simulated").results)["simulator"]
    native = stored(_NATIVE)
    lines = [
        "[error]",
        f'simulator = "{simulator.get("id", "unknown")}"  # No other build claims this error.',
        f'cpu = "{engine(native)} on {cpu_title(native.manifest.machine)}"',
        f"loss_points = {tenths(loss.mean)}",
        f"loss_guess_points = {tenths(loss.mean_of_guess)}",
        f"won_points = {tenths(speed_up.mean)}",
        f"won_guess_points = {tenths(speed_up.mean_of_guess)}",
        f"worst_points = {tenths(worst)}",
    ]
    return "\n".join(lines)


def _with_measured_error(document: Simulation) -> Simulation:
    """Gives a simulation today's measured error, if that is of the core which it ran on."""
    today = champsim.info_of_built(None)
    if document["simulator"].get("id") == today["id"]:
        document["simulator"]["error"] = today["error"]
    return document


def _session(name: str) -> str:
    study = stored(name)
    document = _with_measured_error(simulation_of(study.results))
    return session(study, without_details(simulation_tables.sections(document)))


@text
def simulated_richards() -> str:
    return _session("simulated-richards")


@text
def detector_file() -> str:
    return f"```python\n{(ROOT / 'docs/examples/mine.py').read_text('utf-8')}```"


@text
def sweep() -> str:
    return _session("sweep")
