"""Results from emulated guests.

They hold no time: only instruction counts, or the fact that the work was done.
"""

from jitstats.store.format import Manifest, ResultsError

NO_TIMES = (
    "Emulated guests give no cost in time, since the emulator's own work swamps it. Times need KVM."
)


def why_no_times(manifest: Manifest, what: str) -> ResultsError:
    """Returns the error for asking `what` of a folder that has no costs."""
    if manifest.emulated:
        return ResultsError(f"{what} needs costs. {NO_TIMES}")
    return ResultsError(
        f"{what} needs costs, and a capture has none: it holds code. Measure them with matrix."
    )


def require_times(manifest: Manifest, what: str) -> None:
    """Raises ResultsError unless the folder has costs."""
    if not manifest.has_costs:
        raise why_no_times(manifest, what)
