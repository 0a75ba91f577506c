"""Reads --set: the sizes of the simulated core that can change without a new build.

The edits in prefs/champsim.toml make ChampSim read each of them from its environment.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import product

from jitcost.core.errors import BadInput
from jitcost.study.mitigations import data

#: A core, by the keys that --set gives it.
Settings = dict[str, int]

_WIDTHS = range(1, 65)
#: The values that each key takes. ChampSim takes a few hundred idle cycles for a deadlock, which
#: bounds the latencies.
_OF_THE_CORE = {
    "rob_size": range(8, 4097),
    "scheduler_size": range(8, 4097),
    "register_file_size": range(128, 8193),
    "lq_size": range(4, 2049),
    "sq_size": range(4, 2049),
    "fetch_width": _WIDTHS,
    "decode_width": _WIDTHS,
    "dispatch_width": _WIDTHS,
    "execute_width": _WIDTHS,
    "retire_width": _WIDTHS,
    "lq_width": _WIDTHS,
    "sq_width": _WIDTHS,
    "mispredict_penalty": range(101),
}
_OF_A_CACHE = {
    "sets": range(1, 2**18 + 1),
    "ways": range(1, 65),
    "latency": range(2, 101),
    "mshr_size": range(1, 257),
}
_CACHES = ("L1I", "L1D", "L2C", "LLC")


def defaults() -> Settings:
    """Returns every key that --set takes, with its value in prefs/champsim.toml."""
    configuration = data("champsim")["core"]
    core = configuration["ooo_cpu"][0]
    settings = {key: core[key] for key in _OF_THE_CORE if key in core}
    for name in _CACHES:
        cache = configuration.get(name, {})
        settings |= {f"{name}.{key}": cache[key] for key in _OF_A_CACHE if key in cache}
    return settings


def variable(key: str) -> str:
    """Returns the environment variable from which ChampSim reads a key."""
    cache, _, name = key.rpartition(".")
    if not cache:
        return f"CHAMPSIM_{name}"
    owner = cache if cache == "LLC" else f"cpu0_{cache}"
    return f"CHAMPSIM_{owner}_{name}"


def changes(settings: Mapping[str, int]) -> Settings:
    """Returns the settings that differ from the default core, in the order of their keys."""
    default = defaults()
    return {key: settings[key] for key in sorted(settings) if settings[key] != default.get(key)}


def _refusal(text: str, problem: str) -> BadInput:
    keys = ", ".join(f"{key}={value}" for key, value in defaults().items())
    return BadInput(f'--set "{text}": {problem}\nThe keys, with their defaults, are {keys}.')


def _value(text: str, key: str, word: str) -> int:
    name = key.rpartition(".")[2]
    allowed = (_OF_THE_CORE | _OF_A_CACHE)[name]
    if not re.fullmatch(r"[0-9]{1,9}", word) or int(word) not in allowed:
        span = f"from {allowed[0]} to {allowed[-1]}"
        raise _refusal(text, f'{key} takes whole numbers {span}, and not "{word}".')
    if name == "sets" and int(word).bit_count() != 1:
        raise _refusal(text, f"{key} takes powers of two, and not {word}.")
    return int(word)


def sweep(texts: Sequence[str]) -> list[Settings]:
    """Returns a core for each combination of the values of --set. Raises BadInput."""
    keys = {key.casefold(): key for key in defaults()}
    values: dict[str, set[int]] = {}
    for text in texts:
        name, equals, words = text.partition("=")
        key = keys.get(name.strip().casefold())
        if not equals:
            raise _refusal(text, "give a key and its values, such as rob_size=64,128.")
        if not key:
            raise _refusal(text, "the core has no such key.")
        given = {_value(text, key, word.strip()) for word in words.split(",")}
        values[key] = values.get(key, set()) | given
    if not values:
        return []
    combinations = product(*map(sorted, values.values()))
    return [dict(zip(values, combination, strict=True)) for combination in combinations]
