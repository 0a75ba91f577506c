"""Warnings about the builds that were measured, and about what sets two of them apart."""

from jitstats.warnings import WarningType

_MEASURE_BOTH = "measure both builds here, with matrix --against"

SPECIAL_BUILD = WarningType(
    "special_build",
    "{binary} is a special build ({traits}), whose costs are not those of a shipped one",
    advice="measure an optimised build",
    unfit=True,
)
UNSEEN_VARIABLES = WarningType(
    "unseen_variables",
    "nothing shows that the parent obeys {names}",
    advice="build the parent apart, and give it with --against",
    unfit=True,
    bears_on_code=True,
)
BROKEN_SUBTESTS = WarningType(
    "broken_subtests",
    "the parent passes {names}, and the patched build does not",
    advice="mend the error that --subtests {first} shows",
    fails=True,
)
SAME_BUILD = WarningType(
    "same_build",
    "both sides are the same build, with the same settings",
    advice="if you meant to test a patch, build it first",
)
SEEN_OFF = WarningType("seen_off", "the build was asked for {name}, and was seen to run without it")
PREFS_NOT_KEPT = WarningType(
    "prefs_not_kept", "the browser did not keep {count} of the prefs, among them {names}"
)
PARENTS_PREFS_NOT_KEPT = WarningType(
    "parents_prefs_not_kept",
    "the browser did not keep {names}, which was to set the parent apart",
    advice="build the parent apart, and give it with --against",
    unfit=True,
)

OTHER_MACHINE = WarningType(
    "other_machine",
    "{folder} was measured on another machine ({differences}), "
    "which alone moves a cost by several points",
    advice=_MEASURE_BOTH,
    unfit=True,
)
OTHER_METHOD = WarningType(
    "other_method",
    "{folder} was measured in another engine or by another method ({differences}), "
    "which alone moves a cost by several points",
    advice=_MEASURE_BOTH,
    unfit=True,
)
OTHER_MITIGATIONS = WarningType(
    "other_mitigations",
    "{arm} had the mitigations [{before}], and now has [{after}]",
    advice=_MEASURE_BOTH,
    unfit=True,
)
OTHER_KERNEL = WarningType("other_kernel", "the kernel changed too: {difference}")
UNFINISHED_BASELINE = WarningType(
    "unfinished_baseline",
    "the study in {folder} did not run to its end",
    advice="resume it, or give a finished one as --baseline",
    unfit=True,
)
