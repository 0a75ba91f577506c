"""The arms of a study of two builds: each arm in the patched build, and again in the parent."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jitcost import workloads
from jitcost.arms.arm import Arm, flag_names
from jitcost.arms.resolving import Resolver, expand
from jitcost.arms.session import plain_session
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.engines import local
from jitcost.engines.base import Engine
from jitcost.study.model import Against, ArmSpec, Study
from jitcost.workloads.base import FailedSubtest, Workload
from jitstats.store.format import Skipped
from jitstats.warnings import Notice, builds

#: The name of each of the parent's arms begins with this.
_PARENT = "parent:"
#: The values that an engine takes for a switch.
_STATES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class ResolvedArms(NamedTuple):
    """The arms that can run, those that cannot, and the prefs that a build does not know."""

    arms: list[Arm]
    skipped: list[Skipped]
    unknown_prefs: set[str]

    @classmethod
    def by(cls, resolver: Resolver, specs: Sequence[ArmSpec], baseline: ArmSpec) -> "ResolvedArms":
        """Resolves the arms in one build."""
        arms, skipped = resolver.arms(specs, baseline)
        return cls(arms, skipped, resolver.unknown_prefs)


class _SwitchState(NamedTuple):
    mitigation: str
    is_on: bool


def _engine_name(study: Study) -> str:
    """Returns the name of the patched build's engine, without a version."""
    browser = study.browser
    if "/" in browser:
        browser = local.identify(Path(browser), study.timeout_seconds)[0]
    return browser.partition("@")[0]


def _study_of_parent(study: Study, against: Against) -> Study:
    changes: dict[str, object] = {
        "prefs": study.prefs | against.prefs,
        "env": study.env | against.env,
        "flags": study.flags + against.flags,
    }
    browser = against.browser
    if browser and re.fullmatch(r"@?\d[\w.]*", browser):  # Another version of the same engine.
        browser = f"{_engine_name(study)}@{browser.lstrip('@')}"
    if browser or against.binary:
        changes["browser"] = browser or study.browser.partition("@")[0]
        changes["binary"] = against.binary
    return study.model_copy(update=changes)


def _varied(against: Against | None) -> set[str]:
    """Returns the prefs and variables that set the builds apart."""
    return {*against.prefs, *against.env} if against else set()


def _switches(study: Study, engine: Engine, varied: Collection[str]) -> dict[str, _SwitchState]:
    """Returns the state of each of the `varied` settings that is a mitigation's own switch."""
    given = {**study.prefs, **study.env}
    switches = {}
    for key, mitigation in engine.switches().items():
        if key not in varied or key not in given:
            continue
        is_on = _STATES.get(str(given[key]).lower())
        if is_on is None:
            raise BadInput(
                f'{key} is "{given[key]}", which the engine would ignore. Give true or false.'
            )
        switches[key] = _SwitchState(mitigation, is_on)
    return switches


def switched_off(study: Study, engine: Engine) -> list[str]:
    """Returns the mitigations that the user has switched off in the patched build alone."""
    switches = _switches(study, engine, _varied(study.against))
    return [switch.mitigation for switch in switches.values() if not switch.is_on]


def _arms_of_build(
    study: Study, surveyor: Surveyor, specs: Sequence[ArmSpec], baseline: ArmSpec
) -> ResolvedArms:
    """Resolves the arms in the one build that `study` names.

    Where a setting that sets the builds apart is a mitigation's own switch, false takes that
    mitigation out of every arm of this build, and true leaves it to the arms.
    """
    engine = surveyor.engine(study.browser, study.binary)
    switches = _switches(study, engine, _varied(study.against))
    off = {switch.mitigation for switch in switches.values() if not switch.is_on}
    other_settings = {
        "prefs": {key: value for key, value in study.prefs.items() if key not in switches},
        "env": {key: value for key, value in study.env.items() if key not in switches},
    }
    resolver = Resolver(study.model_copy(update=other_settings), surveyor)

    def without_those_off(spec: ArmSpec) -> ArmSpec:
        if spec.stock and off:
            raise BadInput(
                f"arm {spec.name} runs the build as shipped, so {', '.join(off)} cannot be "
                "switched off in it. Leave that arm out."
            )
        left = [name for name in expand(spec.mitigations, engine) if name not in off]
        return spec.model_copy(update={"mitigations": left})

    specs = [without_those_off(spec) for spec in specs]
    return ResolvedArms.by(resolver, specs, without_those_off(baseline))


