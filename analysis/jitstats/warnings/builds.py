"""Warnings about the builds that were measured, and about what sets two of them apart."""

from jitstats.warnings import WarningType

_MEASURE_BOTH = "measure both builds on this machine with matrix --against"

SPECIAL_BUILD = WarningType(
    "special_build",
    "{binary} is a special build ({traits}), so its costs differ from those of a release build",
    advice="measure an optimised build",
    unfit=True,
)
UNSEEN_VARIABLES = WarningType(
    "unseen_variables",
    "jitcost cannot verify that {names} had any effect on the parent",
    advice="build the parent separately, and pass it to --against",
    unfit=True,
    bears_on_code=True,
)
BROKEN_SUBTESTS = WarningType(
    "broken_subtests",
    "the parent passes {names}, but the patched build does not",
    advice="run with --subtests {first} to see the error",
    fails=True,
)
SAME_BUILD = WarningType(
    "same_build",
    "the parent and the patched build are the same build, with the same settings",
    advice="if you meant to test a patch, build it first",
)
SEEN_OFF = WarningType("seen_off", "{name} was requested, but the build ran without it")
PREFS_NOT_KEPT = WarningType(
    "prefs_not_kept", "the browser overwrote {count} of the prefs, including {names}"
)
PARENTS_PREFS_NOT_KEPT = WarningType(
    "parents_prefs_not_kept",
    "the browser overwrote {names}, which was meant to make the parent different",
    advice="build the parent separately, and pass it to --against",
    unfit=True,
)

OTHER_MACHINE = WarningType(
    "other_machine",
    "{folder} was measured on another machine ({differences}), "
    "which by itself can change a cost by several points",
    advice=_MEASURE_BOTH,
    unfit=True,
)
OTHER_METHOD = WarningType(
    "other_method",
    "{folder} was measured with a different engine or method ({differences}), "
    "which by itself can change a cost by several points",
    advice=_MEASURE_BOTH,
    unfit=True,
)
OTHER_MITIGATIONS = WarningType(
    "other_mitigations",
    "{arm} had the mitigations [{before}], and now has [{after}]",
    advice=_MEASURE_BOTH,
    unfit=True,
)
OTHER_KERNEL = WarningType("other_kernel", "the kernel also changed: {difference}")
UNFINISHED_BASELINE = WarningType(
    "unfinished_baseline",
    "the study in {folder} did not finish",
    advice="resume it, or give a finished study as --baseline",
    unfit=True,
)
