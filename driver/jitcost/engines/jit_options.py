"""SpiderMonkey's mitigations and collector, for Firefox and the shell. prefs/firefox.toml says what each key means."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

from pydantic import BaseModel, Field

from jitasm.decode.jitdump import ARM64, X86_64
from jitcost.engines.base import Probing, Settings
from jitcost.study.mitigations import Mitigation, catalogue, data
from jitcost.study.model import PrefValue
from jitstats.store.format import State


class PrefNames(BaseModel):
    versions: str
    names: list[str]


class JitOption(Mitigation):
    option: str
    variable: str = ""
    architectures: Sequence[str] = (X86_64, ARM64)
    only_in_ion: bool = False
    prefs: Sequence[PrefNames] = ()
    needs: dict[str, PrefValue] = Field(default_factory=dict)


class Pin(BaseModel):
    value: bool | int
    parameter: str = ""
    scale: int = 1


CATALOGUE = catalogue("firefox", JitOption)
#: By pref.
COLLECTOR = {pref: Pin(**pin) for pref, pin in data("firefox")["collector"].items()}
PARAMETERS = [pin.parameter for pin in COLLECTOR.values() if pin.parameter]
#: A parameter's key in a wanted or observed state.
GC = "gc:"
_TIERS = {"Baseline": "baseline.enable", "Ion": "ion.enable"}
#: A build with one of these in getBuildConfiguration() has other speeds and other code than one that is shipped.
_SPECIAL_BUILD = re.compile(r"debug|[amt]san|ubsan|.*simulator|valgrind|coverage")
_PROBE_CALLS = 4000


def collector(values: Sequence[int]) -> State:
    """From gcparam() of each of PARAMETERS. With no values they are unknown."""
    return {GC + name: value for name, value in zip_longest(PARAMETERS, values)}


def state(options: Mapping[str, object]) -> State:
    """From getJitCompilerOptions(). Older builds leave the mitigations out."""
    found: State = {
        each.observed: bool(options[each.option]) if each.option in options else None
        for each in CATALOGUE.values()
    }
    tiers: State = {
        f"tier:{name}": bool(options[key]) for name, key in _TIERS.items() if key in options
    }
    return found | tiers | ({"jit": any(tiers.values())} if tiers else {})


def build(configuration: Mapping[str, object]) -> State:
    """Names what is special about a build, from getBuildConfiguration(). A usual one gets no key."""
    special = [
        name
        for name, value in configuration.items()
        if value is True and _SPECIAL_BUILD.fullmatch(name)
    ]
    return {"special_build": ", ".join(special)} if special else {}


def probing(optimising_wasm: Settings, baseline_wasm: Settings) -> list[Probing]:
    """Ion compiles most operations inline. So the second launch makes it use its inline caches for all."""
    forced = replace(
        baseline_wasm, env={**baseline_wasm.env, "JIT_OPTION_forceInlineCaches": "true"}
    )
    return [
        Probing(
            optimising_wasm, ("BaselineIC", "Baseline", "Ion", "Trampoline"), "Wasm", _PROBE_CALLS
        ),
        Probing(forced, ("IonIC",), "WasmBaseline", _PROBE_CALLS),
    ]