def _require_plain_arms(study: Study, specs: Sequence[ArmSpec]) -> None:
    if study.attribution or any(spec.browser or spec.binary for spec in specs):
        raise BadInput(
            "--against runs the same arms in two builds, so an arm cannot name its own build, and "
            "the study cannot be an attribution. Remove those settings, or leave out --against."
        )
    for spec in specs:
        if spec.name.startswith(_PARENT):
            raise BadInput(
                f"the name {spec.name} is reserved for the parent build's arms. "
                "Choose another name."
            )


def arms(
    study: Study, surveyor: Surveyor, specs: Sequence[ArmSpec], baseline: ArmSpec
) -> ResolvedArms:
    """Resolves the arms in both builds, the patched one first. What one skips, both skip."""
    assert study.against
    _require_plain_arms(study, specs)
    patched = _arms_of_build(study, surveyor, specs, baseline)
    parent = _arms_of_build(_study_of_parent(study, study.against), surveyor, specs, baseline)
    if misspelt := sorted(parent.unknown_prefs & study.against.prefs.keys()):
        raise BadInput(
            f"the parent build has no pref {misspelt[0]}, so setting it would change nothing. "
            "Check its spelling."
        )
    parents = {
        arm.name: replace(arm, name=_PARENT + arm.name, parent_of=arm.name) for arm in parent.arms
    }
    in_both = [arm for arm in patched.arms if arm.name in parents]
    patched_names = {arm.name for arm in patched.arms}
    skipped_in_parent = [
        Skipped(name=arm.name, reason=f"In the parent: {arm.reason}")
        for arm in parent.skipped
        if arm.name in patched_names
    ]
    return ResolvedArms(
        arms=[*in_both, *(parents[arm.name] for arm in in_both)],
        skipped=[*patched.skipped, *skipped_in_parent],
        unknown_prefs=patched.unknown_prefs | parent.unknown_prefs,
    )


def warnings(study: Study, arms: Sequence[Arm]) -> list[Notice]:
    """Names the parent's own settings whose effect cannot be seen.

    An engine ignores a variable that it does not know, and some ignore such a flag too.
    """
    if not study.against:
        return []
    parent = arms[-1]
    unseen = [name for name in study.against.env if name not in parent.engine.switches()]
    unseen += flag_names(flag for flag in study.against.flags if flag in parent.unchecked)
    if not unseen:
        return []
    return [builds.UNSEEN_VARIABLES(names=", ".join(unseen))]


class BrokenByThePatch(FailedSubtest):
    """The parent passes the subtest that failed."""


def try_on(study: Study, workload: Workload, engine: Engine, parent: Engine) -> None:
    """Tries the workload on one engine, and finds out whether the patch causes a failure."""
    try:
        workload.try_on(partial(plain_session, engine))
    except FailedSubtest as failure:
        if not study.against or engine is parent:
            raise
        workloads.create(study.workload, [failure.name]).try_on(partial(plain_session, parent))
        raise BrokenByThePatch(failure.name, str(failure)) from None


def broken_subtests(study: Study, workload: Workload, arms: Sequence[Arm]) -> list[Notice]:
    """Names the tests that a suite left out for the patched build, and that the parent runs."""
    parent = arms[-1].engine
    if not (study.against and workload.partial) or parent is arms[0].engine:
        return []
    in_parent = workloads.create(study.workload, [])
    in_parent.try_on(partial(plain_session, parent))
    broken = [name for name in in_parent.subtests if name not in workload.subtests]
    if not broken:
        return []
    return [builds.BROKEN_SUBTESTS(names=", ".join(broken), first=broken[0])]


def with_parents(arms: Sequence[Arm]) -> list[list[Arm]]:
    """Returns each arm with the same arm in the parent build, if any. They share their cells."""
    pairs = {arm.name: [arm] for arm in arms if not arm.parent_of}
    for arm in arms:
        if arm.parent_of in pairs:
            pairs[arm.parent_of].append(arm)
    return list(pairs.values())
