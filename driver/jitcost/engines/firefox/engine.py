"""A Firefox build: what it has, what it ships with, and why it may ignore a pref."""

import shutil
from pathlib import Path

from jitcost.engines.base import Configuration, Engine, Launch, Request, Settings, State, Wish
from jitcost.engines.firefox import locate, prefs
from jitcost.engines.firefox.launch import FirefoxLaunch
from jitcost.engines.page import Page
from jitcost.fingerprint import Fingerprint
from jitcost.mitigations import catalogue
from jitcost.study.model import PrefValue
from specctl.tree import Tree

#: Left out of the template, so that no launch inherits a pref or a lock.
_NOT_INHERITED = ("user.js", "prefs.js", "lock", ".parentlock", "MarionetteActivePort", "session*", "cache2")


class Firefox(Engine):
    title = "Firefox"
    is_browser = True
    memory_bytes = 800 << 20

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.binary, self.version = locate.find_firefox(request)
        self.geckodriver = locate.find_geckodriver(self.version)
        #: A profile that has been through its first start, which halves the time of a launch.
        self.template: Path | None = None
        self._defaults: dict[str, PrefValue] = {}

    def launch(self, settings: Settings) -> Launch:
        return FirefoxLaunch(self, settings)

    def learn(self, launch: Launch, page: Page) -> None:
        assert isinstance(launch, FirefoxLaunch)
        self._defaults = launch.in_chrome("defaults")
        self.mitigations = {
            name: mitigation
            for name, mitigation in catalogue("firefox").mitigations.items()
            if prefs.names_in_build(mitigation, self._defaults)
        }
        self.compiles_asm_js = bool(self._defaults.get("javascript.options.asmjs"))
        executable = launch.executable()
        self.fingerprint = Fingerprint([executable, *executable.parent.glob("libxul.so")])
        launch.quit()
        template = self.resources.enter_context(Tree()).folder / "profile"
        self.template = shutil.copytree(launch.profile, template, ignore=shutil.ignore_patterns(*_NOT_INHERITED))

    def configure(self, wish: Wish) -> Configuration:
        return prefs.configure(wish, self.mitigations, self._defaults)

    def default_study(self) -> str:
        return "ladder"

    def _unmet_needs(self, given: State) -> dict[str, PrefValue]:
        return {
            pref: value
            for mitigation in self.mitigations.values()
            for pref, value in mitigation.needs.items()
            if given.get(prefs.KEY + pref, self._defaults.get(pref, value)) != value
        }

    def describe(self) -> list[str]:
        cleared = [
            name
            for name, mitigation in self.mitigations.items()
            if self.shipped[mitigation.observed] is False
            and all(self._defaults[pref] for pref in prefs.names_in_build(mitigation, self._defaults))
        ]
        if cleared and (cause := self._unmet_needs({})):
            return [f"The prefs for {', '.join(cleared)} read true, but {', '.join(cause)} clears them."]
        return []

    def explain(self, wanted: State, observed: State) -> list[str]:
        causes = []
        if any(key.startswith(prefs.KEY) and observed.get(key) != value for key, value in wanted.items()):
            causes.append(
                "Something overrides the profile's prefs: look for autoconfig (mozilla.cfg) or policies.json "
                f"beside {self.binary}, or fetch a plain build with --browser firefox@VERSION."
            )
        if any(wanted.get(entry.observed) and not observed.get(entry.observed) for entry in self.mitigations.values()):
            causes += [
                f"These mitigations take effect only with {pref} = {str(value).lower()}."
                for pref, value in self._unmet_needs(observed).items()
            ]
        return causes
