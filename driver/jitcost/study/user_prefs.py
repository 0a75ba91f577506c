"""Reads the user's prefs, from --pref and from a user.js, by the grammar that Firefox uses."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.study.model import PrefValue

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(rf"(?P<skip>\s+|(?://|#)[^\n]*|/\*.*?\*/)|{_STRING}|[-+]?[\w.]+|/\*|.", re.S | re.A)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)", re.S)
_VALUE = rf"true|false|[-+]?\d{{1,20}}|{_STRING}"
_STATEMENT = (
    ("user_pref|pref|sticky_pref", "expected user_pref"),
    (r"\(", "missing ("),
    (_STRING, "expected the pref's name in quotes"),
    (",", "missing comma"),
    (_VALUE, "expected true, false, a whole number or a string in quotes"),
    (r"\)", "missing )"),
    (";", "missing semicolon"),
)


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "r": "\r"}.get(code, code)


def _value(token: str) -> PrefValue:
    if token[0] in "\"'":
        return _ESCAPE.sub(_unescape, token[1:-1]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return token == "true" if token in ("true", "false") else int(token)


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for match in _TOKEN.finditer(text):
        if not match["skip"]:
            yield match[0], line
        line += match[0].count("\n")


def parse_user_js(text: str, source: str) -> dict[str, PrefValue]:
    tokens = list(_tokens(text))
    prefs = {}
    for start in range(0, len(tokens), len(_STATEMENT)):
        statement = tokens[start : start + len(_STATEMENT)]
        for index, (pattern, complaint) in enumerate(_STATEMENT):
            token = statement[index][0] if index < len(statement) else ""
            if not re.fullmatch(pattern, token, re.S):
                line = statement[max(index - 1, 0)][1]
                if token == "/*":
                    line, complaint = statement[index][1], "this comment is never closed"
                after = f" in the statement for {statement[2][0]}" if index > 2 else ""
                raise BadInput(f"{source}, line {line}: {complaint}{after}.")
        prefs[str(_value(statement[2][0]))] = _value(statement[4][0])
    return prefs


def parse_option(option: str) -> tuple[str, PrefValue]:
    name, equals, value = (part.strip() for part in option.partition("="))
    if not (name and equals):
        raise BadInput(f'--pref takes NAME=VALUE, and was given "{option}".')
    token = value.lower() if value.lower() in ("true", "false") else value
    return name, _value(token) if re.fullmatch(_VALUE, token, re.S) else value


def collect(user_js: Path | None, options: Sequence[str]) -> dict[str, PrefValue]:
    """A --pref wins over the user.js."""
    from_file = parse_user_js(inputs.read_text(user_js), str(user_js)) if user_js else {}
    return from_file | dict(map(parse_option, options))
