"""WebKit's jsc shell. Its one switch that shows in the JIT's code is the Gigacage, which is verified there."""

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
from jitcost.engines.base import ArmRequest, BuildRequest, Configuration, Engine, Instance, Settings
from jitcost.engines.shell import ShellInstance, require_accepted
from jitcost.harness.page import Page
from jitcost.harness.programs import ask, asked_version, given_binary
from jitcost.setup import system
from jitcost.study.mitigations import Mitigation, catalogue, data
from jitstats.store.format import State
from specctl.tree import Tree

#: A flag's key in a wanted or observed state.
_KEY = "jsc:"
#: The harness knows these two by their names in SpiderMonkey.
_ALIASES = "drainJobQueue = drainMicrotasks; getJitCompilerOptions = jscOptions"
_PROBE = "function probe(a, i) { return a[i & 7] } noInline(probe); const a = new Int32Array(8); "
_PROBE += "for (let i = 0; i < 3e5; i++) probe(a, i); readline()"
#: The cage's size differs between builds, and is more than 32 bits can index.
_MASKS = {(1 << bits) - 1 for bits in range(33, 47)}
_ASK_LIBRARY = (
    "import ctypes, sys; library = ctypes.CDLL(sys.argv[1]); "
    "print(*(library[f'jsc_get_{part}_version']() for part in ('major', 'minor', 'micro')), sep='.')"
)


def _options(flags: Sequence[str]) -> State:
    """Those that jscOptions() can report: it has numbers only, with 1 for true."""
    found = (re.fullmatch(r"--([a-z]\w+)=(true|false|\d+(?:\.\d+)?)", flag) for flag in flags)
    return {
        _KEY + each[1]: float({"true": "1", "false": "0"}.get(each[2], each[2]))
        for each in found
        if each
    }


class JavaScriptCoreInstance(ShellInstance):
    def command(self) -> Sequence[str | Path]:
        return [
            self.binary,
            *self.settings.flags,
            "-e",
            _ALIASES,
            PAGE / "harness.js",
            PAGE / "host-shell.js",
        ]

    @cached_property
    def _caged(self) -> bool | None:
        """A twin compiles a typed-array read and writes a jitdump. None if it has no optimised code to show."""
        with Tree() as scratch:
            dumping = [
                "--useJITDump=true",
                f"--jitDumpDirectory={scratch.folder}",
                "--useConcurrentJIT=false",
            ]
            # Newer versions write it from a thread of their own, which they do not wait for when they exit.
            twin: list[str | Path] = [self.binary, *self.settings.flags, *dumping, "-e", _PROBE]
            ask(twin, self.timeout, self.settings.env, until_idle=True)
            try:
                with jitdump.Reader(next(scratch.folder.iterdir())) as reader:
                    *_, blob = (
                        each for each in reader if re.match(r"JSC-(DFG|FTL): probe#", each.name)
                    )
            except (StopIteration, ValueError, CaptureError):
                return None
        code = sites.decode(blob, reader.architecture)
        return any(
            op.kind in (ops.CONSTANT, ops.AND) and op.value in _MASKS
            for op in map(code.op, range(code.length))
        )

    def observe(self, page: Page) -> State:
        self.options: State = {_KEY + name: value for name, value in page.call("options").items()}
        mapped = Path(f"/proc/{page.pid}/maps").read_text(errors="replace")
        #: Where the engine is a shared library, that is the build.
        self.libraries = sorted(
            map(Path, set(re.findall(r" (/.*/libjavascriptcore.*)$", mapped, re.M | re.I)))
        )
        state: State = {key: self.options.get(key) for key in _options(self.settings.flags)}
        tiers: State = {
            f"tier:{name}": bool(self.options.get(f"{_KEY}use{name}JIT")) for name in ("DFG", "FTL")
        }
        return state | tiers | self.program(page) | {"gigacage": self._caged}

    def look_up(self, keys: Sequence[str]) -> State:
        return {key: self.options.get(key) for key in keys if key.startswith(_KEY)}


class JavaScriptCore(Engine):
    title = "JavaScriptCore"
    variables = ("JSC_", "GIGACAGE_")

    def __init__(self, request: BuildRequest) -> None:
        if request.version:
            raise BadInput("no version of JavaScriptCore can be fetched. Name a jsc with --binary.")
        if not (request.binary or shutil.which("jsc")):
            system.require(["jsc"], "javascriptcore", install=request.install)
        binary = given_binary(request.binary or "jsc")
        asked_version(
            [binary, "-e", "print(typeof jscOptions)"], "^function$", "jsc shell", request.timeout
        )
        first = JavaScriptCoreInstance(binary, request.plain, request.timeout)
        super().__init__(request, first)
        self._known = first.options
        self.fingerprint = Fingerprint(
            map(Path.resolve, (binary, Path(str(self.shipped["program"])), *first.libraries))
        )
        said = [
            ask([sys.executable, "-c", _ASK_LIBRARY, each], request.timeout)[0]
            for each in first.libraries
        ]
        self.version = "".join(said).strip() or "of unknown version"
        self.mitigations = (
            catalogue("javascriptcore", Mitigation) if self.shipped["gigacage"] else {}
        )

    def launch(self, settings: Settings) -> Instance:
        return JavaScriptCoreInstance(self.binary, settings, self.timeout)

    def switches(self) -> dict[str, str]:
        return {"GIGACAGE_ENABLED": "gigacage"} if self.mitigations else {}

    def configure(self, asked: ArmRequest) -> Configuration:
        require_accepted(self, flags := asked.flags_only(self.title))
        pins = data("javascriptcore")["collector"] if asked.pin_collector else []
        free = self._known.keys() - _options(flags).keys()
        flags = [*(pin for pin in pins if _options([pin]).keys() <= free), *flags]
        pinned = asked.pinned(self.mitigations)
        variables = {"GIGACAGE_ENABLED": str(int(pinned["gigacage"]))} if pinned else {}
        unchecked = [flag for flag in flags if not _options([flag])]
        return Configuration(
            Settings(flags=flags, env=variables), {**pinned, **_options(flags)}, unchecked
        )

    def describe(self) -> list[str]:
        caged = (
            "Only the Gigacage can be switched"
            if self.mitigations
            else "No Gigacage was seen in its code"
        )
        return [f"{caged}: jsc has no option for index masking or pointer poisoning."]
