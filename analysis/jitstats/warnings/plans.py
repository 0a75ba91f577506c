"""Warnings that are known before the first sample: about the arms, and about the machine."""

from jitstats.warnings import WarningType

DROPPED_VARIABLES = WarningType(
    "dropped_variables",
    "these environment variables were not passed to the engine: {names}",
    advice="to pass a variable, use --env NAME=VALUE",
)
UNVERIFIED_SETTINGS = WarningType(
    "unverified_settings",
    "jitcost cannot verify that {names} had any effect in the arm {arm}, "
    "so that arm may be identical to the baseline",
    advice="define the arm with a pref, a JIT flag or a separate build",
    unfit=True,
)
UNCHECKED_ARM = WarningType(
    "unchecked_arm",
    "the arm {arm} was set by the user and not verified by jitcost",
    advice="give the arm a check command that exits with 0 only if its settings are in force",
    unfit=True,
)
WASM_STILL_COMPILED = WarningType(
    "wasm_still_compiled",
    "in {arm}, {engine} still compiles wasm, "
    "so the figure is only the cost of interpreting JavaScript",
)
CPU_QUOTA = WarningType(
    "cpu_quota",
    "a cgroup quota of {cpus:g} CPUs can pause the arms at any moment, "
    "which affects wall time but not CPU time",
)
CPU_QUOTA_IN_FIGURES = WarningType(
    "cpu_quota_in_figures",
    "the figures are wall times under a cgroup quota of {cpus:g} CPUs, "
    "and include any wait for that quota",
    advice="remove the quota, or restrict the CPUs with a cpuset instead",
    unfit=True,
)
GUEST_DISAGREES = WarningType(
    "guest_disagrees",
    "the guest and its host disagree on whether this CPU is affected by {names}, "
    "so the figures apply to the guest, and the host may need different mitigations",
)
