"""Holds flags and JSON keys to tests/compatibility/promised.json, the one record of them.

A test that runs with UPDATE_PROMISES=1 adds what is new to the record. It takes nothing out.
"""

import json
import os
import re
from pathlib import Path

_RECORD = Path(__file__).parents[1] / "compatibility/promised.json"
PROMISED = json.loads(_RECORD.read_text())

#: Under these keys, the keys of so many levels are data: they differ between machines or runs.
_LEVELS_OF_DATA = {
    "at": 1,
    "by_subtest": 1,
    "by_tier": 1,
    "growth_pct": 1,
    "hottest": 1,
    "observed": 1,
    "operations": 2,
    "tiers": 2,
    "unavailable": 1,
    "uses": 1,
    "vulnerabilities": 1,
    "wanted": 1,
}
#: The keys that are null, or empty, on some machines.
_OPTIONAL = {"effect", "boot_ladder", "l1d", "l1i", "l2", "l3", "coverage"}


def _flags_in(help_text):
    """Returns the flags that begin a line of the help, and so are not merely mentioned."""
    flags = set()
    for spellings in re.findall(r"^\W*?(-.*?)(?:   |$)", help_text, re.M):
        if long_flag := re.search(r"(?<![\w-])--[a-z][a-z-]*", spellings):
            flags.add(long_flag[0])
    return flags


def _key_paths(value, path="", levels_of_data=0):
    """Gives a path such as .arms.name for each key. A key that is data is written as *."""
    if not path.endswith("*"):
        yield path
    if isinstance(value, list):
        for item in value:
            yield from _key_paths(item, path, levels_of_data)
    elif isinstance(value, dict):
        for key, item in value.items():
            if levels_of_data:
                yield from _key_paths(item, f"{path}.*", levels_of_data - 1)
            elif key not in _OPTIONAL:
                yield from _key_paths(item, f"{path}.{key}", _LEVELS_OF_DATA.get(key, 0))


def _missing(section, name, present):
    if os.environ.get("UPDATE_PROMISES"):
        PROMISED[section][name] = sorted(present.union(PROMISED[section].get(name, [])))
        _RECORD.write_text(json.dumps(PROMISED, indent=1) + "\n")
    return sorted(set(PROMISED[section][name]) - present)


def missing_flags(command, help_text):
    """Returns the promised flags of a command that its help lacks."""
    return _missing("flags", command, _flags_in(help_text))


def missing_keys(name, document):
    """Returns the keys that are promised under that name, and that the document lacks."""
    return _missing("keys", name, set(_key_paths(document)))
