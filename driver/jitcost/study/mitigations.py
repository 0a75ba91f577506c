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
    model_config = ConfigDict(extra="forbid", frozen=True)

    description: str
    observed: str
    layer: Layer = "jit"
    #: The class of machine code that shows it.
    sequence: str = ""


class Flagged(Mitigation):
    """One that command-line flags turn on and off."""

    on: list[str]
    off: list[str]


class Flags(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    on: list[str]
    off: list[str] = []
    #: Whether the engine then has no WebAssembly.
    removes_wasm: bool = False


class Hardening(Mitigation):
    """This is switched in each engine's own way, and verified by its effect. prefs/hardening.toml explains its keys."""

    hides: list[str] = []
    firefox: dict[str, bool]
    spidermonkey: Flags
    v8: Flags


Kind = TypeVar("Kind", bound=Mitigation)


@cache
def data(name: str) -> dict[str, Any]:
    return tomllib.loads((PREFS / f"{name}.toml").read_text(encoding="utf-8"))


def catalogue(name: str, kind: type[Kind]) -> dict[str, Kind]:
    return {
        key: kind.model_validate(entry) for key, entry in data(name).get("mitigations", {}).items()
    }


HARDENING = catalogue("hardening", Hardening)


@cache
def every_mitigation() -> dict[str, Layer]:
    """Of all engines and the operating system, each with its layer."""
    tables = (data(file.stem).get("mitigations", {}) for file in sorted(PREFS.glob("*.toml")))
    return {name: entry.get("layer", "jit") for table in tables for name, entry in table.items()}
