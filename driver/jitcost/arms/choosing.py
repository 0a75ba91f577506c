"""Chooses a study's arms by the names in its file and in --arms."""

from collections import Counter
from collections.abc import Sequence

from jitcost.arms.resolving import Resolver, display_name, expand
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.study.mitigations import ALL_JIT, every_mitigation
from jitcost.study.model import ArmSpec, Study

_NONE = ArmSpec(name="none")
#: Every study knows these arms by name.
_ALWAYS = [
    _NONE,
    ArmSpec(name="stock", stock=True),
    ArmSpec(name="reenabled", reenable=True),
    ArmSpec(name="control", control=True),
]


def _one_for_each(spec: ArmSpec, resolver: Resolver) -> list[ArmSpec]:
    """Returns an arm for each mitigation that `spec` lists under "each", or else `spec` itself."""
    if not spec.each:
        return [spec]
    specs = []
    for name in expand(spec.each, resolver.engine_of(spec)):
        update = {"name": name, "each": [], "mitigations": [*spec.mitigations, name]}
        specs.append(spec.model_copy(update=update))
    return specs


def _spelt_out(study: Study, resolver: Resolver) -> list[ArmSpec]:
    specs = []
    for spec in study.arms:
        specs += _one_for_each(spec, resolver)
    # Under --ssbd seccomp, an arm for SSBD becomes one that the study may have already.
    names = {spec.name for spec in specs}
    kept = []
    for spec in specs:
        shown = display_name(spec.name, study.ssbd)
        if shown == spec.name or shown not in names:
            kept.append(spec)
    return kept


def named(name: str, specs: Sequence[ArmSpec], ssbd_mode: str) -> ArmSpec:
    """Returns the study's arm of that name, or else one of mitigations with + between them."""
    known = {}
    for spec in [*_ALWAYS, *specs]:
        known[spec.name] = spec
        known[display_name(spec.name, ssbd_mode)] = spec
    if known_name := inputs.find(name, reversed(known)):
        return known[known_name]
    choices = [ALL_JIT, *every_mitigation()]
    mitigations = []
    for word in name.split("+"):
        mitigation = inputs.find(word, choices)
        if not mitigation:
            raise BadInput(f'unknown arm "{name}". {inputs.suggestion(name, [*known, *choices])}')
        mitigations.append(mitigation)
    return ArmSpec(name="+".join(mitigations), mitigations=mitigations)


def _require_distinct(specs: Sequence[ArmSpec], ssbd_mode: str) -> None:
    counts = Counter(display_name(spec.name, ssbd_mode).casefold() for spec in specs)
    for name, count in counts.items():
        if count > 1:
            raise BadInput(
                f"the arm {name} is listed twice. "
                "To measure the baseline again, use the arm control."
            )


def choose_arms(study: Study, resolver: Resolver) -> tuple[list[ArmSpec], ArmSpec]:
    """Returns the study's arms with the baseline first, and the arm that a control copies."""
    specs = _spelt_out(study, resolver)
    _require_distinct(specs, study.ssbd)
    chosen = [named(name, specs, study.ssbd) for name in study.select] or specs
    _require_distinct(chosen, study.ssbd)
    candidates = [*chosen[:1], *specs]
    copied = next((spec for spec in candidates if not spec.control), _NONE)
    return chosen, copied
