"""Turns the arms that a study's file or --arms names into settings to launch with, and states to verify."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from jitcost.arms.arm import Arm, flag_names
from jitcost.arms.survey import Surveyor
from jitcost.core import inputs
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.engines.base import ArmRequest, Engine, Settings
from jitcost.study.mitigations import ALL_JIT, HARDENING, every_mitigation
from jitcost.study.model import ArmSpec, Study
from jitstats.store.format import Skipped, State
from specctl import control, host, status

SSBD_MODES = ("prctl", "force", "seccomp")


class Unavailable(Exception):
    """This machine or build cannot do the arm at all."""


def mitigation_names(names: Sequence[str]) -> list[str]:
    return [inputs.pick("mitigation", name, [ALL_JIT, *every_mitigation()]) for name in names]


def display_name(name: str, ssbd_mode: str) -> str:
    """Under --ssbd seccomp it is the filter that is verified, so no arm may be named for SSBD."""
    if ssbd_mode != "seccomp":
        return name
    return "+".join("seccomp" if part.lower() == "ssbd" else part for part in name.split("+"))


def expand(names: Sequence[str], engine: Engine) -> list[str]:
    """With all-jit spelt out."""
    jit = [name for name, entry in engine.mitigations.items() if entry.layer == "jit"] or [ALL_JIT]
    parts = (jit if name == ALL_JIT else [name] for name in mitigation_names(names))
    return list(dict.fromkeys(part for each in parts for part in each))


def _ssbd_under_filter() -> bool | None:
    """The SSBD state in which the kernel leaves a child with the wrapper's filter."""
    filtered = host.try_mode(control.SSBD, "seccomp")
    if isinstance(filtered, str):
        raise Unavailable(filtered)
    if not status.has_more_filters(filtered, status.of_thread(os.getpid())):
        raise Unavailable(
            "jitcost runs under a seccomp filter already, and this kernel does not count them."
        )
    return filtered.ssbd


def _stibp_notes(found: host.BranchControl, *, is_asked: bool) -> list[str]:
    """The arm stibp is two things, of which a machine may let a task choose only one."""
    if is_asked:
        return [found.label] if found.label else []
    return [f"under {name}" for name in found.always_on]


def _require_kept(spec: ArmSpec, hardening: str, needed: Settings) -> None:
    for pref, value in needed.prefs.items():
        if spec.prefs.get(pref, value) != value:
            raise BadInput(
                f"arm {spec.name} asks for {hardening}, and sets {pref} against it. Remove one."
            )


