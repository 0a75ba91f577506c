"""The mitigations in prefs/. Each engine adds the keys by which it sets and sees its own."""

import tomllib
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

from jitcost.core.paths import PREFS
from jitstats.store.format import Layer

#: In a study, every JIT mitigation that the engine has.
ALL_JIT = "all-jit"


class Mitigation(BaseModel):
    """An entry under [mitigations] in a file of prefs/."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    description: str
    observed: str
    layer: Layer = "jit"
    #: The class of machine code that shows it.
    sequence: str = ""


class Flagged(Mitigation):
    """A mitigation that command-line flags turn on and off."""

    on: list[str]
    off: list[str]


class Flags(BaseModel):
    """The flags that turn a hardening on and off in one engine."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    on: list[str]
    off: list[str] = []
    #: Whether the engine then has no WebAssembly.
    removes_wasm: bool = False


class Hardening(Mitigation):
    """A mitigation that each engine switches in its own way, and that is verified by its effect.

    prefs/hardening.toml explains its keys. An engine that is left out has no such switch.
    """

    hides: list[str] = []
    cpu_flags: list[str] = []
    firefox: dict[str, bool] | None = None
    spidermonkey: Flags | None = None
    javascriptcore: Flags | None = None
    v8: Flags | None = None
    older_v8: Flags | None = None


Entry = TypeVar("Entry", bound=Mitigation)


@cache
def data(name: str) -> dict[str, Any]:
    """Returns the content of prefs/NAME.toml."""
    return tomllib.loads((PREFS / f"{name}.toml").read_text(encoding="utf-8"))


def catalogue(name: str, model: type[Entry]) -> dict[str, Entry]:
    """Returns the mitigations in prefs/NAME.toml, each validated as that model."""
    entries = data(name).get("mitigations", {})
    return {key: model.model_validate(entry) for key, entry in entries.items()}


HARDENING = catalogue("hardening", Hardening)


@cache
def every_mitigation() -> dict[str, Layer]:
    """Returns the mitigations of all engines and the operating system, each with its layer."""
    layers = {}
    for file in sorted(PREFS.glob("*.toml")):
        for name, entry in data(file.stem).get("mitigations", {}).items():
            layers[name] = entry.get("layer", "jit")
    return layers
