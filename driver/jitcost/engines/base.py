"""What an engine is: it launches with an arm's settings, and reports its JavaScript's state."""

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, NamedTuple

from jitasm import CaptureError
from jitcost.core.errors import BadInput, LaunchFailure, quoted
from jitcost.core.fingerprint import Fingerprint
from jitcost.engines.recorders import Recorder
from jitcost.harness.page import Content, Page
from jitcost.study.mitigations import Hardening, Mitigation
from jitcost.study.model import PrefValue
from jitstats.store.format import State
from specctl.tree import Tree

#: A failure quotes this many of the last lines that a launch has printed.
_LAST_LINES = 4


@dataclass(frozen=True)
class Settings:
    """Holds all that a launch is given."""

    prefs: Mapping[str, PrefValue] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    env: Mapping[str, str] = field(default_factory=dict)
    #: Modes of the specctl wrapper.
    ssbd: str = "keep"
    stibp: str = "keep"

    def plus(self, other: "Settings") -> "Settings":
        """Returns these settings with the other's prefs and flags too."""
        return replace(self, prefs={**self.prefs, **other.prefs}, flags=[*self.flags, *other.flags])

    def shares_any_of(self, other: "Settings") -> bool:
        """Tells whether both set one pref, or have one flag."""
        shares_pref = bool(self.prefs.keys() & other.prefs.keys())
        shares_flag = bool(set(self.flags) & set(other.flags))
        return shares_pref or shares_flag

    def in_words(self) -> list[str]:
        """Returns the prefs, variables and flags as a user would write them."""
        prefs = [f"{name}={json.dumps(value)}" for name, value in self.prefs.items()]
        variables = [f"{name}={value}" for name, value in self.env.items()]
        return [*prefs, *variables, *self.flags]


class Switch(NamedTuple):
    """Holds the settings that turn one kind of hardening on and off."""

    on: Settings
    off: Settings
    removes_wasm: bool = False


class Probing(NamedTuple):
    """Describes one launch in which the probes of `guards` reach some of an engine's tiers."""

    settings: Settings
    tiers: Sequence[str]
    wasm_tier: str | None
    #: This many calls take a probe to the highest tier.
    calls: int


class BuildRequest(NamedTuple):
    """Says which build is wanted, and on what terms to find and start it."""

    version: str | None
    binary: str | None
    install: bool
    timeout: float
    #: The flags that the user gave to every arm. An engine may need some of them to start at all.
    flags: Sequence[str]
    #: For the first launch: no settings but the wrapper's "off".
    plain: Settings
    #: Starts an instance, which is closed once the engine is made, and returns the engine's
    #: `shipped` and `reports_options`.
    look: Callable[["Instance"], tuple[State, bool]]


@dataclass(frozen=True)
class ArmRequest:
    """Holds what one arm asks of its engine."""

    arm: str
    mitigations: frozenset[str]
    stock: bool
    own: Settings
    #: What the user gave to every arm.
    common: Settings
    #: The mitigations that any arm of the study names.
    varied: frozenset[str] = frozenset()
    #: Whether to keep the garbage collector from following the wall clock, unless the user set it.
    pin_collector: bool = False

    def pinned(self, mitigations: Mapping[str, Mitigation]) -> dict[str, bool]:
        """Returns whether each is to be on. A stock arm leaves out those that it does not name."""
        return {
            name: name in self.mitigations
            for name in mitigations
            if name in self.mitigations or not self.stock
        }

    def flags_only(self, title: str) -> list[str]:
        """Returns the flags, for an engine that has no prefs. Raises BadInput for a pref."""
        if prefs := [*self.common.prefs, *self.own.prefs]:
            raise BadInput(
                f"{prefs[0]} is a Firefox pref, and {title} has no prefs. "
                "Pass its settings with --flag=ARG."
            )
        return [*self.common.flags, *self.own.flags]


@dataclass(frozen=True)
class Configuration:
    """Holds an engine's answer to an ArmRequest."""

    settings: Settings
    wanted: State
    #: Flags that the engine would ignore without a word if it did not know them.
    unchecked: Sequence[str] = ()
    #: The user's prefs that this build has no default for.
    unknown_prefs: Sequence[str] = ()


class Instance(ABC):
    """Stands for one start of an engine. All that it starts ends with `close`, from any thread."""

    #: The mitigations that `observe` reports on, whether or not this build has them.
    catalogue: ClassVar[Mapping[str, Mitigation]] = {}

    def __init__(self, binary: Path, settings: Settings, timeout: float) -> None:
        self.binary = binary
        self.settings = settings
        self.timeout = timeout
        self.trees: list[Tree] = []
        self._closed = False
        self._lock = threading.Lock()
        self.resources = ExitStack()

    def spawn(
        self, command: Sequence[str | Path], env: Mapping[str, str], *, pipes: bool = False
    ) -> Tree:
        """Starts a command under the wrapper, with this launch's modes and variables."""
        modes = (self.settings.ssbd, self.settings.stibp)
        with self._lock:
            if self._closed:
                raise LaunchFailure("the launch was cancelled")
            tree = Tree(command, {**env, **self.settings.env}, pipes=pipes, modes=modes)
            still_open = [older for older in self.trees if not older.closed]
            self.trees = [*still_open, tree]
        return tree

    def start(self) -> None:  # noqa: B027 - a shell has nothing to start before its first page
        """Starts the engine. Raises LaunchFailure."""

    @abstractmethod
    def open(self, content: Content) -> Page:
        """Opens a page in a fresh process, in place of the last. It loads nothing of `content`."""

    @abstractmethod
    def observe(self, page: Page) -> State:
        """Returns the engine's own state in that page's process."""

    def look_up(self, keys: Sequence[str]) -> State:
        """Returns the values of the flags or prefs among those keys, though it did not set them."""
        return {}

    def recorder(self, page: Page) -> Recorder:
        """Returns a recorder of that page's code, in a launch set up by `Engine.capturing`."""
        raise BadInput(f"jitcost cannot capture the JIT code of {self.binary.name}.")

    def keep_code(self, page: Page) -> None:  # noqa: B027 - optional
        """Keeps the garbage collector from that page's code, where the engine has a way."""

    def offer_zones(self, page: Page) -> None:  # noqa: B027 - optional
        """Gives that page any functions of a shell that it lacks for driver/page/probes.js."""

    def advice(self) -> str:
        """Returns the likely cause of a failure to start, to follow a message."""
        return ""

    def last_words(self) -> str:
        """Returns the last lines that the launch has printed, to follow a message."""
        return "".join(quoted(tree.output().strip(), _LAST_LINES) for tree in self.trees)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for tree in self.trees:
            tree.close()
        self.resources.close()


