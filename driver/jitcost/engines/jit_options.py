"""SpiderMonkey's mitigations and garbage collector, for Firefox and the shell.

prefs/firefox.toml says what each key means.
"""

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
#: The garbage collector's pins, by pref.
COLLECTOR = {pref: Pin(**pin) for pref, pin in data("firefox")["collector"].items()}
PARAMETERS = [pin.parameter for pin in COLLECTOR.values() if pin.parameter]
#: A parameter's key in a wanted or observed state.
GC = "gc:"
_TIERS = {"Baseline": "baseline.enable", "Ion": "ion.enable"}
#: With one of these in getBuildConfiguration(), speeds and code are not a shipped build's.
_SPECIAL_BUILD = re.compile(r"debug|[amt]san|ubsan|.*simulator|valgrind|coverage")
_PROBE_CALLS = 4000


def collector(values: Sequence[int]) -> State:
    """Returns the state that gcparam() gives for PARAMETERS. With no values they are unknown."""
    return {GC + name: value for name, value in zip_longest(PARAMETERS, values)}


def state(options: Mapping[str, object]) -> State:
    """Returns the state that getJitCompilerOptions() gives. Older builds omit the mitigations."""
    observed: State = {}
    for mitigation in CATALOGUE.values():
        if mitigation.option in options:
            observed[mitigation.observed] = bool(options[mitigation.option])
        else:
            observed[mitigation.observed] = None
    tiers = {f"tier:{name}": bool(options[key]) for name, key in _TIERS.items() if key in options}
    observed.update(tiers)
    if tiers:
        observed["jit"] = any(tiers.values())
    return observed


def build(configuration: Mapping[str, object]) -> State:
    """Names what getBuildConfiguration() shows to be special. A usual build gets no key."""
    special = [
        name
        for name, value in configuration.items()
        if value is True and _SPECIAL_BUILD.fullmatch(name)
    ]
    return {"special_build": ", ".join(special)} if special else {}


def probing(optimising_wasm: Settings, baseline_wasm: Settings) -> list[Probing]:
    """Returns the two launches that take the probes into every tier.

    Ion compiles most operations inline, so the second makes it use its inline caches for all.
    """
    usual_tiers = ("BaselineIC", "Baseline", "Ion", "Trampoline")
    env = {**baseline_wasm.env, "JIT_OPTION_forceInlineCaches": "true"}
    return [
        Probing(optimising_wasm, usual_tiers, "Wasm", _PROBE_CALLS),
        Probing(replace(baseline_wasm, env=env), ("IonIC",), "WasmBaseline", _PROBE_CALLS),
    ]
