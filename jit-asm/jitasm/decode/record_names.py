"""A function's name and place, as the engines write them into a jitdump record."""

import difflib
import re
from collections.abc import Iterable
from typing import NamedTuple

from jitasm.decode.tiers import tier_of

ANONYMOUS = "(anonymous)"
_NEAREST = 5

_PLACE = r"(?P<file>.*?):(?P<line>\d+)(?::(?P<column>\d+))?"
_SPIDERMONKEY_TIERS = ("Ion", "IonIC", "Baseline", "Interpreter")
_SPIDERMONKEY = [
    re.compile(rf"\w+: (?P<name>.*?) \({_PLACE}\)", re.S),
    re.compile(rf"\w+: (?P<name>){_PLACE}", re.S),
]
#: A name holds a space only after a word such as "get", and a path may hold any number.
_V8 = re.compile(rf"\w+:[*+^~]'?(?P<name>(?:(?:get|set|bound) (?!\S*/))?\S*) {_PLACE}", re.S)
#: SpiderMonkey's has the index that stack traces show, and V8's the module's own name for it, if there is one.
_WASM = re.compile(r"Wasm: (wasm-function\[\d+\])|JS:(.+)-\d+-(?:liftoff|turbofan)", re.S)


class Function(NamedTuple):
    name: str
    file: str
    #: Both count from 1. They are 0 where they are not known, as in wasm.
    line: int
    column: int = 0


def printable(name: str) -> str:
    """A script can put any character into a function's name, and no line break or escape may reach a table."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", "\ufffd", name)


def function_of(name: str) -> Function | None:
    """None for code that belongs to no one function, and for code whose function is not known."""
    name = printable(name)
    if match := _WASM.fullmatch(name):
        return Function(match[1] or match[2], "wasm", 0)
    for pattern in [_V8, *(_SPIDERMONKEY if tier_of(name) in _SPIDERMONKEY_TIERS else ())]:
        if match := pattern.fullmatch(name):
            return Function(
                match["name"] or ANONYMOUS,
                match["file"],
                int(match["line"]),
                int(match["column"] or 0),
            )
    return None


def record_name(tier: str, function: Function) -> str:
    """In the form of SpiderMonkey's own jitdump, which `function_of` reads back."""
    name = function.name.replace(" (", "(").replace("\0", "\ufffd")
    return f"{tier}: {name} ({function.file}:{function.line}:{function.column})"


def wasm_record_name(index: int) -> str:
    return f"Wasm: wasm-function[{index}]"


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence for a name that is not known. Engines put an object's name before a method's, and people do not."""
    names = sorted(known, key=lambda each: (len(each), each))
    holding = [each for each in names if name.casefold() in each.casefold()]
    found = list(dict.fromkeys([*holding, *difflib.get_close_matches(name, names, _NEAREST, 0)]))[
        :_NEAREST
    ]
    return f"The nearest: {', '.join(map(repr, found))}." if found else "No code there has a name."
