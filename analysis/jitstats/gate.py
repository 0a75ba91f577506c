"""--fail-above: a limit trips only when the whole interval lies above it."""

from collections.abc import Mapping

from jitstats.format import ResultsError
from jitstats.guests import require_times
from jitstats.results import Results


def tripped(results: Results, limits: Mapping[str, float]) -> list[str]:
    """A sentence for each. Raises ResultsError where there is no interval, since such a gate could never trip."""
    found = []
    for arm, limit in limits.items():
        require_times(results.manifest, "a gate")
        loss = results.score_loss(arm)
        if not loss or loss.low is None:
            raise ResultsError(
                f"{arm} has no interval in {results.folder}, so it cannot be gated. It needs two rounds."
            )
        if loss.low > limit:
            found.append(f"{arm} loses {loss.low:.2f}% to {loss.high:.2f}% in {results.folder}: all above {limit:g}%.")
    return found