class Resolver:
    def __init__(self, study: Study, surveyor: Surveyor, engine: Engine | None = None) -> None:
        """`engine` stands in for the study's browser."""
        self._study = study
        self._surveyor = surveyor
        self._engine = engine
        self._varied: frozenset[str] = frozenset()
        self._ssbd_mode = study.ssbd
        self.unknown_prefs: set[str] = set()

    def engine_of(self, spec: ArmSpec) -> Engine:
        if spec.browser or spec.binary:
            return self._surveyor.engine(
                spec.browser or self._study.browser.partition("@")[0], spec.binary
            )
        return self._engine or self._surveyor.engine(self._study.browser, self._study.binary)

    def _os_side(self, asked: set[str], engine: Engine) -> tuple[dict[str, str], State, list[str]]:
        """The wrapper's modes, the state to verify, and notes."""
        modes: dict[str, str] = {}
        wanted: State = {}
        notes = []
        for feature in control.FEATURES:
            name, can = feature.name, self._surveyor.controls[feature.name]
            # With "off" set, the state is on only where it is inherited or the engine's sandbox forces it.
            floor = engine.shipped[name]
            if name in asked and not can.controllable:
                raise Unavailable(can.reason)
            if name in asked and floor:
                raise Unavailable(
                    f"{engine.title}'s sandbox turns {name} on in every arm, so there is nothing to compare with."
                    + (f" {feature.boot_remedy}" if can.seccomp_implies else "")
                )
            if name == "ssbd" and name in asked and (reason := self._surveyor.ssbd_is_ignored):
                raise Unavailable(reason)
            on_mode = "force" if name == "ssbd" and self._ssbd_mode == "force" else "prctl"
            modes[name] = on_mode if name in asked else self._surveyor.off(name)
            wanted[name] = True if name in asked else floor
        if wanted["ssbd"] and "ssbd" not in asked:
            notes.append("under SSBD")
        if "stibp" in self._varied:
            notes += _stibp_notes(self._surveyor.branch_control, is_asked="stibp" in asked)
        if "ssbd" in asked and self._ssbd_mode == "force":
            wanted["ssbd_status"] = "thread force mitigated"
        if "seccomp" in asked:
            if "ssbd" in asked:
                raise BadInput(
                    "an arm cannot have both ssbd and seccomp: the filter leaves SSBD to the kernel."
                )
            modes["ssbd"] = "seccomp"
            state = _ssbd_under_filter()
            if not wanted["ssbd"]:
                wanted["ssbd"] = state
                notes += ["the filter turned SSBD on" if state else "SSBD stayed off"] * (
                    state is not None
                )
            del wanted["stibp"]
            wanted["seccomp_filter"] = True
        return modes, wanted, notes

    def _hardening(
        self, asked: set[str], engine: Engine, spec: ArmSpec, own: Settings
    ) -> tuple[Settings, State]:
        """Returns the settings, and the effects to expect. What another arm has is switched off in this one."""
        settings = Settings()
        effects: State = {}
        hidden = {other for name in asked for other in HARDENING[name].hides}
        if both := sorted(asked & hidden):
            raise BadInput(
                f"{' and '.join(sorted(asked))} cannot go into one arm: {both[0]} would not show in it."
            )
        for name, entry in HARDENING.items():
            if name not in asked and (spec.stock or name in hidden or name not in self._varied):
                continue
            switch = self._surveyor.switch(engine, name)
            if isinstance(switch, str):
                if name in asked:
                    raise Unavailable(switch)
            elif name in asked:
                _require_kept(spec, name, switch.on)
                settings = settings.plus(switch.on)
                effects[entry.observed] = True
            elif own.shares_any_of(switch.on):  # The arm's own settings decide.
                effects[entry.observed] = set(switch.on.in_words()) <= set(own.in_words())
            else:
                settings = settings.plus(switch.off)
                effects[entry.observed] = False
        return settings, effects

    def _left_open(
        self, spec: ArmSpec, engine: Engine, settings: Settings, keys: set[str], effects: State
    ) -> State:
        """Returns the state of those keys. Only a launch can tell what an arm's own settings do to them."""
        try:
            plain, *others = self._surveyor.states_under(engine, settings, effects)
        except LaunchFailure as failure:
            raise BadInput(
                f"{engine.title} does not run with the settings of arm {spec.name}: {failure}"
            ) from None
        if differing := sorted(
            key for key in keys for other in others if other.get(key) != plain.get(key)
        ):
            raise BadInput(
                f"the settings of arm {spec.name} switch {', '.join(differing)} only in pages that are not "
                "cross-origin isolated, and this workload's page is. Name the arm's mitigations in their place."
            )
        return {key: plain.get(key) for key in keys}

    def arm(self, spec: ArmSpec) -> Arm:
        """Raises Unavailable."""
        engine = self.engine_of(spec)
        names = set(expand(spec.mitigations, engine))
        if self._ssbd_mode == "seccomp" and "ssbd" in names:
            names = names - {"ssbd"} | {"seccomp"}
        of_os = {name for name in names if every_mitigation().get(name) == "os"}
        hardened = names & HARDENING.keys()
        if lacking := sorted(names - of_os - hardened - engine.mitigations.keys()):
            raise Unavailable(engine.lacks(lacking[0]))
        name = display_name(spec.name, self._ssbd_mode)
        own, common = (
            Settings(spec.prefs, spec.flags, spec.env),
            Settings(self._study.prefs, self._study.flags, self._study.env),
        )
        pinned = self._study.collector == "pinned"
        switches, effects = self._hardening(hardened, engine, spec, own)
        of_engine = frozenset(names - of_os - hardened)
        request = ArmRequest(
            name, of_engine, spec.stock, own.plus(switches), common, self._varied, pinned
        )
        made = engine.configure(request)
        of_jit = [entry.observed for entry in engine.mitigations.values() if entry.layer == "jit"]
        shipped = {key: engine.shipped[key] for key in of_jit}
        modes, os_wanted, notes = self._os_side(of_os, engine)
        notes += [f"passed on, but not verifiable: {' '.join(made.unchecked)}"] * bool(
            made.unchecked
        )
        wanted = (shipped if spec.stock else {}) | made.wanted | os_wanted | effects
        variables = self._study.env | spec.env
        if defeating := [
            key for key, value in variables.items() if made.settings.env.get(key, value) != value
        ]:
            raise BadInput(
                f"{defeating[0]} belongs to the arms, and would defeat {name}. Choose them with --arms."
            )
        env = {**variables, **made.settings.env}
        settings = replace(made.settings, env=env, ssbd=modes["ssbd"], stibp=modes["stibp"])
        left_open = effects.keys() - {HARDENING[each].observed for each in hardened}
        if spec.stock:
            left_open |= shipped.keys() - made.wanted.keys()
        if left_open and own.in_words():
            wanted |= self._left_open(
                spec, engine, replace(made.settings, env=env), left_open, effects
            )
        if (
            wanted.get("jitless") and not engine.reports_options
        ):  # There is no code in which to see them off.
            wanted = {key: value for key, value in wanted.items() if value or key not in of_jit}
        wanted |= {"program": engine.shipped["program"]} if engine.shipped.get("program") else {}
        if "jit" in engine.shipped and any(wanted.get(key) for key in of_jit):
            wanted["jit"] = True
        unseen_variables = [key for key in variables if key not in engine.switches()]
        if unseen_variables:
            notes.append(f"variables passed on, but not verifiable: {', '.join(unseen_variables)}")
        unverified = flag_names(flag for flag in made.unchecked if flag in spec.flags)
        unverified += [key for key in unseen_variables if key in spec.env]
        self.unknown_prefs.update(made.unknown_prefs)
        unknown = [key for key, value in wanted.items() if value is None]
        if unseen := [key for key in unknown if key in of_jit]:
            raise Unavailable(
                f"What {engine.title} ships with cannot be seen for {', '.join(unseen)}."
            )
        notes += [f"state unknown here: {', '.join(unknown)}"] * bool(unknown)
        wanted = {key: value for key, value in wanted.items() if key not in unknown}
        on = {name for name, entry in engine.mitigations.items() if wanted.get(entry.observed)}
        mitigations = frozenset(on | of_os | hardened)
        return Arm(
            name,
            engine,
            mitigations,
            settings,
            wanted,
            notes=notes,
            stock=spec.stock,
            own=own,
            unverified=unverified,
            unchecked=made.unchecked,
        )

    def arms(self, specs: Sequence[ArmSpec], baseline: ArmSpec) -> tuple[list[Arm], list[Skipped]]:
        """A control arm copies `baseline`."""
        arms: list[Arm] = []
        skipped = []
        self._varied = frozenset(
            name for spec in specs for name in mitigation_names(spec.mitigations)
        )
        for spec in specs:
            try:
                made = self.arm(baseline if spec.control else spec)
                arms.append(replace(made, name=spec.name, control=True) if spec.control else made)
            except Unavailable as reason:
                if not arms:
                    raise BadInput(
                        f"the baseline, {spec.name}, cannot be run here. {reason}"
                    ) from None
                skipped.append(
                    Skipped(name=display_name(spec.name, self._ssbd_mode), reason=str(reason))
                )
        keys = dict.fromkeys(key for arm in arms for key in arm.wanted)
        return [
            replace(arm, watched=[key for key in keys if key not in arm.wanted]) for arm in arms
        ], skipped


