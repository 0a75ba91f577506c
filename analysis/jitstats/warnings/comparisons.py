"""Warnings about results that are set side by side."""

from jitstats.warnings import WarningType

ONLY_A_CAPTURE = WarningType(
    "only_a_capture", "{folder} has only machine code, so its sites are compared, not costs"
)
EMULATED = WarningType(
    "emulated", "{folder} used emulated guests, so its instruction counts are compared, not costs"
)
ROUGH = WarningType(
    "rough",
    "{folder} is rough: it stopped after {rounds} rounds, too few for reliable intervals",
    advice="continue it with --resume",
    unfit=True,
)
NO_EXIT_CODES = WarningType(
    "no_exit_codes", "{file} has no exit codes, so its times may include failed runs"
)
FAILED_RUNS = WarningType(
    "failed_runs", "{label}: {count} of the runs of {name} failed and are left out"
)
MIXED_COLLECTORS = WarningType(
    "mixed_collectors",
    "the garbage collector's settings were fixed in some results and as shipped in others, "
    "so they did not measure the same work",
)
MIXED_KERNELS = WarningType(
    "mixed_kernels", "the pooled runs had different versions of Linux: {kernels}"
)
MIXED_STUDIES = WarningType("mixed_studies", "these hosts were last started with different studies")
