"""Warnings about a workload. Each leaves the figures true, and says what they do not cover."""

from jitstats.warnings import WarningType

MOSTLY_WAITS = WarningType(
    "mostly_waits",
    "in {engine}, run() in {title} mostly waits: it is on a CPU for {share:.0%} of its time, "
    "and only that part is measured",
)
NEVER_CALLED = WarningType(
    "never_called",
    "nothing calls {name}() in {title}, so it is not measured",
    advice="rename it to run() if it should be measured, or else delete it",
    unfit=True,
)
ASM_JS_DIFFERS = WarningType(
    "asm_js_differs",
    "the subtest zlib is not comparable between these engines: only {engines} compiles it as "
    "asm.js",
    advice="leave it out with --subtests",
    unfit=True,
)
