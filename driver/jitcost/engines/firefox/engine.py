"""A Firefox build: what it has, what it ships with, and why it may ignore a pref."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from jitcost.core.errors import BadInput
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
        executable = first.executable()
        self.fingerprint = Fingerprint([executable, *executable.parent.glob("libxul.so")])
        first.quit()
        #: A profile that has been through its first start, which halves the time of a launch.
        self._template = self.resources.enter_context(Tree()).folder / "profile"
        left_out = shutil.ignore_patterns(*_NOT_INHERITED)
        shutil.copytree(first.profile, self._template, ignore=left_out)

    def launch(self, settings: Settings) -> FirefoxInstance:
        return FirefoxInstance(
            self.binary, settings, self.timeout, self.geckodriver, self._template
        )

    def launch_together(self, all_settings: Sequence[Settings]) -> list[Instance]:
        # Sharing needs a process for each site, and a page that can report its own JIT options.
        if self.shipped["process_type"] != "webIsolated" or not self.reports_options:
            return super().launch_together(all_settings)
        return sharing.launch_together(all_settings, self.launch, self.switches().keys())

    def configure(self, asked: ArmRequest) -> Configuration:
        return prefs.configure(asked, self.mitigations, self._defaults)

    def switches(self) -> dict[str, str]:
        return {
            pref: name
            for name, mitigation in self.mitigations.items()
            for pref in prefs.names_in_build(mitigation, self._defaults)
        }

    def switch(self, hardening: Hardening) -> Switch | None:
        if not hardening.firefox or not hardening.firefox.keys() <= self._defaults.keys():
            return None
        opposite = {pref: not value for pref, value in hardening.firefox.items()}
        return Switch(on=Settings(hardening.firefox), off=Settings(opposite))

    def instrumenting(self, settings: Settings) -> Settings:
        # A process from the fork server starts no program.
        needed = {"dom.ipc.forkserver.enable": False, "browser.dom.window.dump.enabled": True}
        # The sandbox forbids Valgrind's own system calls.
        env = {**settings.env, "MOZ_DISABLE_CONTENT_SANDBOX": "1"}
        return replace(settings, prefs={**settings.prefs, **needed}, env=env)

    def probing(self, settings: Settings) -> list[Probing]:
        def without_wasm(compiler: str) -> Settings:
            needed = {
                "javascript.options.ion.offthread_compilation": False,
                # With huge memory, guard pages take the place of wasm's bounds checks.
                "javascript.options.wasm_disable_huge_memory": True,
                f"javascript.options.wasm_{compiler}": False,
            }
            return replace(settings, prefs={**needed, **settings.prefs})

        return jit_options.probing(without_wasm("baselinejit"), without_wasm("optimizingjit"))

    def _unmet_needs(self, observed: State) -> dict[str, PrefValue]:
        """Returns the prefs that mitigations need, and that differ in that state or by default."""
        unmet = {}
        for mitigation in self.mitigations.values():
            for pref, needed in mitigation.needs.items():
                default = self._defaults.get(pref, needed)
                if observed.get(prefs.KEY + pref, default) != needed:
                    unmet[pref] = needed
        return unmet

    def _ships_cleared(self, mitigation: JitOption) -> bool:
        """Tells whether the mitigation is off as shipped, though its prefs are true."""
        switches = prefs.names_in_build(mitigation, self._defaults)
        reads_true = all(self._defaults[pref] for pref in switches)
        return reads_true and self.shipped[mitigation.observed] is False

    def _cleared(self) -> list[str]:
        return [name for name, entry in self.mitigations.items() if self._ships_cleared(entry)]

    def to_reenable(self) -> list[str]:
        if cleared := self._cleared():
            return cleared
        build = f"{self.title} {self.version}"
        on = [name for name, entry in self.mitigations.items() if self.shipped[entry.observed]]
        if on:
            raise BadInput(
                f"{build} already ships with {', '.join(on)} on, so there is nothing to switch "
                "back on. To see what they cost now, give --arms none,stock."
            )
        raise BadInput(
            f"{build} enables no mitigation by default, so there is none to switch back on. "
            "To see what all of them would cost, give --arms stock,all-jit."
        )

    def describe(self) -> list[str]:
        cleared = self._cleared()
        causes = self._unmet_needs({})
        if not (cleared and causes):
            return []
        return [
            (
                f"The prefs for {', '.join(cleared)} are true, but {', '.join(causes)} switches "
                "those mitigations off in web content. "
                "jitcost overrides that in the arms that need them."
            )
        ]

    def lacks(self, mitigation: str) -> str:
        return f"{self.title} {self.version} has no pref for {mitigation}."

    def explain(self, wanted: State, observed: State) -> list[str]:
        causes = []
        pref_keys = [key for key in wanted if key.startswith(prefs.KEY)]
        if any(observed.get(key) != wanted[key] for key in pref_keys):
            causes.append(
                "Something overrides the profile's prefs: look for autoconfig (mozilla.cfg) or "
                f"policies.json beside {self.binary}, "
                "or fetch a plain build with --browser firefox@VERSION."
            )
        mitigation_keys = [entry.observed for entry in self.mitigations.values()]
        if any(wanted.get(key) and not observed.get(key) for key in mitigation_keys):
            for pref, value in self._unmet_needs(observed).items():
                causes.append(
                    f"These mitigations take effect only with {pref} = {str(value).lower()}."
                )
        return causes
