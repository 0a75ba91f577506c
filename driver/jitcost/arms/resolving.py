"""Turns an arm that a study names into settings to launch with, and a state to verify."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from jitcost.arms import os_side
from jitcost.arms.arm import Arm, Unavailable, flag_names
from jitcost.arms.survey import Surveyor
from jitcost.core import inputs
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.engines.base import ArmRequest, Engine, Settings
from jitcost.study.mitigations import ALL_JIT, HARDENING, every_mitigation
from jitcost.study.model import ArmSpec, Study
from jitstats.store.format import Skipped, State

SSBD_MODES = ("prctl", "force", "seccomp")


class _AskedMitigations(NamedTuple):
    """Holds an arm's mitigations by what switches them."""

    of_os: set[str]
    hardening: set[str]
    of_engine: frozenset[str]


def mitigation_names(names: Sequence[str]) -> list[str]:
    """Returns those names as jitcost spells them. Raises BadInput for one that is unknown."""
    return [inputs.pick("mitigation", name, [ALL_JIT, *every_mitigation()]) for name in names]


def display_name(name: str, ssbd_mode: str) -> str:
    """Returns the name that an arm is shown by.

    Under --ssbd seccomp it is the filter that is verified, so no arm may be named for SSBD.
    """
    if ssbd_mode != "seccomp":
        return name
    return "+".join("seccomp" if part.lower() == "ssbd" else part for part in name.split("+"))


def expand(names: Sequence[str], engine: Engine) -> list[str]:
    """Returns each of those mitigations once, with all-jit spelt out where the engine has any."""
    of_jit = [name for name, entry in engine.mitigations.items() if entry.layer == "jit"]
    expanded = []
    for name in mitigation_names(names):
        if name == ALL_JIT and of_jit:
            expanded += of_jit
        else:
            expanded.append(name)
    return list(dict.fromkeys(expanded))


def _jit_keys(engine: Engine) -> list[str]:
    """Returns the keys by which a state has the engine's JIT mitigations."""
    return [entry.observed for entry in engine.mitigations.values() if entry.layer == "jit"]


def _require_prefs_kept(spec: ArmSpec, hardening: str, needed: Settings) -> None:
    for pref, value in needed.prefs.items():
        if spec.prefs.get(pref, value) != value:
            raise BadInput(
                f"arm {spec.name} asks for {hardening}, but also sets {pref} to a conflicting "
                "value. Remove one of the two."
            )


def _require_variables_kept(arm: str, given: Mapping[str, str], needed: Settings) -> None:
    for name, value in given.items():
        if needed.env.get(name, value) != value:
            raise BadInput(
                f"jitcost sets {name} for each arm, and your value conflicts with arm {arm}. "
                "Remove the variable, and choose the mitigations with --arms."
            )


def _with_preconditions(wanted: State, engine: Engine) -> State:
    """Returns that state with what it rests on: the surveyed program, and a JIT that is on."""
    jit_keys = _jit_keys(engine)
    wanted = dict(wanted)
    if wanted.get("jitless") and not engine.reports_options:
        # There is no code in which to see the JIT's mitigations off.
        wanted = {key: value for key, value in wanted.items() if value or key not in jit_keys}
    if engine.shipped.get("program"):
        wanted["program"] = engine.shipped["program"]
    if "jit" in engine.shipped and any(wanted.get(key) for key in jit_keys):
        wanted["jit"] = True
    return wanted


def _unknown_keys(wanted: State, engine: Engine) -> list[str]:
    """Returns the keys whose state is unknown. Raises Unavailable if one is a JIT mitigation's."""
    unknown = [key for key, value in wanted.items() if value is None]
    of_jit = [key for key in unknown if key in _jit_keys(engine)]
    if of_jit:
        raise Unavailable(
            f"jitcost cannot tell whether {engine.title} ships with these on or off: "
            f"{', '.join(of_jit)}."
        )
    return unknown


def _notes_on_gaps(
    flags: Sequence[str], variables: Sequence[str], keys: Sequence[str]
) -> list[str]:
    """Returns an arm's notes on the flags, variables and keys that cannot be verified."""
    notes = []
    if flags:
        notes.append(f"flags passed on, but not verifiable: {' '.join(flags)}")
    if variables:
        notes.append(f"variables passed on, but not verifiable: {', '.join(variables)}")
    if keys:
        notes.append(f"state unknown on this machine: {', '.join(keys)}")
    return notes


