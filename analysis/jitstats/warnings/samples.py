"""Warnings about the samples of a study."""

from jitstats.warnings import Notice, WarningType

UNVERIFIED = WarningType(
    "unverified_samples", "{count} samples have no record of a verified launch, and are left out"
)
UNUSABLE = WarningType(
    "unusable_samples",
    "samples that are missing, zero or out of range are left out ({count} in all)",
    advice="make the workload report a positive value in every run",
    unfit=True,
)
SAME_SCORES = WarningType(
    "same_scores",
    "all {count} scores are identical, which real timings never are",
    advice="check that the right value is being read from the output",
    withholds=True,
)
CONTROL_MISSES = WarningType(
    "control_misses",
    "{arm} repeats the baseline but differs from it by {points:.1f} points, which may be chance",
    advice="measure for longer",
    unfit=True,
)
CONTROL_OFF = WarningType(
    "control_off",
    "{arm} repeats the baseline but differs from it by {points:.1f} points, "
    "so something disturbed the study",
    advice="run it again on an idle machine",
    withholds=True,
)

#: The warning for each flag that a sample can have.
FLAGS = {
    "unsteady": WarningType(
        "unsteady",
        "in {samples}, a call's time changed more than fivefold between warm-up and measurement, "
        "so its amount of work is not constant",
        advice="make every call do the same work",
        unfit=True,
    ),
    "hidden": WarningType(
        "hidden",
        "in {samples}, the page was hidden, which lets a browser throttle it",
        advice="keep the workload from opening other tabs or windows",
        unfit=True,
    ),
    "leftovers": WarningType(
        "leftovers",
        "in {samples}, the command left processes running, "
        "which were killed before the next run and are not timed",
    ),
    "disturbed": WarningType(
        "disturbed",
        "in {samples}, the study was disturbed by other programs that kept the CPUs busy",
    ),
}
#: Throttling leaves the CPU time of fixed work as it is, and lengthens whatever follows the clock.
THROTTLED = WarningType(
    "throttled", FLAGS["hidden"].cause, advice=FLAGS["hidden"].advice, withholds=True
)
_OTHER_FLAG = WarningType("flagged", "{samples} have the flag {flag}")


def flagged(flag: str, samples: str) -> Notice:
    """Returns the warning for a flag. `samples` says which have it, such as "3 of 40 samples"."""
    if flag in FLAGS:
        return FLAGS[flag](samples=samples)
    return _OTHER_FLAG(samples=samples, flag=flag)
