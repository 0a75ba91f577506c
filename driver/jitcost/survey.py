"""Finds each engine that a study names, once, and sees what it and the kernel can do here."""

import re
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property

from jitcost import defaults, inputs, verify
from jitcost.engines import ENGINES
from jitcost.engines.base import Engine, Request, Settings
from jitcost.engines.native import Native
from jitcost.engines.page import Content
from jitcost.errors import BadInput, JitcostError, LaunchFailure
from specctl import control, host


def parse_browser(text: str) -> tuple[type[Engine], str | None]:
    name, at, version = (part.strip() for part in text.partition("@"))
    if at and not re.fullmatch(r"\d{1,4}(\.\d{1,5}){0,3}(esr)?", version):
        raise BadInput(f'"{version}" is not a version. Write it like {name}@128 or {name}@128.5.')
    return ENGINES[inputs.pick("browser", name, ENGINES)], version or None


class Surveyor(ExitStack):
    """The engines' scratch files last until it is closed."""

    def __init__(self, *, install: bool, timeout: float = defaults.TIMEOUT_SECONDS) -> None:
        super().__init__()
        self._terms = Request(install=install, timeout=timeout)
        self._engines: dict[tuple[type[Engine], Request], Engine] = {}

    @cached_property
    def controls(self) -> dict[str, host.Control]:
        return {feature.name: host.probe(feature) for feature in control.FEATURES}

    def engine(self, browser: str, binary: str | None = None) -> Engine:
        kind, version = parse_browser(browser)
        if version and binary:
            raise BadInput(f"{browser} and the binary {binary} each name a build. Give one of them.")
        key = kind, replace(self._terms, version=version, binary=binary)
        if key not in self._engines:
            self._engines[key] = self.survey(kind(key[1]))
        return self._engines[key]

    def native(self, program: str | None) -> Engine:
        return self.survey(Native(replace(self._terms, binary=program)))

    def off(self, feature: str) -> str:
        """The wrapper's mode for an arm without that mitigation: "off" is set, and not left to inheritance."""
        return "off" if self.controls[feature].controllable else "keep"

    def survey(self, engine: Engine) -> Engine:
        self.callback(engine.resources.close)
        for _ in range(defaults.ATTEMPTS):
            with closing(engine.launch(Settings(ssbd=self.off("ssbd"), stibp=self.off("stibp")))) as launch:
                try:
                    launch.start()
                    gaps = verify.from_code(launch)
                    engine.reports_options = not gaps
                    page = launch.open(Content())
                    engine.shipped = verify.observe(launch, page, gaps)
                    engine.learn(launch, page)
                    return engine
                except LaunchFailure as failure:
                    cause = f"{failure}{launch.last_words()}"
        raise JitcostError(f"{engine.binary} did not come up in {defaults.ATTEMPTS} attempts: {cause}")


def ships_with(engine: Engine) -> list[str]:
    """Sentences on what the engine does when nothing is set."""
    states = {name: engine.shipped.get(entry.observed) for name, entry in engine.mitigations.items()}
    groups = [
        f"{', '.join(names)} {word}"
        for value, word in ((True, "on"), (False, "off"), (None, "in an unknown state"))
        if (names := [name for name, state in states.items() if state is value])
    ]
    subject = "web content" if engine.is_browser else "JavaScript"
    return [f"As shipped, {subject} runs with {' and '.join(groups)}."] * bool(groups) + engine.describe()
