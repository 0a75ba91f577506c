"""Finds, before the first cell, what may mislead about a study, and the arms that cannot act."""

import os
from collections.abc import Collection, Iterator, Sequence

from jitcost.arms.arm import Arm
from jitcost.core.errors import BadInput
from jitcost.engines.base import Engine
from jitcost.host import machine
from jitcost.protocols.base import Protocol
from jitcost.study.mitigations import HARDENING
from jitcost.workloads.base import Workload
from jitstats.store.format import Skipped
from jitstats.warnings import Notice, builds, plans

#: A note names up to this many unknown prefs.
_NAMED_PREFS = 3


def engines_of(arms: Sequence[Arm]) -> list[Engine]:
    """Returns each engine of the arms once, in their order."""
    return list(dict.fromkeys(arm.engine for arm in arms))


def _of_engines(workload: Workload, engines: Sequence[Engine]) -> Iterator[Notice]:
    asm_js = {f"{engine.title} {engine.version}": engine.compiles_asm_js for engine in engines}
    yield from workload.cautions(asm_js)
    for engine in engines:
        if traits := engine.shipped.get("special_build"):
            yield builds.SPECIAL_BUILD(binary=str(engine.binary), traits=str(traits))


def _of_arm(workload: Workload, arm: Arm) -> Iterator[Notice]:
    if arm.unverified and not (arm.control or arm.parent_of):
        yield plans.UNVERIFIED_SETTINGS(arm=arm.name, names=", ".join(arm.unverified))
    if arm.set_by_user == "unverified" and not arm.control:
        yield plans.UNCHECKED_ARM(arm=arm.name)
    if "jitless" in arm.mitigations and workload.may_use_wasm():
        yield plans.WASM_STILL_COMPILED(arm=arm.name, engine=arm.engine.title)


def _of_variables(arms: Sequence[Arm]) -> Iterator[Notice]:
    """Names the user's variables that an engine would read, and that no arm passes on."""
    passed = {assignment for arm in arms for assignment in arm.settings.env.items()}
    prefixes = tuple(prefix for engine in engines_of(arms) for prefix in engine.variables)
    dropped = [
        name
        for name, value in sorted(os.environ.items())
        if name.startswith(prefixes) and (name, value) not in passed
    ]
    if dropped:
        yield plans.DROPPED_VARIABLES(names=", ".join(dropped))


def _of_quota(protocol: Protocol) -> Iterator[Notice]:
    quota = machine.cpu_quota()
    if not quota or quota >= len(os.sched_getaffinity(0)):
        return
    if protocol.metric.endswith("cpu_time"):
        yield plans.CPU_QUOTA(cpus=quota)
    else:
        yield plans.CPU_QUOTA_IN_FIGURES(cpus=quota)


def warnings(workload: Workload, arms: Sequence[Arm], protocol: Protocol) -> list[Notice]:
    """Names what may mislead about a study of those arms."""
    notices = list(_of_engines(workload, engines_of(arms)))
    for arm in arms:
        notices += _of_arm(workload, arm)
    return [*notices, *_of_variables(arms), *_of_quota(protocol), *workload.warnings]


def notes_on_prefs(unknown: Collection[str]) -> list[str]:
    """Returns a note on the user's prefs that the build does not know, if there are any."""
    if not unknown:
        return []
    named = ", ".join(sorted(unknown)[:_NAMED_PREFS])
    if len(unknown) > _NAMED_PREFS:
        named += ", ..."
    return [
        (f"This build does not define {len(unknown)} of your prefs, and may ignore them: {named}")
    ]


def _mismatch(workload: Workload, arm: Arm) -> str | None:
    """Says why an arm's hardening cannot act on the workload, or would take its wasm away."""
    hardening = arm.mitigations & HARDENING.keys()
    if not hardening:
        return None
    if not workload.may_use_wasm():
        if "wasm-bounds" in hardening:
            return f"{workload.title} has no wasm, so wasm-bounds would have no effect."
        return None
    switches = (arm.engine.switch(HARDENING[name]) for name in hardening)
    if any(switch and switch.removes_wasm for switch in switches):
        return f"{arm.engine.title} has no WebAssembly in this arm, but {workload.title} needs it."
    return None


def fitting(workload: Workload, arms: Sequence[Arm]) -> tuple[list[Arm], list[Skipped]]:
    """Returns the arms that fit the workload, and the others. An arm and its parent go together."""
    if reason := _mismatch(workload, arms[0]):
        raise BadInput(f"the baseline, {arms[0].name}, cannot be run here. {reason}")
    reasons = {}
    for arm in arms:
        if reason := _mismatch(workload, arm):
            reasons[arm.parent_of or arm.name] = reason
    kept = [arm for arm in arms if (arm.parent_of or arm.name) not in reasons]
    return kept, [Skipped(name=name, reason=reason) for name, reason in reasons.items()]
