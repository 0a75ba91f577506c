"""Which compiler made a code object, from the name of its record."""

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
    if prefix in _V8_SCRIPTS:
        if mark in _V8_MARKS:
            return _V8_MARKS[mark]
        return "Wasm" if name.endswith(("-liftoff", "-turbofan")) or "wasm" in name else "Other"
    return prefix if prefix in _NAMED else _ALIASES.get(prefix, "Other")
