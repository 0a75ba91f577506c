"""The arms of a study of two builds: each arm in the patched build, and again in the parent."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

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

_PARENT = "parent:"
_STATES = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)


def _of_parent(study: Study, against: Against) -> Study:
    browser = against.browser
    if browser and re.fullmatch(r"@?\d[\w.]*", browser):  # Another version of the same engine.
        own = (
            local.identify(Path(study.browser), study.timeout_seconds)[0]
            if "/" in study.browser
            else study.browser
        )
        browser = f"{own.partition('@')[0]}@{browser.lstrip('@')}"
    build = {"browser": browser or study.browser.partition("@")[0], "binary": against.binary}
    settings = {
        "prefs": study.prefs | against.prefs,
        "env": study.env | against.env,
        "flags": study.flags + against.flags,
    }
    return study.model_copy(update=settings | (build if browser or against.binary else {}))


def _switches(study: Study, engine: Engine, varied: Collection[str]) -> dict[str, tuple[str, bool]]:
    """Returns, for each of the `varied` prefs and variables that is a mitigation's switch, that and its state."""
    given, found = {**study.prefs, **study.env}, {}
    for key, name in engine.switches().items():
        if key in varied and key in given:
            if (state := _STATES.get(str(given[key]).lower())) is None:
                raise BadInput(
                    f'{key} is "{given[key]}", which the engine would ignore. Give true or false.'
                )
            found[key] = name, state
    return found


def switched_off(study: Study, engine: Engine) -> list[str]:
    """Returns the mitigations that the user has switched off in the patched build alone."""
    varied = {*study.against.prefs, *study.against.env} if study.against else set()
    return [name for name, is_on in _switches(study, engine, varied).values() if not is_on]


def _side(
    study: Study,
    surveyor: Surveyor,
    specs: Sequence[ArmSpec],
    baseline: ArmSpec,
    varied: Collection[str],
) -> tuple[list[Arm], list[Skipped], set[str]]:
    """Returns one build's arms, those that it cannot run, and the prefs that it does not know.

    `varied` are the prefs and variables that set the builds apart. Where one of those is a mitigation's own switch,
    false takes that mitigation out of every arm of this build, and true leaves it to the arms.
    """
    engine = surveyor.engine(study.browser, study.binary)
    switches = _switches(study, engine, varied)
    off = {name for name, is_on in switches.values() if not is_on}
    kept = {
        kind: {key: value for key, value in getattr(study, kind).items() if key not in switches}
        for kind in ("prefs", "env")
    }
    resolver = Resolver(study.model_copy(update=kept), surveyor)

    def without(spec: ArmSpec) -> ArmSpec:
        if spec.stock and off:
            raise BadInput(
                f"{spec.name} is as shipped, so {', '.join(off)} cannot be switched in it. Leave it out."
            )
        left = [name for name in expand(spec.mitigations, engine) if name not in off]
        return spec.model_copy(update={"mitigations": left})

    return *resolver.arms(list(map(without, specs)), without(baseline)), resolver.unknown_prefs


def arms(
    study: Study, surveyor: Surveyor, specs: Sequence[ArmSpec], baseline: ArmSpec
) -> tuple[list[Arm], list[Skipped], set[str]]:
    """Those of the patched build come first. An arm that either build cannot do is skipped in both."""
    assert study.against
    if study.attribution or any(spec.browser or spec.binary for spec in specs):
        raise BadInput(
            "--against runs the same arms in two builds, so no arm may name its own, nor be an attribution."
        )
    if taken := [spec.name for spec in specs if spec.name.startswith(_PARENT)]:
        raise BadInput(f"the name {taken[0]} is kept for the parent build's arms. Choose another.")
    varied = {*study.against.prefs, *study.against.env}
    mine, skipped, unknown = _side(study, surveyor, specs, baseline, varied)
    theirs, lacking, unknown_there = _side(
        _of_parent(study, study.against), surveyor, specs, baseline, varied
    )
    if misspelt := sorted(unknown_there & study.against.prefs.keys()):
        raise BadInput(
            f"the parent build has no pref {misspelt[0]}, so it would not set the builds apart."
        )
    parents = {
        arm.name: replace(arm, name=_PARENT + arm.name, parent_of=arm.name) for arm in theirs
    }
    both = [arm for arm in mine if arm.name in parents]
    names = {arm.name for arm in mine}
    lacking = [each for each in lacking if each.name in names]
    skipped += [Skipped(name=each.name, reason=f"In the parent: {each.reason}") for each in lacking]
    return [*both, *(parents[arm.name] for arm in both)], skipped, unknown | unknown_there


def warnings(study: Study, arms: Sequence[Arm]) -> list[Notice]:
    """An engine ignores a variable that it does not know, and some ignore such a flag too."""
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
    """Tries the workload on one engine. Where a subtest fails there, it finds out whether the patch is the cause."""
    try:
        workload.try_on(partial(plain_session, engine))
    except FailedSubtest as failure:
        if not study.against or engine is parent:
            raise
        workloads.create(study.workload, [failure.name]).try_on(partial(plain_session, parent))
        raise BrokenByThePatch(failure.name, str(failure)) from None


def broken_subtests(study: Study, workload: Workload, arms: Sequence[Arm]) -> list[Notice]:
    """Names the tests that a whole suite left out for the patched build, and that the parent runs."""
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
    """Returns each arm with the same arm in the parent build, if there is one. Those have to share their cells."""
    return [
        [arm, *(each for each in arms if each.parent_of == arm.name)]
        for arm in arms
        if not arm.parent_of
    ]