class Resolver:
    """Makes the arms of one study."""

    def __init__(self, study: Study, surveyor: Surveyor, engine: Engine | None = None) -> None:
        """`engine` stands in for the study's browser."""
        self._study = study
        self._surveyor = surveyor
        self._engine = engine
        #: The mitigations that any arm of the study names.
        self._varied: frozenset[str] = frozenset()
        self._ssbd_mode = study.ssbd
        self.unknown_prefs: set[str] = set()

    def engine_of(self, spec: ArmSpec) -> Engine:
        if spec.browser or spec.binary:
            browser = spec.browser or self._study.browser.partition("@")[0]
            return self._surveyor.engine(browser, spec.binary)
        return self._engine or self._surveyor.engine(self._study.browser, self._study.binary)

    def _asked_mitigations(self, spec: ArmSpec, engine: Engine) -> _AskedMitigations:
        """Sorts the arm's mitigations. Raises Unavailable if the engine lacks one."""
        names = set(expand(spec.mitigations, engine))
        if self._ssbd_mode == "seccomp" and "ssbd" in names:
            names.remove("ssbd")
            names.add("seccomp")
        of_os = {name for name in names if every_mitigation().get(name) == "os"}
        hardening = names & HARDENING.keys()
        of_engine = frozenset(names - of_os - hardening)
        lacking = of_engine - engine.mitigations.keys()
        if lacking:
            raise Unavailable(engine.lacks(min(lacking)))
        return _AskedMitigations(of_os, hardening, of_engine)

    def _hardening(
        self, asked: set[str], engine: Engine, spec: ArmSpec, own_settings: Settings
    ) -> tuple[Settings, State]:
        """Returns the settings for the arm's hardening, and the effects to expect.

        What another arm has is switched off in this one.
        """
        settings = Settings()
        effects: State = {}
        hidden = {other for name in asked for other in HARDENING[name].hides}
        if asked & hidden:
            raise BadInput(
                f"{' and '.join(sorted(asked))} cannot be combined in one arm, because "
                f"{min(asked & hidden)} could not be verified there. Put them in separate arms."
            )
        for name, entry in HARDENING.items():
            is_left_alone = spec.stock or name in hidden or name not in self._varied
            if name not in asked and is_left_alone:
                continue
            switch = self._surveyor.switch(engine, name)
            if isinstance(switch, str):
                if name in asked:
                    raise Unavailable(switch)
            elif name in asked:
                _require_prefs_kept(spec, name, switch.on)
                settings = settings.plus(switch.on)
                effects[entry.observed] = True
            elif own_settings.shares_any_of(switch.on):  # The arm's own settings decide.
                effects[entry.observed] = set(switch.on.in_words()) <= set(own_settings.in_words())
            else:
                # The arm's request takes precedence: jitless and no-optimizer share a pref.
                settings = switch.off.plus(settings)
                effects[entry.observed] = False
        return settings, effects

    def _state_by_launch(
        self, name: str, engine: Engine, settings: Settings, keys: set[str], effects: State
    ) -> State:
        """Returns the state of those keys under an arm's own settings, as a launch shows it."""
        frames = 1 if "site_isolation" in keys else 0
        try:
            plain, *others = self._surveyor.states_under(engine, settings, effects, frames)
        except LaunchFailure as failure:
            raise BadInput(
                f"{engine.title} does not run with the settings of arm {name}: {failure}"
            ) from None
        differing = [
            key for key in sorted(keys) if any(other.get(key) != plain.get(key) for other in others)
        ]
        if differing:
            raise BadInput(
                f"the settings of arm {name} switch {', '.join(differing)} only in pages "
                "that are not cross-origin isolated, but this workload's page is isolated. "
                "List the arm's mitigations by name instead."
            )
        return {key: plain.get(key) for key in keys}

    def _reenabled_arm(self, spec: ArmSpec) -> Arm:
        """Returns a stock arm that also has the mitigations which its build clears."""
        engine = self.engine_of(spec)
        cleared = engine.to_reenable()
        spelt_out = {"reenable": False, "stock": True, "mitigations": [*cleared, *spec.mitigations]}
        arm = self.arm(spec.model_copy(update=spelt_out))
        still_off = [name for name in engine.mitigations if name not in arm.mitigations]
        notes = [f"{name} stays off, as shipped" for name in still_off]
        return replace(arm, reenables=cleared, notes=[*arm.notes, *notes])

    def arm(self, spec: ArmSpec) -> Arm:
        """Returns the arm that `spec` describes. Raises Unavailable."""
        if spec.reenable:
            return self._reenabled_arm(spec)
        study = self._study
        engine = self.engine_of(spec)
        asked = self._asked_mitigations(spec, engine)
        name = display_name(spec.name, self._ssbd_mode)
        own_settings = Settings(spec.prefs, spec.flags, spec.env)
        switches, effects = self._hardening(asked.hardening, engine, spec, own_settings)
        request = ArmRequest(
            arm=name,
            mitigations=asked.of_engine,
            stock=spec.stock,
            own=own_settings.plus(switches),
            common=Settings(study.prefs, study.flags, study.env),
            varied=self._varied,
            pin_collector=study.collector == "pinned",
        )
        configuration = engine.configure(request)
        of_os = os_side.resolve(asked.of_os, engine, self._surveyor, self._ssbd_mode, self._varied)

        variables = study.env | spec.env
        _require_variables_kept(name, variables, configuration.settings)
        settings = replace(configuration.settings, env={**variables, **configuration.settings.env})

        shipped: State = {}
        if spec.stock:
            shipped = {key: engine.shipped[key] for key in _jit_keys(engine)}
        wanted = shipped | configuration.wanted | of_os.wanted | effects
        # The arm's own settings may change whatever it does not ask for.
        left_open = effects.keys() - {HARDENING[kind].observed for kind in asked.hardening}
        left_open |= shipped.keys() - configuration.wanted.keys()
        if left_open and own_settings.in_words():
            wanted |= self._state_by_launch(spec.name, engine, settings, left_open, effects)
        wanted = _with_preconditions(wanted, engine)

        self.unknown_prefs.update(configuration.unknown_prefs)
        unknown = _unknown_keys(wanted, engine)
        unchecked_variables = [key for key in variables if key not in engine.switches()]
        unverified = flag_names(flag for flag in configuration.unchecked if flag in spec.flags)
        unverified += [key for key in unchecked_variables if key in spec.env]
        gaps = _notes_on_gaps(configuration.unchecked, unchecked_variables, unknown)
        on = {key for key, entry in engine.mitigations.items() if wanted.get(entry.observed)}
        return Arm(
            name=name,
            engine=engine,
            mitigations=frozenset(on | asked.of_os | asked.hardening),
            settings=replace(settings, ssbd=of_os.modes["ssbd"], stibp=of_os.modes["stibp"]),
            wanted={key: value for key, value in wanted.items() if key not in unknown},
            notes=[*of_os.notes, *gaps],
            stock=spec.stock,
            own=own_settings,
            unverified=unverified,
            unchecked=configuration.unchecked,
        )

    def _has_anyway(self, stock: Arm, name: str) -> bool:
        """Tells whether a stock arm runs with a mitigation that it does not name."""
        engine = stock.engine
        if name in HARDENING:
            key = HARDENING[name].observed
            seen = self._state_by_launch(stock.name, engine, stock.settings, {key}, {key: False})
            return seen[key] is True
        if name not in engine.mitigations:
            return False
        key = engine.mitigations[name].observed
        if key in stock.wanted or engine.shipped.get(key) is not True:
            return False
        if stock.unchecked:  # A flag that jitcost does not know may have switched it off.
            return self._state_by_launch(stock.name, engine, stock.settings, {key}, {})[key] is True
        return True

    def _require_unlike_stock(self, arm: Arm, baseline: Arm) -> None:
        """Raises Unavailable if the two differ only by what the stock one has anyway."""
        stock, hardened = sorted([arm, baseline], key=lambda one: len(one.mitigations))
        only_adds = stock.mitigations < hardened.mitigations
        is_otherwise_alike = stock.engine is hardened.engine and stock.own == hardened.own
        if not (stock.stock and only_adds and is_otherwise_alike):
            return
        names = sorted(hardened.mitigations - stock.mitigations)
        if all(self._has_anyway(stock, name) for name in names):
            raise Unavailable(
                f"{stock.engine.title} {stock.engine.version} already runs with "
                f"{' and '.join(names)} on in the arm {stock.name}, so {hardened.name} adds "
                f"nothing to it. To measure the cost, give --arms none,{'+'.join(names)}."
            )

    def arms(self, specs: Sequence[ArmSpec], baseline: ArmSpec) -> tuple[list[Arm], list[Skipped]]:
        """Returns the arms that can be run here, and the others. A control copies `baseline`."""
        self._varied = frozenset(
            name for spec in specs for name in mitigation_names(spec.mitigations)
        )
        arms: list[Arm] = []
        skipped = []
        for spec in specs:
            try:
                if spec.control:
                    arm = replace(self.arm(baseline), name=spec.name, control=True)
                else:
                    arm = self.arm(spec)
                if arms:
                    self._require_unlike_stock(arm, arms[0])
                arms.append(arm)
            except Unavailable as reason:
                if not arms:
                    message = f"the baseline, {spec.name}, cannot be run here. {reason}"
                    raise BadInput(message) from None
                name = display_name(spec.name, self._ssbd_mode)
                skipped.append(Skipped(name=name, reason=str(reason)))
        return _watching_each_other(arms), skipped


def _watching_each_other(arms: Sequence[Arm]) -> list[Arm]:
    """Returns the arms, each of which also reads the keys that only the others want."""
    keys = dict.fromkeys(key for arm in arms for key in arm.wanted)
    watching = []
    for arm in arms:
        watched = [key for key in keys if key not in arm.wanted]
        watching.append(replace(arm, watched=watched))
    return watching
