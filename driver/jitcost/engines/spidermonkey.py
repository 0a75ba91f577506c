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

_VERSIONS = ("140", "128", "115", "102", "91")


class SpiderMonkeyInstance(ShellInstance):
    catalogue = jit_options.CATALOGUE

    def command(self) -> Sequence[str | Path]:
        return [
            self.binary,
            *self.settings.flags,
            "-f",
            PAGE / "harness.js",
            "-f",
            PAGE / "host-shell.js",
        ]

    def observe(self, page: Page) -> State:
        collector = jit_options.collector(page.call("collector", names=jit_options.PARAMETERS))
        build = jit_options.build(page.call("build"))
        return jit_options.state(page.call("options")) | collector | build | self.program(page)

    def recorder(self, page: Page) -> Recorder:
        return FromMemory(page.pid)

    def keep_code(self, page: Page) -> None:
        page.call("keepCode")


def _of_system(version: str) -> Path | None:
    """Since Debian 13, the shell lies beside its library, and not on PATH."""
    found = shutil.which(f"js{version}") or next(
        Path("/usr/lib").glob(f"*/mozjs-{version}/js{version}"), None
    )
    return Path(found).absolute() if found else None


def _installed(request: BuildRequest) -> Path:
    """Returns the version asked for, or else the newest on PATH or on the system. It sets up one that is missing."""
    on_path = [version for version in _VERSIONS if shutil.which(f"js{version}")]
    found = filter(
        None, map(_of_system, [request.version] if request.version else on_path or _VERSIONS)
    )
    return next(found, None) or foreign.native_spidermonkey(request.version or _VERSIONS[0])


def _pins(flags: Sequence[str]) -> dict[str, int]:
    """Those that the user's flags leave alone. The nursery's bounds depend on each other, so they go together."""
    given = " ".join(flags)
    sized = re.search("NurseryBytes|--nursery-size|--no-ggc", given)
    pins = {
        pin.parameter: pin.value * pin.scale
        for pin in jit_options.COLLECTOR.values()
        if pin.parameter
    }
    return {
        name: value
        for name, value in pins.items()
        if name not in given and not (sized and "Nursery" in name)
    }


class SpiderMonkey(Engine):
    title = "SpiderMonkey"
    variables = ("JIT_OPTION_", "JS_GC_", "IONFLAGS", "IONPERF")
    memory_bytes = 300 << 20
    page_argument = "host-shell.js"

    def __init__(self, request: BuildRequest) -> None:
        binary = given_binary(request.binary) if request.binary else _installed(request)
        self.version = asked_version(
            [binary, "--version"], r"^JavaScript-C(\S+)", "SpiderMonkey shell", request.timeout
        )[1]
        super().__init__(request, SpiderMonkeyInstance(binary, request.plain, request.timeout))
        self.fingerprint = Fingerprint(
            map(Path.resolve, (binary, Path(str(self.shipped["program"]))))
        )
        usage = "".join(ask([binary, "--help"], request.timeout))
        architecture = architecture_of(str(self.shipped["program"]))
        # Without a sequence for the canary, only the build's own report shows that it has a mitigation.
        self.mitigations: dict[str, jit_options.JitOption] = {
            name: entry
            for name, entry in jit_options.CATALOGUE.items()
            if "--spectre-mitigations" in usage
            and architecture in entry.architectures
            and (entry.sequence or self.shipped[entry.observed] is not None)
        }
        self._usage = usage
        self.compiles_asm_js = "--no-asmjs" in usage

    def launch(self, settings: Settings) -> Instance:
        return SpiderMonkeyInstance(self.binary, settings, self.timeout)

    def switches(self) -> dict[str, str]:
        return {entry.variable: name for name, entry in self.mitigations.items()}

    def switch(self, hardening: Hardening) -> Switch | None:
        on, off = hardening.spidermonkey.on, hardening.spidermonkey.off
        if not all(flag.partition("=")[0] in self._usage for flag in on):
            return None
        return Switch(Settings(flags=on), Settings(flags=off))

    def probing(self, settings: Settings) -> list[Probing]:
        def with_wasm(compiler: str) -> Settings:
            # With huge memory, guard pages take the place of wasm's bounds checks.
            flags = [
                "--ion-offthread-compile=off",
                "--disable-wasm-huge-memory",
                f"--wasm-compiler={compiler}",
            ]
            known = [flag for flag in flags if flag.partition("=")[0] in self._usage]
            return replace(settings, flags=[*settings.flags, *known])

        return jit_options.probing(with_wasm("optimizing"), with_wasm("baseline"))

    def configure(self, asked: ArmRequest) -> Configuration:
        flags = asked.flags_only(self.title)
        if any(flag.startswith("--spectre-mitigations") for flag in flags):
            raise BadInput(
                "--spectre-mitigations would defeat the arms' own settings. Choose them with --arms."
            )
        require_accepted(self, flags)
        pinned = asked.pinned(self.mitigations)
        if "--no-ion" in flags:
            absent = [name for name in pinned if self.mitigations[name].only_in_ion]
            if asked.mitigations and asked.mitigations <= set(absent):
                raise BadInput(
                    f"only Ion emits {', '.join(absent)}, so arm {asked.arm} cannot go with --no-ion."
                )
            pinned = {name: on and name not in absent for name, on in pinned.items()}
        variables = {
            self.mitigations[name].variable: str(on).lower() for name, on in pinned.items()
        }
        wanted: State = {self.mitigations[name].observed: on for name, on in pinned.items()}
        pins = _pins(flags) if asked.pin_collector and "--gc-param" in self._usage else {}
        wanted |= {jit_options.GC + name: value for name, value in pins.items()}
        flags = [*(f"--gc-param={name}={value}" for name, value in pins.items()), *flags]
        return Configuration(Settings(flags=flags, env=variables), wanted)