class Engine(ABC):
    """Stands for one build.

    Its constructor finds or fetches the binary, and learns from a first launch what it has.
    """

    title: ClassVar[str]
    #: Whether it can run workloads that need a DOM.
    is_browser: ClassVar[bool] = False
    #: What one launch holds, for fitting arms into memory.
    memory_bytes: ClassVar[int] = 400 << 20

    #: The built-in study that it runs, if it has JIT mitigations.
    jit_study: ClassVar[str] = "shell"
    #: The beginnings of the environment variables that would change it, if they reached it.
    variables: ClassVar[tuple[str, ...]] = ()

    #: The ending of an argument that only a page's process has. None if Valgrind cannot run it.
    page_argument: ClassVar[str | None] = None

    version: str
    fingerprint: Fingerprint
    #: The mitigations that this build has.
    mitigations: Mapping[str, Mitigation]
    #: Whether it treats asm.js as a language of its own, as Octane's zlib expects.
    compiles_asm_js = False

    def __init__(self, request: BuildRequest, first: Instance) -> None:
        self.binary = first.binary
        self.timeout = request.timeout
        shipped, reports_options = request.look(first)
        #: What a page observes when nothing is set.
        self.shipped = shipped
        #: Whether that state can be seen without the canary.
        self.reports_options = reports_options
        self.resources = ExitStack()

    @abstractmethod
    def launch(self, settings: Settings) -> Instance:
        """Returns an instance with those settings, which has not been started yet."""

    def launch_together(self, all_settings: Sequence[Settings]) -> list[Instance]:
        """Returns an instance for each of those settings.

        They may share a browser, and are closed together.
        """
        return [self.launch(settings) for settings in all_settings]

    @abstractmethod
    def configure(self, asked: ArmRequest) -> Configuration:
        """Returns an arm's settings, and the state that they should lead to.

        Raises BadInput for a setting that this build lacks, or one that defeats another.
        """

    def default_study(self) -> str:
        if any(entry.layer == "jit" for entry in self.mitigations.values()):
            return self.jit_study
        return "ssbd"

    def to_reenable(self) -> list[str]:
        """Returns the mitigations to switch back on. Raises BadInput if there are none."""
        raise BadInput(
            "the arm reenabled switches on the mitigations that Firefox ships switched off, so it "
            f"does not apply to {self.title}. Give --browser firefox, or use --study each to "
            f"measure every mitigation that {self.title} has."
        )

    def switches(self) -> Mapping[str, str]:
        """Returns the mitigation of each pref or variable that turns one on and off."""
        return {}

    def switch(self, hardening: Hardening) -> Switch | None:
        """Returns the settings for that hardening, unless this build lacks them."""
        return None

    def capturing(self, settings: Settings) -> Settings:
        """Adds whatever a launch needs for its code to be recorded."""
        return settings

    def instrumenting(self, settings: Settings) -> Settings:
        """Adds whatever a page's process needs to start under Valgrind, and to write to stdout."""
        return settings

    def probing(self, settings: Settings) -> list[Probing]:
        """Returns the launches that together take the probes of `guards` into every tier."""
        raise CaptureError(f"jitcost has no probes for the guards of {self.title}.")

    def capture_notes(self) -> list[str]:
        """Returns sentences on how a capture's launch differs from a timed one."""
        if "emulated" not in self.shipped:
            return []
        return [
            f"{self.title} {self.version} ran under an emulator: "
            "its machine code and any instruction counts are real, but nothing was timed."
        ]

    def heading(self) -> str:
        emulated = f", emulated {self.shipped['emulated']}" if "emulated" in self.shipped else ""
        return f"{self.title} {self.version}{emulated} ({self.binary})"

    def describe(self) -> list[str]:
        """Returns sentences on what the build ships with."""
        return []

    def explain(self, wanted: State, observed: State) -> list[str]:
        """Returns the likely causes of a mismatch."""
        return []

    def lacks(self, mitigation: str) -> str:
        """Says that the build does not have that mitigation."""
        sentence = f"{self.title} {self.version} has no {mitigation} mitigation."
        return " ".join([sentence, *self.describe()[:1]])

    def identity(self) -> dict[str, str]:
        return {
            "title": self.title,
            "version": self.version,
            "binary": str(self.binary),
            "sha256": self.fingerprint.sha256,
        }
