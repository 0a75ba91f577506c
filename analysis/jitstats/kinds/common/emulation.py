"""Results from emulated guests.

They hold no time: only instruction counts, or the fact that the work was done.
"""

from jitstats.store.format import Manifest, ResultsError

NO_TIMES = (
    "Emulated guests are not timed, because the emulator's overhead would dominate. "
    "Timing needs KVM."
)


def why_no_times(manifest: Manifest, what: str) -> ResultsError:
    """Returns the error for asking `what` of a folder that has no costs."""
    if manifest.emulated:
        return ResultsError(f"{what} needs costs. {NO_TIMES}")
    return ResultsError(
        f"{what} needs costs, but this folder has only machine code. Measure costs with matrix."
    )


def require_times(manifest: Manifest, what: str) -> None:
    """Raises ResultsError unless the folder has costs."""
    if not manifest.has_costs:
        raise why_no_times(manifest, what)
