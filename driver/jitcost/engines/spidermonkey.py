"""SpiderMonkey's shell. Each mitigation is set by the environment variable of its JIT option."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from jitcost.engines.base import (
    Configuration,
    Engine,
    Launch,
    Request,
    Settings,
    State,
    Wish,
    ask,
    given_binary,
    not_that_engine,
)
from jitcost.engines.page import Page
from jitcost.engines.recorders import FromMemory, Recorder
from jitcost.engines.shell import ShellLaunch
from jitcost.errors import BadInput
from jitcost.fingerprint import Fingerprint
from jitcost.mitigations import catalogue
from jitcost.paths import PAGE
from jitcost.setup import system

_NAMES = ("js140", "js128", "js115", "js102", "js91")


class SpiderMonkeyLaunch(ShellLaunch):
    catalogue = catalogue("firefox").mitigations

    def command(self) -> Sequence[str | Path]:
        return [self.binary, *self.settings.flags, "-f", PAGE / "harness.js", "-f", PAGE / "host-shell.js"]

    def variables(self) -> Mapping[str, str]:
        return {name: str(value).lower() for name, value in self.settings.prefs.items()}

    def observe(self, page: Page) -> State:
        options = page.call("options")
        return {entry.observed: entry.reported_in(options) for entry in self.catalogue.values()}

    def recorder(self, page: Page) -> Recorder:
        return FromMemory(page.pid)


def _installed(request: Request) -> Path:
    if request.version:
        if found := shutil.which(f"js{request.version}"):
            return Path(found)
        raise BadInput(f"there is no js{request.version} on PATH. Install it, or name a shell with --binary.")
    if not any(map(shutil.which, _NAMES)):
        system.require(["js102"], "spidermonkey", install=request.install)
    return given_binary(next(filter(shutil.which, _NAMES), "js102"))


class SpiderMonkey(Engine):
    title = "SpiderMonkey"
    memory_bytes = 300 << 20

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.binary = given_binary(request.binary) if request.binary else _installed(request)
        said = ask([self.binary, "--version"], request.timeout)
        if not (match := re.match(r"JavaScript-C(\S+)", said[0])):
            raise not_that_engine(self.binary, "SpiderMonkey shell", said)
        self.version = match[1]
        self.fingerprint = Fingerprint([self.binary])
        usage = "".join(ask([self.binary, "--help"], request.timeout))
        self.mitigations = dict(SpiderMonkeyLaunch.catalogue) if "--spectre-mitigations" in usage else {}
        self.compiles_asm_js = "--no-asmjs" in usage

    def launch(self, settings: Settings) -> Launch:
        return SpiderMonkeyLaunch(self, settings)

    def configure(self, wish: Wish) -> Configuration:
        flags = wish.flags_only(self.title)
        if any(flag.startswith("--spectre-mitigations") for flag in flags):
            raise BadInput("--spectre-mitigations would defeat the arms' own settings. Choose them with --arms.")
        if flags and "ok" not in (said := ask([self.binary, *flags, "-e", "print('ok')"], 30))[0].split():
            complaint = "".join(said).strip().partition("\n")[0]
            raise BadInput(f"{self.title} {self.version} refuses {' '.join(flags)}: {complaint}")
        pinned = wish.pinned(self.mitigations)
        variables = {self.mitigations[name].variable: on for name, on in pinned.items()}
        wanted = {self.mitigations[name].observed: on for name, on in pinned.items()}
        return Configuration(Settings(variables, flags), dict(wanted))

    def default_study(self) -> str:
        return "shell" if self.mitigations else "ssbd"
