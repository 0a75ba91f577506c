"""What an engine is: it launches with an arm's settings, and says what state the JavaScript really runs in."""

import os
import shutil
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from jitcost import defaults
from jitcost.engines.page import Content, Page
from jitcost.engines.recorders import Recorder
from jitcost.errors import BadInput, LaunchFailure, quoted
from jitcost.fingerprint import Fingerprint
from jitcost.mitigations import Mitigation
from jitcost.study.model import PrefValue
from specctl import host
from specctl.tree import Tree

#: Observed or wanted state, by key. None is "unknown".
State = dict[str, Any]


@dataclass(frozen=True)
class Request:
    """Which build, and the terms on which to find and start it."""

    version: str | None = None
    binary: str | None = None
    install: bool = True
    timeout: float = defaults.TIMEOUT_SECONDS


@dataclass(frozen=True)
class Settings:
    prefs: Mapping[str, PrefValue] = field(default_factory=dict)
    flags: Sequence[str] = ()
    #: Modes of the specctl wrapper.
    ssbd: str = "keep"
    stibp: str = "keep"


@dataclass(frozen=True)
class Wish:
    """What one arm asks of its engine."""

    arm: str
    mitigations: frozenset[str]
    stock: bool
    own: Settings
    #: What the user gave to every arm.
    common: Settings
    #: The mitigations that any arm of the study names.
    varied: frozenset[str] = frozenset()

    def pinned(self, mitigations: Mapping[str, Mitigation]) -> dict[str, bool]:
        """Whether each is to be on. A stock arm leaves out those that it does not name."""
        return {name: name in self.mitigations for name in mitigations if name in self.mitigations or not self.stock}

    def flags_only(self, title: str) -> list[str]:
        """The flags, for an engine that has no prefs."""
        if prefs := [*self.common.prefs, *self.own.prefs]:
            raise BadInput(f"{prefs[0]} is a pref, and {title} has none. Its settings go in --flag=ARG.")
        return [*self.common.flags, *self.own.flags]


@dataclass(frozen=True)
class Configuration:
    settings: Settings
    wanted: State
    #: Flags that the engine would ignore without a word if it did not know them.
    unchecked: Sequence[str] = ()


def environment(**more: str) -> dict[str, str]:
    """Only what is needed to start. Proxies, SNAP_*, MOZ_*, IONPERF and NODE_OPTIONS all change the answer."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return kept | {"LANG": "C.UTF-8"} | more


def ask(command: Sequence[str | Path], timeout: float) -> tuple[str, str]:
    """The stdout and stderr of a short command."""
    try:
        tree = Tree(command, environment(), pipes=True)
    except OSError as error:  # Such as a build for another architecture.
        return "", str(error)
    with tree:
        commands, answers = tree.pipes
        commands.close()
        timer = threading.Timer(timeout, tree.close)
        timer.start()
        try:
            answer = answers.read().decode(errors="replace")
            if tree.closed:
                raise BadInput(f"{command[0]} gave no answer in {timeout:g} s. Is it the right program?")
            return answer, tree.output()
        finally:
            timer.cancel()


class Launch(ABC):
    """One start of an engine. Whatever it starts ends with `close`, which any thread may call."""

    #: The mitigations that `observe` reports on, whether or not this build has them.
    catalogue: ClassVar[Mapping[str, Mitigation]] = {}

    def __init__(self, engine: "Engine", settings: Settings) -> None:
        self.engine = engine
        self.binary = engine.binary
        self.settings = settings
        self.timeout = engine.request.timeout
        self.trees: list[Tree] = []
        self._closed = False
        self._lock = threading.Lock()
        self.resources = ExitStack()

    def spawn(self, command: Sequence[str | Path], env: Mapping[str, str], *, pipes: bool = False) -> Tree:
        wrapper = host.wrapper_command(self.settings.ssbd, self.settings.stibp)
        with self._lock:
            if self._closed:
                raise LaunchFailure("the launch was cancelled")
            tree = Tree([*wrapper, *command], env, pipes=pipes)
            self.trees = [*(older for older in self.trees if not older.closed), tree]
        return tree

    def start(self) -> None:  # noqa: B027 - a shell has nothing to start before its first page
        """Raises LaunchFailure."""

    @abstractmethod
    def open(self, content: Content) -> Page:
        """A page in a fresh process, in place of the last one. Nothing of `content` is loaded yet."""

    @abstractmethod
    def observe(self, page: Page) -> State:
        """The engine's own state in that page's process."""

    def recorder(self, page: Page) -> Recorder:
        """Of that page's machine code. The launch needs the settings that `Engine.capturing` gives."""
        raise BadInput(f"{self.engine.title} has no JIT code to capture.")

    def last_words(self) -> str:
        return "".join(quoted(tree.output().strip(), 4) for tree in self.trees)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for tree in self.trees:
            tree.close()
        self.resources.close()


