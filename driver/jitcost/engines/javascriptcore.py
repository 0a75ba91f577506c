"""WebKit's jsc shell. Its one switch that shows in JIT code is the Gigacage, verified there."""

import re
import shutil
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from jitasm import CaptureError
from jitasm.classify import sites
from jitasm.decode import jitdump, ops
from jitcost.core.errors import BadInput
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.paths import PAGE
from jitcost.engines.base import (
    ArmRequest,
    BuildRequest,
    Configuration,
    Engine,
    Instance,
    Settings,
    Switch,
)
from jitcost.engines.shell import ShellInstance, require_accepted
from jitcost.harness.page import Page
from jitcost.harness.programs import ask, asked_version, given_binary
from jitcost.setup import system
from jitcost.study.mitigations import Hardening, Mitigation, catalogue, data
from jitstats.store.format import State
from specctl.tree import Tree

#: A flag's key in a wanted or observed state.
_KEY = "jsc:"
#: The harness knows these two by their names in SpiderMonkey.
_ALIASES = "drainJobQueue = drainMicrotasks; getJitCompilerOptions = jscOptions"
_PROBE = (
    "function probe(a, i) { return a[i & 7] } noInline(probe); const a = new Int32Array(8); "
    "for (let i = 0; i < 3e5; i++) probe(a, i); readline()"
)
_OPTIMISED_PROBE = re.compile(r"JSC-(DFG|FTL): probe#")
#: The cage's size differs between builds, and is more than 32 bits can index.
_MASKS = {(1 << bits) - 1 for bits in range(33, 47)}
_NUMERIC_OPTION = re.compile(r"--([a-z]\w+)=(true|false|\d+(?:\.\d+)?)")
_BOOLEANS = {"true": "1", "false": "0"}
_LIBRARY = re.compile(r" (/.*/libjavascriptcore.*)$", re.M | re.I)
_ASK_LIBRARY = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
print(*(library[f'jsc_get_{part}_version']() for part in ('major', 'minor', 'micro')), sep='.')
"""


def _options(flags: Sequence[str]) -> State:
    """Returns those flags that jscOptions() can report: it has numbers only, with 1 for true."""
    options: State = {}
    for flag in flags:
        if match := _NUMERIC_OPTION.fullmatch(flag):
            name, value = match.groups()
            options[_KEY + name] = float(_BOOLEANS.get(value, value))
    return options


def _has_cage(dump: Path) -> bool | None:
    """Tells whether the optimised probe in a jitdump has the cage's mask, if there is one."""
    try:
        with jitdump.Reader(dump) as reader:
            optimised = [blob for blob in reader if _OPTIMISED_PROBE.match(blob.name)]
    except (ValueError, CaptureError):
        return None
    if not optimised:
        return None
    code = sites.decode(optimised[-1], reader.architecture)
    instructions = map(code.op, range(code.length))
    return any(op.kind in (ops.CONSTANT, ops.AND) and op.value in _MASKS for op in instructions)


def _version_of(libraries: Sequence[Path], timeout: float) -> str:
    answers = ""
    for library in libraries:
        answer, _ = ask([sys.executable, "-c", _ASK_LIBRARY, library], timeout)
        answers += answer
    return answers.strip() or "of unknown version"


