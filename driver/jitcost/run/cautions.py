"""What may mislead about a study, as far as it is known before the first cell."""

import os
from collections.abc import Collection, Sequence

from jitcost.arms.arm import Arm
from jitcost.host import machine
from jitcost.workloads.base import Workload


def warnings(workload: Workload, arms: Sequence[Arm]) -> list[str]:
    engines = list(dict.fromkeys(arm.engine for arm in arms))
    found = workload.cautions({f"{each.title} {each.version}": each.compiles_asm_js for each in engines})
    passed = {name for arm in arms for name, value in arm.settings.env.items() if os.environ.get(name) == value}
    if dropped := sorted(
        name for name in os.environ.keys() - passed if any(name.startswith(each.variables) for each in engines)
    ):
        found.append(f"Your shell's {', '.join(dropped)} did not reach the engine. Pass one on with --env NAME=VALUE.")
    if (quota := machine.cpu_quota()) and quota < len(os.sched_getaffinity(0)):
        found.append(f"A cgroup's quota of {quota:g} CPUs can stop the arms at any moment, which adds to wall times.")
    return [*found, *workload.doubts]


def of_prefs(unknown: Collection[str]) -> list[str]:
    named = ", ".join(sorted(unknown)[:3]) + ", ..." * (len(unknown) > 3)
    return [f"This build has no default for {len(unknown)} of your prefs, and may ignore them: {named}"] * bool(unknown)
