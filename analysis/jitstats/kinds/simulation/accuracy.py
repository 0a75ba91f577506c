"""Says how far simulated figures can be trusted."""

from jitstats.kinds.simulation.document import SimulatorInfo
from jitstats.render.numbers import tenths

OF_INTERVALS = (
    "The intervals are 95% intervals for the choice of regions. "
    "They do not include the simulator's error."
)
OF_OTHER_CORES = "The error of a changed core has not been measured"


def _mean_error(figure: str, error: float, guess: float | None) -> str:
    sentence = f"In {figure} it was {tenths(error)} points"
    if guess is None:
        return f"{sentence}."
    sentence += f", against {tenths(guess)} for guessing the mean"
    if error >= guess:
        return f"{sentence}, so there the simulator is no better than that guess."
    return f"{sentence}."


def sentences(simulator: SimulatorInfo) -> list[str]:
    """Gives the simulator's measured errors, beside those of a guess."""
    error = simulator["error"]
    if not error:
        return ["The error of this simulated core against a real CPU has not been measured."]
    return [
        f"The simulator's mean error was measured against {error['cpu']}.",
        _mean_error("a subtest's loss", error["loss_points"], error.get("loss_guess_points")),
        _mean_error("a speed-up", error["won_points"], error.get("won_guess_points")),
        f"The worst error was {tenths(error['worst_points'])} points.",
    ]