_ALWAYS = [
    ArmSpec(name="none"),
    ArmSpec(name="stock", stock=True),
    ArmSpec(name="control", control=True),
]


def _spelt_out(study: Study, resolver: Resolver) -> list[ArmSpec]:
    specs = []
    for spec in study.arms:
        names = expand(spec.each, resolver.engine_of(spec)) if spec.each else []
        alone = [
            {"name": name, "each": [], "mitigations": [*spec.mitigations, name]} for name in names
        ]
        specs += [spec.model_copy(update=update) for update in alone] or [spec]
    # Under --ssbd seccomp, an arm for SSBD becomes one that the study may have already.
    own = {spec.name for spec in specs}
    return [
        spec
        for spec in specs
        if (shown := display_name(spec.name, study.ssbd)) == spec.name or shown not in own
    ]


def named(name: str, specs: Sequence[ArmSpec], ssbd_mode: str) -> ArmSpec:
    """An arm of the study, or else mitigations with + between them."""
    known = {
        shown: spec
        for spec in [*_ALWAYS, *specs]
        for shown in (spec.name, display_name(spec.name, ssbd_mode))
    }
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
        raise BadInput(
            f"the arm {twice[0]} is there twice. To measure the baseline again, use the arm control."
        )


def choose_arms(study: Study, resolver: Resolver) -> tuple[list[ArmSpec], ArmSpec]:
    """The arms, the baseline first, and the arm that a control copies."""
    specs = _spelt_out(study, resolver)
    _require_distinct(specs, study.ssbd)
    chosen = [named(name, specs, study.ssbd) for name in study.select] or specs
    _require_distinct(chosen, study.ssbd)
    return chosen, next((spec for spec in [*chosen[:1], *specs] if not spec.control), _ALWAYS[0])
