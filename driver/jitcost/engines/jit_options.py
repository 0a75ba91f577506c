"""SpiderMonkey's mitigations, for Firefox and the shell. prefs/firefox.toml says what each key means."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel, Field

from jitcost.study.mitigations import Mitigation, catalogue
from jitcost.study.model import PrefValue
from jitstats.format import State


class PrefNames(BaseModel):
    versions: str
    names: list[str]


class JitOption(Mitigation):
    option: str
    variable: str = ""
    prefs: Sequence[PrefNames] = ()
    needs: dict[str, PrefValue] = Field(default_factory=dict)


CATALOGUE = catalogue("firefox", JitOption)


def state(options: Mapping[str, object]) -> State:
    """From getJitCompilerOptions(). Older builds leave the mitigations out."""
    return {
        each.observed: bool(options[each.option]) if each.option in options else None for each in CATALOGUE.values()
    }
