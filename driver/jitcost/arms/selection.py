"""Which arms a study runs: those of its file, or exactly those that --arms names."""

from collections import Counter
from collections.abc import Sequence

from jitcost.arms.resolving import Resolver, display_name, expand
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.study.mitigations import ALL_JIT, every_mitigation
from jitcost.study.model import ArmSpec, Study

_ALWAYS = [ArmSpec(name="none"), ArmSpec(name="stock", stock=True), ArmSpec(name="control", control=True)]


def _spelt_out(study: Study, resolver: Resolver) -> list[ArmSpec]:
    specs = []
    for spec in study.arms:
        names = expand(spec.each, resolver.engine_of(spec)) if spec.each else []
        alone = [{"name": name, "each": [], "mitigations": [*spec.mitigations, name]} for name in names]
        specs += [spec.model_copy(update=update) for update in alone] or [spec]
    # Under --ssbd seccomp, an arm for SSBD becomes one that the study may have already.
    own = {spec.name for spec in specs}
    return [spec for spec in specs if (shown := display_name(spec.name, study.ssbd)) == spec.name or shown not in own]


def named(name: str, specs: Sequence[ArmSpec], ssbd_mode: str) -> ArmSpec:
    """An arm of the study, or else mitigations with + between them."""
    known = {shown: spec for spec in [*_ALWAYS, *specs] for shown in (spec.name, display_name(spec.name, ssbd_mode))}
    if found := inputs.find(name, reversed(known)):
        return known[found]
    mitigations = [ALL_JIT, *every_mitigation()]
    parts = [found for part in name.split("+") if (found := inputs.find(part, mitigations))]
    if len(parts) != len(name.split("+")):
        raise BadInput(f'unknown arm "{name}". {inputs.suggestion(name, [*known, *mitigations])}')
    return ArmSpec(name="+".join(parts), mitigations=parts)


def _require_distinct(specs: Sequence[ArmSpec], ssbd_mode: str) -> None:
    counts = Counter(display_name(spec.name, ssbd_mode).casefold() for spec in specs)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise BadInput(f"the arm {twice[0]} is there twice. To measure the baseline again, use the arm control.")


def choose(study: Study, resolver: Resolver) -> tuple[list[ArmSpec], ArmSpec]:
    """The arms, the baseline first, and the arm that a control copies."""
    specs = _spelt_out(study, resolver)
    _require_distinct(specs, study.ssbd)
    chosen = [named(name, specs, study.ssbd) for name in study.select] or specs
    _require_distinct(chosen, study.ssbd)
    return chosen, next((spec for spec in [*chosen[:1], *specs] if not spec.control), _ALWAYS[0])
