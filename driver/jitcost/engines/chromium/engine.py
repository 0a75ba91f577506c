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
_VERSION = r"^[A-Z][\w ]+ (\d+(?:\.\d+){3})"
_SANDBOX_FLAG = re.compile(r"--(no|disable-[a-z-]+)-sandbox")


def _installed(request: BuildRequest) -> list[str]:
    """Returns the names of the builds on PATH, after installing one if there is none."""
    if not any(map(shutil.which, _NAMES)):
        if platform.freedesktop_os_release().get("ID") == "ubuntu":
            raise BadInput(
                "Ubuntu's chromium is a Snap, which cannot be measured. "
                "Install Google Chrome's .deb."
            )
        system.require(["chromium"], "--browser chromium", install=request.install)
    return [name for name in _NAMES if shutil.which(name)]


def _find(request: BuildRequest) -> Path:
    if request.version:
        raise BadInput(
            "jitcost cannot fetch a specific version of Chromium, because conda-forge has no "
            "Chromium. Give the path of a build with --binary."
        )
    names = [request.binary] if request.binary else _installed(request)
    binaries = [given_binary(name) for name in names]
    for binary in binaries:
        if not confinement(binary):
            return binary
    raise BadInput(
        f"{binaries[0]} is a {confinement(binaries[0])}, whose confinement keeps the browser from "
        "reading jitcost's profiles and hides its processes. "
        "Give an unconfined build, such as Google Chrome, with --binary."
    )


class Chromium(Engine):
    title = "Chromium"
    is_browser = True
    memory_bytes = 700 << 20

    def __init__(self, request: BuildRequest) -> None:
        binary = _find(request)
        answer = asked_version([binary, "--version"], _VERSION, "Chromium", request.timeout)
        self.version = answer[1]
        #: Without these it may not start at all, so every launch gets them.
        self._sandbox_flags = [flag for flag in request.flags if _SANDBOX_FLAG.fullmatch(flag)]
        plain = replace(request.plain, flags=self._sandbox_flags)
        first = ChromiumInstance(binary, plain, request.timeout)
        super().__init__(request, first)
        self._known = first.effective()
        self.mitigations = v8.mitigations_in(self._known) | SWITCHED
        self.compiles_asm_js = bool(self._known.get("validate-asm"))
        self.fingerprint = Fingerprint([first.executable()])
        page_with_frame = first.open(Content(frames=1))
        self.shipped["site_isolation"] = first.observe(page_with_frame)["site_isolation"]

    def launch(self, settings: Settings) -> Instance:
        settings = replace(settings, flags=[*self._sandbox_flags, *settings.flags])
        return ChromiumInstance(self.binary, settings, self.timeout)

    def configure(self, asked: ArmRequest) -> Configuration:
        given = asked.flags_only(self.title)
        switches = [flag for flag in given if flag.partition("=")[0] != JS_FLAGS]
        for flag in switches:
            if v8.is_known(flag, self._known):
                raise BadInput(
                    f"{flag} is a V8 flag, and Chromium would ignore it. "
                    f"Write it as --js-flags={flag}."
                )
        js_flags, wanted = v8.configure(asked, values_of_switch(given, JS_FLAGS), self._known)
        unchecked = list(switches)
        varied = {name: entry for name, entry in SWITCHED.items() if name in asked.varied}
        for name, is_on in asked.pinned(varied).items():
            entry = varied[name]
            opposite = entry.off if is_on else entry.on
            if defeating := set(switches) & set(opposite):
                raise BadInput(
                    f"{defeating.pop()} conflicts with the mitigations of arm {asked.arm}. "
                    "Remove that flag."
                )
            switches += entry.on if is_on else entry.off
            wanted[entry.observed] = is_on
        if "--no-sandbox" not in switches:
            wanted["sandbox"] = self.shipped["sandbox"]
        flags = merged_switches([*switches, f"--js-flags={' '.join(js_flags)}"])
        return Configuration(Settings(flags=flags), wanted, unchecked)

    def switch(self, hardening: Hardening) -> Switch | None:
        return v8.switch(hardening, self._known, f"{JS_FLAGS}=")

    def capturing(self, settings: Settings) -> Settings:
        flags = merged_switches([*settings.flags, "--no-sandbox", "--js-flags=--perf-prof"])
        return replace(settings, flags=flags)

    def capture_notes(self) -> list[str]:
        return [
            (
                "Chromium runs with --no-sandbox during a capture, because a sandboxed renderer "
                "cannot write its jitdump."
            )
        ]

    def describe(self) -> list[str]:
        sentences = []
        if not v8.mitigations_in(self._known):
            sentences.append(v8.NO_SWITCH)
        if self.shipped["sandbox"]:
            sentences.append("Its sandbox is on.")
        elif system.is_root():
            sentences.append("Its sandbox is off: as root, Chromium starts only with --no-sandbox.")
        else:
            sentences.append("Its sandbox is off.")
        return sentences

    def explain(self, wanted: State, observed: State) -> list[str]:
        causes = v8.explain(wanted, observed)
        if "site_isolation" in wanted and observed.get("site_isolation") is None:
            causes.append(
                "Site isolation can be verified only in a page with cross-site frames: use "
                "--study site-isolation."
            )
        return causes
