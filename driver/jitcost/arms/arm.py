"""An arm: settings to launch with, and a state to verify."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace

from jitcost.engines.base import Engine, Settings
from jitcost.study.mitigations import every_mitigation
from jitstats.store.format import ArmInfo, State


def flag_names(words: Iterable[str]) -> list[str]:
    """Returns the names of those flags without their values, which may be private."""
    return [word.partition("=")[0] for word in words if word.startswith("-")]


@dataclass(frozen=True)
class Arm:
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
    #: These are the prefs, flags and variables that the user gave to this arm alone.
    own: Settings = field(default_factory=Settings)
    #: Other arms set these keys. Their values here are read too, so that both sides of a difference are seen.
    watched: Sequence[str] = ()
    #: These name its own flags and variables whose effect cannot be seen.
    unverified: Sequence[str] = ()
    #: These are all its flags whose effect cannot be seen, those of the whole study too.
    unchecked: Sequence[str] = ()

    def capturing(self) -> "Arm":
        """Returns the arm with its code recordable. That can take away the sandbox, and all that it sets."""
        settings = self.engine.capturing(self.settings)
        if settings == self.settings:
            return self
        of_sandbox = {"sandbox", "stibp"} - self.mitigations
        return replace(
            self,
            settings=settings,
            wanted={k: v for k, v in self.wanted.items() if k not in of_sandbox},
        )

    def sequences(self) -> list[str]:
        """Returns the classes of sequence that its mitigations put into machine code."""
        entries = self.engine.mitigations.items()
        return [
            entry.sequence for name, entry in entries if name in self.mitigations and entry.sequence
        ]

    def summary(self) -> str:
        """Says what it has, in a few words."""
        if self.control:
            return "the baseline again"
        parts = [*sorted(self.mitigations), *self.own.in_words()]
        return ", ".join(["as shipped", *parts] if self.stock else parts) or "no mitigations"

    def info(self, earlier: Sequence["Arm"]) -> ArmInfo:
        """Its step is from the nearest earlier arm that it only adds mitigations to, or else the baseline."""
        earlier = [arm for arm in earlier if bool(arm.parent_of) == bool(self.parent_of)]
        below = [
            arm
            for arm in earlier
            if arm.engine is self.engine and arm.mitigations < self.mitigations
        ]
        source = next(
            (arm for arm in reversed(below) if not arm.control), earlier[0] if earlier else self
        )
        layers = {every_mitigation()[name] for name in self.mitigations - source.mitigations}
        return ArmInfo(
            name=self.name,
            mitigations=sorted(self.mitigations),
            control=self.control,
            step_from=source.name if earlier else None,
            parent_of=self.parent_of,
            layer=layers.pop() if len(layers) == 1 else "other",
            engine=self.engine.identity(),
            settings=asdict(self.settings),
            wanted=self.wanted,
            notes=self.notes,
        )
