"""A Chromium build: what its V8 has, and the switches of an arm."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

from jitcost.engines import v8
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
from jitcost.engines.chromium import switches
from jitcost.engines.chromium.launch import ChromiumLaunch
from jitcost.engines.packaging import confinement
from jitcost.engines.page import Content, Page
from jitcost.errors import BadInput
from jitcost.fingerprint import Fingerprint
from jitcost.setup import node_modules, system

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


def _find(request: Request) -> Path:
    if request.version:
        raise BadInput("conda-forge has no Chromium, so no version can be fetched. Name a build with --binary.")
    if not (request.binary or any(map(shutil.which, _NAMES))):
        system.require(["chromium"], "--browser chromium", install=request.install)
    found = [given_binary(name) for name in ([request.binary] if request.binary else filter(shutil.which, _NAMES))]
    binary = next((each for each in found if not confinement(each)), found[0])
    if packaging := confinement(binary):
        raise BadInput(
            f"{binary} is a {packaging}: its confinement hides jitcost's profiles and its own processes. "
            "Name a plain build, such as Google Chrome's, with --binary."
        )
    return binary


class Chromium(Engine):
    title = "Chromium"
    is_browser = True
    memory_bytes = 700 << 20

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.binary = _find(request)
        said = ask([self.binary, "--version"], request.timeout)
        if not (match := re.search(r"^[A-Z][\w ]+ (\d+(?:\.\d+){3})", said[0], re.M)):
            raise not_that_engine(self.binary, "Chromium", said)
        self.version = match[1]
        self._known: dict[str, v8.Value] = {}
        node_modules.package("puppeteer-core")

    def launch(self, settings: Settings) -> Launch:
        return ChromiumLaunch(self, settings)

    def learn(self, launch: Launch, page: Page) -> None:
        assert isinstance(launch, ChromiumLaunch)
        self._known = launch.effective()
        self.mitigations = v8.mitigations_in(self._known) | launch.catalogue
        self.compiles_asm_js = bool(self._known.get("validate-asm"))
        self.fingerprint = Fingerprint([launch.executable()])
        self.shipped["site_isolation"] = launch.observe(launch.open(Content(frames=1)))["site_isolation"]

    def configure(self, wish: Wish) -> Configuration:
        given = wish.flags_only(self.title)
        plain = [flag for flag in given if flag.partition("=")[0] != switches.JS_FLAGS]
        for flag in plain:
            if v8.parse(flag, self._known)[0] in self._known:
                raise BadInput(f"{flag} is V8's, and Chromium would ignore it. Give --js-flags={flag}.")
        js_flags, wanted = v8.configure(wish, switches.values(given, switches.JS_FLAGS), self._known)
        unchecked = list(plain)
        varied = {name: entry for name, entry in ChromiumLaunch.catalogue.items() if name in wish.varied}
        for name, on in wish.pinned(varied).items():
            if defeating := set(plain) & set(varied[name].off if on else varied[name].on):
                raise BadInput(f"{defeating.pop()} would defeat arm {wish.arm}. Leave it out.")
            plain += varied[name].on if on else varied[name].off
            wanted[varied[name].observed] = on
        if "--no-sandbox" not in plain:
            wanted["sandbox"] = self.shipped["sandbox"]
        flags = switches.merged([*plain, f"--js-flags={' '.join(js_flags)}"])
        return Configuration(Settings(flags=flags), wanted, unchecked)

    def capturing(self, settings: Settings) -> Settings:
        return replace(settings, flags=switches.merged([*settings.flags, "--no-sandbox", "--js-flags=--perf-prof"]))

    def capture_notes(self) -> list[str]:
        return ["Chromium runs with --no-sandbox for a capture: a sandboxed renderer cannot write its jitdump."]

    def default_study(self) -> str:
        return "shell" if v8.mitigations_in(self._known) else "ssbd"

    def describe(self) -> list[str]:
        why = ": as root, Chromium starts only with --no-sandbox" if system.is_root() else ""
        sandbox = "Its sandbox is on." if self.shipped["sandbox"] else f"Its sandbox is off{why}."
        return [*[v8.NO_SWITCH] * (not v8.mitigations_in(self._known)), sandbox]

    def explain(self, wanted: State, observed: State) -> list[str]:
        unseen = "site_isolation" in wanted and observed.get("site_isolation") is None
        advice = "Site isolation shows only in a page with cross-site frames: use --study site-isolation."
        return v8.explain(wanted, observed) + [advice] * unseen

    def lacks(self, mitigation: str) -> str:
        return " ".join([super().lacks(mitigation), *self.describe()[:-1]])
