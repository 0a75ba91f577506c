"""A function's name and place, as the engines write them into a jitdump record."""

import difflib
import re
from collections.abc import Iterable
from typing import NamedTuple

from jitasm.decode.tiers import tier_of

ANONYMOUS = "(anonymous)"
_MAX_SUGGESTIONS = 5

_PLACE = r"(?P<file>.*?):(?P<line>\d+)(?::(?P<column>\d+))?"
_SPIDERMONKEY_TIERS = ("Ion", "IonIC", "Baseline", "Interpreter")
_SPIDERMONKEY = [
    re.compile(rf"\w+: (?P<name>.*?) \({_PLACE}\)", re.S),
    re.compile(rf"\w+: (?P<name>){_PLACE}", re.S),
]
#: A name holds a space only after a word such as "get", and a path may hold any number.
_V8 = re.compile(rf"\w+:[*+^~]'?(?P<name>(?:(?:get|set|bound) (?!\S*/))?\S*) {_PLACE}", re.S)
#: SpiderMonkey gives the index that stack traces show. V8 gives the module's own name, if any.
_WASM = re.compile(r"Wasm: (wasm-function\[\d+\])|JS:(.+)-\d+-(?:liftoff|turbofan)", re.S)


class Function(NamedTuple):
    name: str
    file: str
    #: Both count from 1. They are 0 where they are not known, as in wasm.
    line: int
    column: int = 0


def printable(name: str) -> str:
    """Replaces line breaks and control characters, which a script can put into any name."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", "\ufffd", name)


def function_of(name: str) -> Function | None:
    """Returns the function in a record's name, or None if the code is shared or has no name."""
    name = printable(name)
    if match := _WASM.fullmatch(name):
        return Function(match[1] or match[2], "wasm", 0)
    patterns = [_V8]
    if tier_of(name) in _SPIDERMONKEY_TIERS:
        patterns += _SPIDERMONKEY
    for pattern in patterns:
        if match := pattern.fullmatch(name):
            line = int(match["line"])
            column = int(match["column"] or 0)
            return Function(match["name"] or ANONYMOUS, match["file"], line, column)
    return None


def record_name(tier: str, function: Function) -> str:
    """Names a record as SpiderMonkey's own jitdump does, so that `function_of` reads it back."""
    name = function.name.replace(" (", "(").replace("\0", "\ufffd")
    return f"{tier}: {name} ({function.file}:{function.line}:{function.column})"


def wasm_record_name(index: int) -> str:
    return f"Wasm: wasm-function[{index}]"


def nearest(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that suggests known names for an unknown one.

    Names that contain it come first: engines put an object's name before a method's, and people
    do not.
    """
    names = sorted(known, key=lambda candidate: (len(candidate), candidate))
    containing = [candidate for candidate in names if name.casefold() in candidate.casefold()]
    similar = difflib.get_close_matches(name, names, _MAX_SUGGESTIONS, cutoff=0)
    suggestions = list(dict.fromkeys(containing + similar))[:_MAX_SUGGESTIONS]
    if not suggestions:
        return "None of the captured code has a function name."
    return f"The closest names are {', '.join(map(repr, suggestions))}."
