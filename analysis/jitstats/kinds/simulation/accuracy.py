"""Says how far simulated figures can be trusted."""

from jitstats.kinds.simulation.document import SimulatorInfo
from jitstats.render.numbers import tenths

OF_INTERVALS = (
    "± is the 95% interval for the error of simulating only samples of the run. "
    "To narrow it, raise --regions and --instructions. "
    "It does not include the simulator's own error."
)
OF_OTHER_CORES = "The error of a changed core has not been measured"


def _mean_error(figure: str, error: float, guess: float | None) -> str:
    sentence = f"{figure} was off by {tenths(error)} points on average"
    if guess is None:
        return f"{sentence}."
    sentence += f", while a guess without the simulator was off by {tenths(guess)}"
    if error >= guess:
        return f"{sentence}, so there the simulator is no better than that guess."
    return f"{sentence}."


def sentences(simulator: SimulatorInfo) -> list[str]:
    """Gives the simulator's measured errors, beside those of a guess."""
    error = simulator["error"]
    if not error:
        return ["The error of this simulated core against a real CPU has not been measured."]
    worst = tenths(error["worst_points"])
    return [
        f"The simulator was checked on Octane's subtests against {error['cpu']}.",
        _mean_error("A simulated loss", error["loss_points"], error.get("loss_guess_points")),
        _mean_error("A simulated speed-up", error["won_points"], error.get("won_guess_points")),
        f"The simulator's largest error in any one loss or speed-up was {worst} points.",
    ]
