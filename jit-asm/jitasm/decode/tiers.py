"""Tells which compiler made a code object, from the name of its record."""

import re

#: Code that an engine makes once, whatever it runs.
SHARED = frozenset(
    {"Trampoline", "BaselineInterpreter", "Builtin", "BytecodeHandler", "Stub", "Interpreter"}
)
OPTIMISING = frozenset({"Ion", "Turbofan"})

_NAMED = SHARED | {"Ion", "IonIC", "Baseline", "BaselineIC", "RegExp", "Wasm"}
_ALIASES = {
    "VMWrapper": "Trampoline",
    "BaselineICFallback": "Trampoline",
    "Handler": "Stub",
    "BlinterpOp": "BaselineInterpreter",
}
_V8_SCRIPTS = {"JS", "LazyCompile", "Function", "Script", "Eval", "InterpretedFunction"}
_V8_MARKS = {"*": "Turbofan", "+": "Maglev", "^": "Sparkplug", "~": "Interpreter"}
_PREFIX = re.compile(r"([A-Za-z]*):?(.?)", re.S)


def tier_of(name: str) -> str:
    match = _PREFIX.match(name)
    assert match
    prefix, mark = match.groups()
    if prefix in _NAMED:
        return prefix
    if prefix not in _V8_SCRIPTS:
        return _ALIASES.get(prefix, "Other")
    if mark in _V8_MARKS:
        return _V8_MARKS[mark]
    if name.endswith(("-liftoff", "-turbofan")) or "wasm" in name:
        return "Wasm"
    return "Other"
