"""SpiderMonkey's shell. Each mitigation is set by the environment variable of its JIT option."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jitasm.live.machine import architecture_of
from jitcost.core.errors import BadInput
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.paths import PAGE
from jitcost.engines import jit_options
from jitcost.engines.base import (
    ArmRequest,
    BuildRequest,
    Configuration,
    Engine,
    Instance,
    Probing,
    Settings,
    Switch,
)
from jitcost.engines.recorders import FromMemory, Recorder
from jitcost.engines.shell import ShellInstance, require_accepted
from jitcost.harness.page import Page
from jitcost.harness.programs import ask, asked_version, given_binary
from jitcost.setup import foreign
from jitcost.study.mitigations import Hardening
from jitstats.store.format import State

#: The versions that are looked for, the newest first.
_VERSIONS = ("140", "128", "115", "102", "91")
_VERSION = r"^JavaScript-C(\S+)"


class SpiderMonkeyInstance(ShellInstance):
    catalogue = jit_options.CATALOGUE

    def command(self) -> Sequence[str | Path]:
        scripts: list[str | Path] = ["-f", PAGE / "harness.js", "-f", PAGE / "host-shell.js"]
        return [self.binary, *self.settings.flags, *scripts]

    def observe(self, page: Page) -> State:
        collector = jit_options.collector(page.call("collector", names=jit_options.PARAMETERS))
        build = jit_options.build(page.call("build"))
        return jit_options.state(page.call("options")) | collector | build | self.program(page)

    def recorder(self, page: Page) -> Recorder:
        return FromMemory(page.pid)

    def keep_code(self, page: Page) -> None:
        page.call("keepCode")


def _of_system(version: str) -> Path | None:
    """Returns the system's shell of that version, if it has one."""
    if on_path := shutil.which(f"js{version}"):
        return Path(on_path).absolute()
    # Since Debian 13, the shell lies beside its library, and not on PATH.
    return next(Path("/usr/lib").glob(f"*/mozjs-{version}/js{version}"), None)


def _installed(request: BuildRequest) -> Path:
    """Returns the version asked for, or else the newest on PATH or on the system.

    It sets up a shell that is missing.
    """
    if request.version:
        versions = [request.version]
    else:
        on_path = [version for version in _VERSIONS if shutil.which(f"js{version}")]
        versions = on_path or list(_VERSIONS)
    for version in versions:
        if shell := _of_system(version):
            return shell
    return foreign.native_spidermonkey(request.version or _VERSIONS[0])


def _pins(flags: Sequence[str]) -> dict[str, int]:
    """Returns the garbage collector's parameters that the user's flags leave alone.

    The nursery's bounds depend on each other, so a user who sets one keeps both.
    """
    given = " ".join(flags)
    pins = {
        pin.parameter: pin.value * pin.scale
        for pin in jit_options.COLLECTOR.values()
        if pin.parameter and pin.parameter not in given
    }
    if re.search("NurseryBytes|--nursery-size|--no-ggc", given):
        return {name: value for name, value in pins.items() if "Nursery" not in name}
    return pins


class SpiderMonkey(Engine):
    title = "SpiderMonkey"
    variables = ("JIT_OPTION_", "JS_GC_", "IONFLAGS", "IONPERF")
    memory_bytes = 300 << 20
    page_argument = "host-shell.js"

    def __init__(self, request: BuildRequest) -> None:
        binary = given_binary(request.binary) if request.binary else _installed(request)
        answer = asked_version(
            [binary, "--version"], _VERSION, "SpiderMonkey shell", request.timeout
        )
        self.version = answer[1]
        super().__init__(request, SpiderMonkeyInstance(binary, request.plain, request.timeout))
        program = str(self.shipped["program"])
        self.fingerprint = Fingerprint([binary.resolve(), Path(program).resolve()])
        self._usage = "".join(ask([binary, "--help"], request.timeout))
        architecture = architecture_of(program)
        self.mitigations: dict[str, jit_options.JitOption] = {
            name: entry
            for name, entry in jit_options.CATALOGUE.items()
            if self._has(entry, architecture)
        }
        self.compiles_asm_js = self._takes("--no-asmjs")

    def _takes(self, flag: str) -> bool:
        return flag.partition("=")[0] in self._usage

    def _has(self, mitigation: jit_options.JitOption, architecture: str | None) -> bool:
        if not self._takes("--spectre-mitigations") or architecture not in mitigation.architectures:
            return False
        # Without a sequence for the canary, only the build's own report shows that it has it.
        return bool(mitigation.sequence) or self.shipped[mitigation.observed] is not None

    def launch(self, settings: Settings) -> Instance:
        return SpiderMonkeyInstance(self.binary, settings, self.timeout)

    def switches(self) -> dict[str, str]:
        return {entry.variable: name for name, entry in self.mitigations.items()}

    def switch(self, hardening: Hardening) -> Switch | None:
        flags = hardening.spidermonkey
        if not flags or not all(self._takes(flag) for flag in flags.on):
            return None
        return Switch(Settings(flags=flags.on), Settings(flags=flags.off))

    def probing(self, settings: Settings) -> list[Probing]:
        def with_wasm(compiler: str) -> Settings:
            flags = [
                "--ion-offthread-compile=off",
                # With huge memory, guard pages take the place of wasm's bounds checks.
                "--disable-wasm-huge-memory",
                f"--wasm-compiler={compiler}",
            ]
            known = [flag for flag in flags if self._takes(flag)]
            return replace(settings, flags=[*settings.flags, *known])

        return jit_options.probing(with_wasm("optimizing"), with_wasm("baseline"))

    def _without_ion(self, asked: ArmRequest, pinned: dict[str, bool]) -> dict[str, bool]:
        """Switches off what only Ion emits. Raises BadInput if the arm asks for nothing else."""
        absent = [name for name in pinned if self.mitigations[name].only_in_ion]
        if asked.mitigations and asked.mitigations <= set(absent):
            raise BadInput(
                f"only Ion emits {', '.join(absent)}, so arm {asked.arm} cannot run with "
                "--no-ion. Remove that flag, or leave out the arm."
            )
        return pinned | dict.fromkeys(absent, False)

    def configure(self, asked: ArmRequest) -> Configuration:
        flags = asked.flags_only(self.title)
        if any(flag.startswith("--spectre-mitigations") for flag in flags):
            raise BadInput(
                "--spectre-mitigations would override the mitigations of every arm. "
                "Remove that flag, and choose the mitigations with --arms."
            )
        require_accepted(self, flags)
        pinned = asked.pinned(self.mitigations)
        if "--no-ion" in flags:
            pinned = self._without_ion(asked, pinned)
        variables = {}
        wanted: State = {}
        for name, is_on in pinned.items():
            mitigation = self.mitigations[name]
            variables[mitigation.variable] = "true" if is_on else "false"
            wanted[mitigation.observed] = is_on
        if asked.pin_collector and self._takes("--gc-param"):
            pins = _pins(flags)
            wanted |= {jit_options.GC + name: value for name, value in pins.items()}
            flags = [f"--gc-param={name}={value}" for name, value in pins.items()] + flags
        return Configuration(Settings(flags=flags, env=variables), wanted)
