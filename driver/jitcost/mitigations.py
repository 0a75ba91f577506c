"""The mitigations and quiet settings in prefs/."""

import tomllib
from collections.abc import Mapping
from functools import cache
from typing import Literal

from pydantic import BaseModel, ConfigDict

from jitcost.paths import PREFS
from jitcost.study.model import PrefValue

#: In a study, every JIT mitigation that the engine has.
ALL_JIT = "all-jit"


class _Data(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class PrefNames(_Data):
    versions: str
    names: list[str]


class Mitigation(_Data):
    description: str
    observed: str
    layer: Literal["jit", "os", "other"] = "jit"
    #: The class of machine code that shows it.
    sequence: str = ""
    option: str = ""
    variable: str = ""
    prefs: list[PrefNames] = []
    needs: dict[str, PrefValue] = {}
    #: Command-line flags that turn it on, and off.
    on: list[str] = []
    off: list[str] = []

    def reported_in(self, options: Mapping[str, object]) -> bool | None:
        """Its state among SpiderMonkey's JIT options. Older builds leave it out."""
        return bool(options[self.option]) if self.option in options else None


class Catalogue(_Data):
    mitigations: dict[str, Mitigation] = {}
    quiet: dict[str, PrefValue] = {}
    quiet_flags: list[str] = []


@cache
def catalogue(name: str) -> Catalogue:
    return Catalogue.model_validate(tomllib.loads((PREFS / f"{name}.toml").read_text(encoding="utf-8")))


def every_mitigation() -> dict[str, Mitigation]:
    """Of all engines and the operating system."""
    files = sorted(PREFS.glob("*.toml"))
    return {name: entry for file in files for name, entry in catalogue(file.stem).mitigations.items()}
