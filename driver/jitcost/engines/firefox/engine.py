"""A Firefox build: what it has, what it ships with, and why it may ignore a pref."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from jitcost.core.fingerprint import Fingerprint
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
from jitcost.engines.firefox import locate, prefs, sharing
from jitcost.engines.firefox.instance import FirefoxInstance
from jitcost.engines.jit_options import CATALOGUE, JitOption
from jitcost.study.mitigations import Hardening
from jitcost.study.model import PrefValue
from jitstats.store.format import State
from specctl.tree import Tree

#: Left out of the template, so that no launch inherits a pref or a lock.
_NOT_INHERITED = (
    "user.js",
    "prefs.js",
    "lock",
    ".parentlock",
    "MarionetteActivePort",
    "session*",
    "cache2",
)


class Firefox(Engine):
    title = "Firefox"
    is_browser = True
    variables = ("JIT_OPTION_", "JS_GC_", "IONFLAGS", "IONPERF", "MOZ_DISABLE_", "MOZ_FORCE_")
    memory_bytes = 800 << 20
    jit_study = "ladder"
    page_argument = "tab"

    def __init__(self, request: BuildRequest) -> None:
        binary, self.version = locate.find_firefox(request)
        self.geckodriver = locate.find_geckodriver(self.version)
        first = FirefoxInstance(binary, request.plain, request.timeout, self.geckodriver, None)
        super().__init__(request, first)
        self._defaults: dict[str, PrefValue] = first.in_chrome("defaults")
        self.mitigations: dict[str, JitOption] = {
            name: entry
            for name, entry in CATALOGUE.items()
            if prefs.names_in_build(entry, self._defaults)
        }
        self.compiles_asm_js = bool(self._defaults.get("javascript.options.asmjs"))
        self.fingerprint = Fingerprint(
            [first.executable(), *first.executable().parent.glob("libxul.so")]
        )
        first.quit()
        #: A profile that has been through its first start, which halves the time of a launch.
        self._template = self.resources.enter_context(Tree()).folder / "profile"
        shutil.copytree(
            first.profile, self._template, ignore=shutil.ignore_patterns(*_NOT_INHERITED)
        )

    def launch(self, settings: Settings) -> FirefoxInstance:
        return FirefoxInstance(
            self.binary, settings, self.timeout, self.geckodriver, self._template
        )

    def launch_together(self, each: Sequence[Settings]) -> list[Instance]:
        """Sharing needs a process for each site, and a page that can report its own JIT options."""
        if self.shipped["process_type"] != "webIsolated" or not self.reports_options:
            return super().launch_together(each)
        return sharing.launch_together(each, self.launch, self.switches().keys())

    def configure(self, asked: ArmRequest) -> Configuration:
        return prefs.configure(asked, self.mitigations, self._defaults)

    def switches(self) -> dict[str, str]:
        entries = self.mitigations.items()
        return {
            pref: name
            for name, entry in entries
            for pref in prefs.names_in_build(entry, self._defaults)
        }

    def switch(self, hardening: Hardening) -> Switch | None:
        if not hardening.firefox.keys() <= self._defaults.keys():
            return None
        return Switch(
            Settings(hardening.firefox),
            Settings({pref: not on for pref, on in hardening.firefox.items()}),
        )

    def instrumenting(self, settings: Settings) -> Settings:
        """A process from the fork server starts no program, and the sandbox forbids Valgrind's own system calls."""
        needed = {"dom.ipc.forkserver.enable": False, "browser.dom.window.dump.enabled": True}
        env = {**settings.env, "MOZ_DISABLE_CONTENT_SANDBOX": "1"}
        return replace(settings, prefs={**settings.prefs, **needed}, env=env)

    def probing(self, settings: Settings) -> list[Probing]:
        def without_wasm(compiler: str) -> Settings:
            # With huge memory, guard pages take the place of wasm's bounds checks.
            own = {
                "ion.offthread_compilation": False,
                "wasm_disable_huge_memory": True,
                f"wasm_{compiler}": False,
            }
            named = {f"javascript.options.{name}": value for name, value in own.items()}
            return replace(settings, prefs={**named, **settings.prefs})

        return jit_options.probing(without_wasm("baselinejit"), without_wasm("optimizingjit"))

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
            and all(
                self._defaults[pref] for pref in prefs.names_in_build(mitigation, self._defaults)
            )
        ]
        if cleared and (cause := self._unmet_needs({})):
            undone = (
                f"The prefs for {', '.join(cleared)} read true, but {', '.join(cause)} clears them."
            )
            return [f"{undone} jitcost overrides that."]
        return []

    def lacks(self, mitigation: str) -> str:
        return f"{self.title} {self.version} has no pref for {mitigation}."

    def explain(self, wanted: State, observed: State) -> list[str]:
        causes = []
        if any(
            key.startswith(prefs.KEY) and observed.get(key) != value
            for key, value in wanted.items()
        ):
            causes.append(
                "Something overrides the profile's prefs: look for autoconfig (mozilla.cfg) or policies.json "
                f"beside {self.binary}, or fetch a plain build with --browser firefox@VERSION."
            )
        if any(
            wanted.get(entry.observed) and not observed.get(entry.observed)
            for entry in self.mitigations.values()
        ):
            causes += [
                f"These mitigations take effect only with {pref} = {str(value).lower()}."
                for pref, value in self._unmet_needs(observed).items()
            ]
        return causes
