"""Finds each engine that a study names, once, and sees what it and the kernel can do here."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cache, cached_property
from pathlib import Path

from jitcost.arms import ssbd_effect, verify
from jitcost.core import defaults, inputs
from jitcost.core.errors import BadInput, JitcostError, LaunchFailure
from jitcost.engines import EMULATED, ENGINES, Maker, local
from jitcost.engines.base import ArmRequest, BuildRequest, Engine, Instance, Settings, Switch
from jitcost.engines.native import NativeEngine
from jitcost.harness.page import Content
from jitcost.host import machine
from jitcost.study.mitigations import HARDENING
from jitstats.store.format import State
from specctl import control, host


def parse_browser(text: str) -> tuple[Maker, str | None]:
    """Returns the engine and the version that text such as "firefox@128" names."""
    name, at, version = (part.strip() for part in text.partition("@"))
    if at and not re.fullmatch(r"\d{1,4}(\.\d{1,5}){0,3}(esr)?", version):
        raise BadInput(f'"{version}" is not a version. Write it like {name}@128 or {name}@128.5.')
    known = ENGINES | EMULATED
    if not inputs.find(name, known) and text and Path(text).exists():
        raise BadInput(
            f"{text} has no slash, so it is read as the name of an engine. "
            f"To use the build at that path, write ./{text}."
        )
    return known[inputs.pick("browser", name, known)], version or None


def _try_switch(engine: Engine, name: str) -> Switch | str:
    """Returns the settings for that hardening if their effect is verified, or else why not."""
    build = f"{engine.title} {engine.version}"
    entry = HARDENING[name]
    switch = engine.switch(entry)
    if not switch:
        return f"{build} has no switch for {name}."
    cpu_flags = machine.cpu_flags()
    for flag in entry.cpu_flags:
        if flag not in cpu_flags:
            return (
                f"{build} has a switch for {name}, but it can have no effect: this CPU lacks "
                f"{flag}."
            )
    request = ArmRequest(name, frozenset(), stock=True, own=switch.on, common=Settings())
    try:
        settings = engine.configure(request).settings
        with closing(engine.launch(settings)) as instance:
            instance.start()
            if verify.effects(instance, {entry.observed: True})[entry.observed]:
                return switch
    except JitcostError as error:
        return f"{build} cannot switch {name}: {str(error).rstrip('.')}."
    return (
        f"{build} accepts {' '.join(switch.on.in_words())}, but its machine code does not show "
        "the effect."
    )


class Surveyor(ExitStack):
    """Finds and surveys engines. Their scratch files last until it is closed."""

    def __init__(
        self, *, install: bool, timeout: float = defaults.TIMEOUT_SECONDS, may_emulate: bool = False
    ) -> None:
        """`may_emulate` is for a command that neither times nor traces an engine."""
        super().__init__()
        self._install = install
        self._timeout = timeout
        self._may_emulate = may_emulate
        #: The flags that the user gave to every arm.
        self.flags: Sequence[str] = ()
        #: Whether the workload's page is cross-origin isolated, and so may get another process.
        self.is_isolated = False
        self._engines: dict[tuple[Maker, str | None, str | None], Engine] = {}
        self._identify = cache(local.identify)
        self.switch = cache(_try_switch)

    @cached_property
    def controls(self) -> dict[str, host.Control]:
        return {feature.name: host.probe(feature) for feature in control.FEATURES}

    @cached_property
    def branch_control(self) -> host.BranchControl:
        return host.branch_control()

    def engine(self, browser: str, binary: str | None = None) -> Engine:
        """Returns the engine for a name, with or without a version, or for the path of a build."""
        if "/" in browser:
            browser, program = self._identify(Path(browser), self._timeout)
            binary = binary or program
        make, version = parse_browser(browser)
        if version and binary:
            raise BadInput(
                f"{browser} and the binary {binary} each name a build. Give only one of them."
            )
        if make in EMULATED.values():
            self._require_emulation_allowed(browser)
        key = (make, version, binary)
        if key not in self._engines:
            self._engines[key] = self._survey(make, version, binary)
        return self._engines[key]

    def _require_emulation_allowed(self, build: str | Path) -> None:
        if not self._may_emulate:
            raise BadInput(
                f"{build} runs under an emulator, so it cannot be timed, stepped or traced. "
                "It works with asm, asm --exact and guards. "
                "For anything else, run jitcost on an ARM64 machine."
            )

    def native(self, program: str | None) -> Engine:
        """Returns the engine that runs that program, or any program for None."""
        key = (NativeEngine, None, program)
        if key not in self._engines:
            self._engines[key] = self._survey(*key)
        return self._engines[key]

    def states_under(
        self, engine: Engine, settings: Settings, effects: State, frames: int
    ) -> list[State]:
        """Returns what each kind of page sees under those settings.

        `effects` is the expected hardening. Each page has that many cross-site `frames`.
        """
        contents = [Content(frames=frames)]
        if self.is_isolated and engine.is_browser:
            contents.append(Content(isolated=True, frames=frames))
        with closing(engine.launch(settings)) as instance:
            try:
                instance.start()
                gaps = {} if engine.reports_options else verify.from_code(instance)
                gaps |= verify.effects(instance, effects)
                return [
                    verify.observe(instance, instance.open(content), gaps) for content in contents
                ]
            except LaunchFailure as failure:
                raise LaunchFailure(f"{failure}{instance.last_words()}") from None

    @cached_property
    def ssbd_is_ignored(self) -> str | None:
        return ssbd_effect.why_not_real()

    def off(self, feature: str) -> str:
        """Returns the wrapper's mode for an arm without that mitigation.

        Where possible it is set to "off", and not left to inheritance.
        """
        return "off" if self.controls[feature].controllable else "keep"

    def _survey(self, make: Maker, version: str | None, binary: str | None) -> Engine:
        launched: list[Instance] = []

        def look(instance: Instance) -> tuple[State, bool]:
            launched.append(instance)
            instance.start()
            gaps = verify.from_code(instance)
            shipped = verify.observe(instance, instance.open(Content()), gaps)
            return shipped, not gaps

        plain = Settings(ssbd=self.off("ssbd"), stibp=self.off("stibp"))
        request = BuildRequest(
            version, binary, self._install, self._timeout, self.flags, plain, look
        )
        for _ in range(defaults.ATTEMPTS):
            try:
                engine = make(request)
                self.callback(engine.resources.close)
                if "emulated" in engine.shipped:
                    self._require_emulation_allowed(engine.binary)
                return engine
            except LaunchFailure as failure:
                cause = f"{failure}{launched[-1].last_words()}{launched[-1].advice()}"
            finally:
                for instance in launched:
                    instance.close()
        raise JitcostError(
            f"{launched[-1].binary} did not start in {defaults.ATTEMPTS} attempts: {cause}"
        )


def ships_with(engine: Engine) -> list[str]:
    """Returns sentences on what the engine does when nothing is set."""
    states = {
        name: engine.shipped.get(entry.observed) for name, entry in engine.mitigations.items()
    }
    groups = []
    for value, words in ((True, "on"), (False, "off"), (None, "in an unknown state")):
        names = [name for name, state in states.items() if state is value]
        if names:
            groups.append(f"{', '.join(names)} {words}")
    if not groups:
        return engine.describe()
    subject = "web content" if engine.is_browser else "JavaScript"
    return [f"As shipped, {subject} runs with {' and '.join(groups)}.", *engine.describe()]
