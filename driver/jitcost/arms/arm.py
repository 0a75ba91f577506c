"""An arm: settings to launch with, and a state to verify."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace

from jitcost.engines.base import Engine, Settings
from jitcost.study.mitigations import every_mitigation
from jitstats.store.format import ArmInfo, SetByUser, State


class Unavailable(Exception):
    """This machine or build cannot do the arm at all."""


def flag_names(words: Iterable[str]) -> list[str]:
    """Returns the names of those flags without their values, which may be private."""
    return [word.partition("=")[0] for word in words if word.startswith("-")]


@dataclass(frozen=True)
class Arm:
    """Holds one configuration: a build, the settings to launch it with, and the state to verify."""

    name: str
    engine: Engine
    mitigations: frozenset[str]
    settings: Settings
    wanted: State
    control: bool = False
    notes: list[str] = field(default_factory=list)
    #: Whether what it does not name is as the engine ships it.
    stock: bool = False
    #: For an arm of a parent build: the same arm in the patched one.
    parent_of: str | None = None
    #: The prefs, flags and variables that the user gave to this arm alone.
    own: Settings = field(default_factory=Settings)
    #: Keys that other arms set. They are read here too, to show both sides of a difference.
    watched: Sequence[str] = ()
    #: The names of its own flags and variables whose effect cannot be seen.
    unverified: Sequence[str] = ()
    #: All its flags whose effect cannot be seen, those of the whole study too.
    unchecked: Sequence[str] = ()
    #: The mitigations that its build ships switched off, and that it switches back on.
    reenables: Sequence[str] = ()
    #: For an arm of `exec` whose state only its user can know: whether a command checks that.
    set_by_user: SetByUser | None = None

    def capturing(self) -> "Arm":
        """Returns the arm with its code recordable.

        That can take away the sandbox, and all that the sandbox sets.
        """
        settings = self.engine.capturing(self.settings)
        if settings == self.settings:
            return self
        set_by_sandbox = {"sandbox", "stibp"} - self.mitigations
        wanted = {key: value for key, value in self.wanted.items() if key not in set_by_sandbox}
        return replace(self, settings=settings, wanted=wanted)

    def sequences(self) -> list[str]:
        """Returns the classes of sequence that the arm's mitigations put into machine code."""
        return [
            mitigation.sequence
            for name, mitigation in self.engine.mitigations.items()
            if name in self.mitigations and mitigation.sequence
        ]

    def summary(self) -> str:
        """Says in a few words which mitigations and settings the arm has."""
        if self.control:
            return "the baseline again"
        words = [*sorted(self.mitigations), *self.own.in_words()]
        if self.reenables:
            return f"as shipped, and with {', '.join(words)}"
        if self.stock:
            words.insert(0, "as shipped")
        if self.set_by_user:
            return ", ".join(words) or "the study's command"
        return ", ".join(words) or "no mitigations"

    def _step_from(self, earlier: Sequence["Arm"]) -> "Arm | None":
        """Returns the nearest earlier arm that this one only adds mitigations to.

        Without such an arm it is the baseline, and for the baseline itself it is None.
        """
        on_same_side = [arm for arm in earlier if bool(arm.parent_of) == bool(self.parent_of)]
        for arm in reversed(on_same_side):
            if arm.engine is self.engine and arm.mitigations < self.mitigations and not arm.control:
                return arm
        return on_same_side[0] if on_same_side else None

    def _only_reenables(self, baseline: "Arm") -> bool:
        """Tells whether the baseline is the build as shipped, and this differs by `reenables`."""
        is_as_shipped = baseline.stock and baseline.engine is self.engine
        has_own_settings = self.own.in_words() or baseline.own.in_words()
        added = self.mitigations ^ baseline.mitigations
        return is_as_shipped and not has_own_settings and added == set(self.reenables)

    def info(self, earlier: Sequence["Arm"]) -> ArmInfo:
        """Returns the manifest's record of the arm, which follows the `earlier` arms."""
        step_from = self._step_from(earlier)
        added = self.mitigations - step_from.mitigations if step_from else frozenset()
        layers = {every_mitigation()[name] for name in added}
        only_reenables = earlier and self._only_reenables(earlier[0])
        return ArmInfo(
            name=self.name,
            mitigations=sorted(self.mitigations),
            control=self.control,
            step_from=step_from.name if step_from else None,
            parent_of=self.parent_of,
            layer=layers.pop() if len(layers) == 1 else "other",
            engine=self.engine.identity(),
            settings=asdict(self.settings),
            wanted=self.wanted,
            notes=self.notes,
            set_by_user=self.set_by_user,
            reenables=list(self.reenables) if only_reenables else [],
        )
