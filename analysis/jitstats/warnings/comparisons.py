"""Warnings about results that are set side by side."""

from jitstats.warnings import WarningType

ONLY_A_CAPTURE = WarningType(
    "only_a_capture", "{folder} holds a capture, so it has sites to compare and no cost"
)
EMULATED = WarningType(
    "emulated", "{folder} is of emulated guests, so it has counts to compare and no cost"
)
ROUGH = WarningType(
    "rough",
    "{folder} is rough: it stopped after {rounds} rounds, too early for its intervals",
    advice="go on with it, with --resume",
    unfit=True,
)
NO_EXIT_CODES = WarningType(
    "no_exit_codes", "{file} has no exit codes, so its times are of all runs, failed or not"
)
FAILED_RUNS = WarningType(
    "failed_runs", "{label}: {count} of the runs of {name} failed and are left out"
)
MIXED_COLLECTORS = WarningType(
    "mixed_collectors",
    "the garbage collector was pinned in some of these results and shipped in others, "
    "so they did not measure the same work",
)
MIXED_KERNELS = WarningType(
    "mixed_kernels", "the pooled runs had different versions of Linux: {kernels}"
)
MIXED_STUDIES = WarningType("mixed_studies", "these hosts were last started with different studies")
