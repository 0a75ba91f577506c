"""Warnings that are known before the first sample: about the arms, and about the machine."""

from jitstats.warnings import WarningType

DROPPED_VARIABLES = WarningType(
    "dropped_variables",
    "your shell's {names} did not reach the engine",
    advice="pass one on with --env NAME=VALUE",
)
UNVERIFIED_SETTINGS = WarningType(
    "unverified_settings",
    "nothing shows that the engine obeys {names} in the arm {arm}, "
    "so its figure may be the baseline's",
    advice="set the arm apart by a pref, a flag of the JIT, or a build of its own",
    unfit=True,
)
UNCHECKED_ARM = WarningType(
    "unchecked_arm",
    "the arm {arm} was set by the user and not verified by jitcost",
    advice="give it a command under check that exits 0 only if its settings are in force",
    unfit=True,
)
WASM_STILL_COMPILED = WarningType(
    "wasm_still_compiled",
    "in {arm}, {engine} still compiles wasm, "
    "so the figure is that of interpreting JavaScript alone",
)
CPU_QUOTA = WarningType(
    "cpu_quota",
    "a cgroup's quota of {cpus:g} CPUs can stop the arms at any moment, "
    "which adds to wall times and not to CPU times",
)
CPU_QUOTA_IN_FIGURES = WarningType(
    "cpu_quota_in_figures",
    "the figures are of wall time under a cgroup's quota of {cpus:g} CPUs, "
    "and include any wait for that quota",
    advice="lift the quota, or restrict the CPUs with a cpuset in its place",
    unfit=True,
)
GUEST_DISAGREES = WarningType(
    "guest_disagrees",
    "the guest and its host disagree on whether this CPU is affected by {names}, "
    "so the figures are the guest's, and the machine itself may need other mitigations",
)