class JavaScriptCoreInstance(ShellInstance):
    def command(self) -> Sequence[str | Path]:
        scripts = [PAGE / "harness.js", PAGE / "host-shell.js"]
        return [self.binary, *self.settings.flags, "-e", _ALIASES, *scripts]

    @cached_property
    def _caged(self) -> bool | None:
        """Tells whether a twin compiles a typed-array read with the cage.

        It is None if the twin has no optimised code to show.
        """
        with Tree() as scratch:
            dumping = [
                "--useJITDump=true",
                f"--jitDumpDirectory={scratch.folder}",
                "--useConcurrentJIT=false",
                # The cage is the whole process's, so it is read there also for an arm without DFG.
                "--useDFGJIT=true",
            ]
            twin: list[str | Path] = [self.binary, *self.settings.flags, *dumping, "-e", _PROBE]
            # Newer versions write the jitdump from a thread that they do not wait for at exit.
            ask(twin, self.timeout, self.settings.env, until_idle=True)
            dump = next(scratch.folder.iterdir(), None)
            return _has_cage(dump) if dump else None

    def observe(self, page: Page) -> State:
        self.options: State = {_KEY + name: value for name, value in page.call("options").items()}
        mapped = Path(f"/proc/{page.pid}/maps").read_text(errors="replace")
        #: Where the engine is a shared library, that is the build.
        self.libraries = sorted({Path(name) for name in _LIBRARY.findall(mapped)})
        state: State = {key: self.options.get(key) for key in _options(self.settings.flags)}
        for tier in ("DFG", "FTL"):
            state[f"tier:{tier}"] = bool(self.options.get(f"{_KEY}use{tier}JIT"))
        state |= self.program(page)
        state["gigacage"] = self._caged
        return state

    def look_up(self, keys: Sequence[str]) -> State:
        return {key: self.options.get(key) for key in keys if key.startswith(_KEY)}


class JavaScriptCore(Engine):
    title = "JavaScriptCore"
    variables = ("JSC_", "GIGACAGE_")

    def __init__(self, request: BuildRequest) -> None:
        if request.version:
            raise BadInput(
                "jitcost cannot fetch a specific version of JavaScriptCore. "
                "Give the path of a jsc shell with --binary."
            )
        if not (request.binary or shutil.which("jsc")):
            system.require(["jsc"], "javascriptcore", install=request.install)
        binary = given_binary(request.binary or "jsc")
        question: list[str | Path] = [binary, "-e", "print(typeof jscOptions)"]
        asked_version(question, "^function$", "jsc shell", request.timeout)
        first = JavaScriptCoreInstance(binary, request.plain, request.timeout)
        super().__init__(request, first)
        self._known = first.options
        files = [binary, Path(str(self.shipped["program"])), *first.libraries]
        self.fingerprint = Fingerprint(file.resolve() for file in files)
        self.version = _version_of(first.libraries, request.timeout)
        self.mitigations = {}
        if self.shipped["gigacage"]:
            self.mitigations = catalogue("javascriptcore", Mitigation)

    def launch(self, settings: Settings) -> Instance:
        return JavaScriptCoreInstance(self.binary, settings, self.timeout)

    def switches(self) -> dict[str, str]:
        return {"GIGACAGE_ENABLED": "gigacage"} if self.mitigations else {}

    def switch(self, hardening: Hardening) -> Switch | None:
        flags = hardening.javascriptcore
        if not flags or not _options(flags.on).keys() <= self._known.keys():
            return None
        return Switch(Settings(flags=flags.on), Settings(flags=flags.off))

    def _pins(self, given: Sequence[str]) -> list[str]:
        """Returns the garbage collector's flags that this build has, and that were not given."""
        free = self._known.keys() - _options(given).keys()
        pins = data("javascriptcore")["collector"]
        return [pin for pin in pins if _options([pin]).keys() <= free]

    def configure(self, asked: ArmRequest) -> Configuration:
        flags = asked.flags_only(self.title)
        require_accepted(self, flags)
        if asked.pin_collector:
            flags = [*self._pins(flags), *flags]
        pinned = asked.pinned(self.mitigations)
        variables = {}
        if pinned:
            variables["GIGACAGE_ENABLED"] = "1" if pinned["gigacage"] else "0"
        wanted: State = {**pinned, **_options(flags)}
        unchecked = [flag for flag in flags if not _options([flag])]
        return Configuration(Settings(flags=flags, env=variables), wanted, unchecked)

    def describe(self) -> list[str]:
        if self.mitigations:
            cage = "Only the Gigacage can be switched"
        else:
            cage = "The Gigacage was not found in its machine code"
        return [f"{cage}: jsc has no option for index masking or pointer poisoning."]