class Engine(ABC):
    """One build. Its constructor finds or fetches the binary; `survey` then learns what it has."""

    title: ClassVar[str]
    #: Whether it can run workloads that need a DOM.
    is_browser: ClassVar[bool] = False
    #: What one launch holds, for fitting arms into memory.
    memory_bytes: ClassVar[int] = 400 << 20

    #: Whether it treats asm.js as a language of its own, as Octane's zlib expects.
    compiles_asm_js = True

    binary: Path
    version: str
    #: The mitigations that this build has.
    mitigations: dict[str, Mitigation]

    def __init__(self, request: Request) -> None:
        self.request = request
        self.resources = ExitStack()
        #: What a page observes when nothing is set.
        self.shipped: State = {}
        #: If not, the canary runs in every launch.
        self.reports_options = True
        self.fingerprint = Fingerprint()

    @abstractmethod
    def launch(self, settings: Settings) -> Launch: ...

    @abstractmethod
    def configure(self, wish: Wish) -> Configuration:
        """Raises BadInput for a setting that this build lacks, or one that defeats another."""

    @abstractmethod
    def default_study(self) -> str: ...

    def learn(self, launch: Launch, page: Page) -> None:  # noqa: B027 - optional
        """Ask the first launch, which has no settings, what this build has."""

    def capturing(self, settings: Settings) -> Settings:
        """With whatever a launch needs for its code to be recorded."""
        return settings

    def capture_notes(self) -> list[str]:
        return []

    @contextmanager
    def plain_page(self, content: Content) -> Iterator[Page]:
        """A page in a launch without settings, for questions and never for samples."""
        with closing(self.launch(Settings())) as launch:
            launch.start()
            yield launch.open(content)

    def heading(self) -> str:
        return f"{self.title} {self.version} ({self.binary})"

    def describe(self) -> list[str]:
        """Sentences on what it ships with."""
        return []

    def explain(self, wanted: State, observed: State) -> list[str]:
        """The likely causes of a mismatch."""
        return []

    def lacks(self, mitigation: str) -> str:
        return f"{self.title} {self.version} has no {mitigation} mitigation."

    def identity(self) -> dict[str, str]:
        return {
            "title": self.title,
            "version": self.version,
            "binary": str(self.binary),
            "sha256": self.fingerprint.sha256,
        }


def given_binary(name: str) -> Path:
    found = shutil.which(name)
    if not found:
        problem = "is not an executable file" if Path(name).exists() else "does not exist"
        raise BadInput(f"{name} {problem}. --binary takes the path of the program itself.")
    return Path(found).absolute()


def not_that_engine(binary: Path, what: str, answer: tuple[str, str]) -> BadInput:
    said = "".join(answer).strip().partition("\n")[0][:200] or "nothing"
    return BadInput(f'{binary} is not a working {what}: asked for its version, it said "{said}". Check --binary.')
