"""A Chromium build: what its V8 has, and the switches of an arm."""

import platform
import re
import shutil
from dataclasses import replace
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.core.fingerprint import Fingerprint
from jitcost.engines import v8
from jitcost.engines.base import (
    ArmRequest,
    BuildRequest,
    Configuration,
    Engine,
    Instance,
    Settings,
    Switch,
)
from jitcost.engines.chromium.instance import (
    JS_FLAGS,
    SWITCHED,
    ChromiumInstance,
    merged_switches,
    values_of_switch,
)
from jitcost.engines.local import confinement
from jitcost.harness.page import Content
from jitcost.harness.programs import asked_version, given_binary
from jitcost.setup import system
from jitcost.study.mitigations import Hardening
from jitstats.store.format import State

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


def _find(request: BuildRequest) -> Path:
    if request.version:
        raise BadInput(
            "conda-forge has no Chromium, so no version can be fetched. Name a build with --binary."
        )
    if not (request.binary or any(map(shutil.which, _NAMES))):
        if platform.freedesktop_os_release().get("ID") == "ubuntu":
            raise BadInput(
                "Ubuntu's chromium is a Snap, which cannot be measured. Install Google Chrome's .deb."
            )
        system.require(["chromium"], "--browser chromium", install=request.install)
    found = [
        given_binary(name)
        for name in ([request.binary] if request.binary else filter(shutil.which, _NAMES))
    ]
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

    def __init__(self, request: BuildRequest) -> None:
        binary, numbers = _find(request), r"^[A-Z][\w ]+ (\d+(?:\.\d+){3})"
        self.version = asked_version([binary, "--version"], numbers, "Chromium", request.timeout)[1]
        #: Without these it may not start at all, so every launch gets them.
        self._starting = [
            flag for flag in request.flags if re.fullmatch(r"--(no|disable-[a-z-]+)-sandbox", flag)
        ]
        first = ChromiumInstance(
            binary, replace(request.plain, flags=self._starting), request.timeout
        )
        super().__init__(request, first)
        self._known = first.effective()
        self.mitigations = v8.mitigations_in(self._known) | SWITCHED
        self.compiles_asm_js = bool(self._known.get("validate-asm"))
        self.fingerprint = Fingerprint([first.executable()])
        self.shipped["site_isolation"] = first.observe(first.open(Content(frames=1)))[
            "site_isolation"
        ]

    def launch(self, settings: Settings) -> Instance:
        return ChromiumInstance(
            self.binary, replace(settings, flags=[*self._starting, *settings.flags]), self.timeout
        )

    def configure(self, asked: ArmRequest) -> Configuration:
        given = asked.flags_only(self.title)
        plain = [flag for flag in given if flag.partition("=")[0] != JS_FLAGS]
        for flag in plain:
            if v8.parse(flag, self._known)[0] in self._known:
                raise BadInput(
                    f"{flag} is V8's, and Chromium would ignore it. Give --js-flags={flag}."
                )
        js_flags, wanted = v8.configure(asked, values_of_switch(given, JS_FLAGS), self._known)
        unchecked = list(plain)
        varied = {name: entry for name, entry in SWITCHED.items() if name in asked.varied}
        for name, on in asked.pinned(varied).items():
            if defeating := set(plain) & set(varied[name].off if on else varied[name].on):
                raise BadInput(f"{defeating.pop()} would defeat arm {asked.arm}. Leave it out.")
            plain += varied[name].on if on else varied[name].off
            wanted[varied[name].observed] = on
        if "--no-sandbox" not in plain:
            wanted["sandbox"] = self.shipped["sandbox"]
        flags = merged_switches([*plain, f"--js-flags={' '.join(js_flags)}"])
        return Configuration(Settings(flags=flags), wanted, unchecked)

    def switch(self, hardening: Hardening) -> Switch | None:
        return v8.switch(hardening, self._known, f"{JS_FLAGS}=")

    def capturing(self, settings: Settings) -> Settings:
        return replace(
            settings,
            flags=merged_switches([*settings.flags, "--no-sandbox", "--js-flags=--perf-prof"]),
        )

    def capture_notes(self) -> list[str]:
        return [
            "Chromium runs with --no-sandbox for a capture: a sandboxed renderer cannot write its jitdump."
        ]

    def describe(self) -> list[str]:
        why = ": as root, Chromium starts only with --no-sandbox" if system.is_root() else ""
        sandbox = "Its sandbox is on." if self.shipped["sandbox"] else f"Its sandbox is off{why}."
        return [*[v8.NO_SWITCH] * (not v8.mitigations_in(self._known)), sandbox]

    def explain(self, wanted: State, observed: State) -> list[str]:
        unseen = "site_isolation" in wanted and observed.get("site_isolation") is None
        advice = "Site isolation shows only in a page with cross-site frames: use --study site-isolation."
        return v8.explain(wanted, observed) + [advice] * unseen
