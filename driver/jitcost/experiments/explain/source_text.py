"""Finds functions in the text of a script, by counting braces.

What it finds is only shown, so braces in strings are not told apart.
"""

import re
from collections.abc import Iterable, Sequence

from jitasm.decode.record_names import Function

_MOST_LINES = 60
_MOST_COLUMNS = 200
#: In a line that is cut, this much is shown before the function.
_COLUMNS_BEFORE = 40
#: JavaScript's own line ends. Python would also split at a form feed.
_LINE_END = re.compile(r"\r\n|[\n\r\u2028\u2029]")
_DECLARATION = re.compile(r"\bfunction\s+([\w$]+)\s*\(")


def split_lines(text: str) -> list[str]:
    return _LINE_END.split(text)


def _opened_braces(text: str) -> int:
    return text.count("{") - text.count("}")


def _ends_function(text: str, depth: int) -> bool:
    """Tells whether a function ends in this line, after which `depth` braces are open."""
    return depth <= 0 and ("}" in text or "=>" in text)


def _excerpt(line: str, start: int) -> str:
    """Returns as much of a line as is shown from that column on, with a mark at each cut."""
    end = start + _MOST_COLUMNS
    excerpt = line[start:end]
    if start:
        excerpt = "…" + excerpt
    if len(line) > end:
        excerpt += "…"
    return excerpt


def source_of(function: Function, lines: Sequence[str]) -> list[str]:
    """Returns a function's lines until its braces close, or until one of them has to be cut."""
    first = max(function.line - 1, 0)
    shown: list[str] = []
    depth = 0
    for line in lines[first : first + _MOST_LINES]:
        is_long = len(line) > _MOST_COLUMNS
        start = 0
        if is_long and not shown:  # In minified code a line holds many functions.
            start = max(function.column - _COLUMNS_BEFORE, 0)
        shown.append(_excerpt(line, start))
        depth += _opened_braces(line)
        if is_long or _ends_function(line, depth):
            break
    return shown


def _last_line(function: Function, lines: Sequence[str]) -> int:
    """Returns the line on which a function's braces close."""
    depth = 0
    for number, line in enumerate(lines[function.line - 1 :], start=function.line):
        start = max(function.column - 1, 0) if number == function.line else 0
        text = line[start:]
        depth += _opened_braces(text)
        if _ends_function(text, depth):
            return number
    return len(lines)


def _position(function: Function) -> tuple[int, int]:
    return function.line, function.column


def function_at(
    place: Function, known: Iterable[Function], lines: Sequence[str]
) -> Function | None:
    """Returns the innermost function around a place, in a file with those lines.

    It is one of those that are `known`, or one that the file declares by name.
    """
    candidates = [function for function in known if function.file == place.file]
    for number, line in enumerate(lines[: place.line], start=1):
        for match in _DECLARATION.finditer(line):
            candidates.append(Function(match[1], place.file, number, match.end()))
    for function in sorted(candidates, key=_position, reverse=True):
        if _position(function) <= _position(place) and _last_line(function, lines) >= place.line:
            return function
    return None
