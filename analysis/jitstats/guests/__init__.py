"""Results from emulated guests. They hold no time: only instruction counts, or the fact that the work was done."""

from jitstats.format import Manifest, ResultsError

__all__ = ["COMPLETED", "COUNTED", "NO_TIMES", "SPREAD", "require_times"]

#: The metrics: the instructions of one operation, in user space and the kernel, and how far its repeats lay from that.
COUNTED, SPREAD = "emulated_instructions", "emulated_spread"
#: The metric of `exec` and `matrix`, which is 1 for work that ran to its end.
COMPLETED = "completed"
NO_TIMES = "Emulated guests give no cost in time, since the emulator's own work swamps it. Times need KVM."


def require_times(manifest: Manifest, what: str) -> None:
    """Raises ResultsError, with what that kind of folder lacks, unless it has costs."""
    if manifest.emulated:
        raise ResultsError(f"{what} needs costs. {NO_TIMES}")
    if not manifest.has_costs:
        raise ResultsError(f"{what} needs costs, and a capture has none: it holds code. Measure them with matrix.")
