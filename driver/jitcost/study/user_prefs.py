"""Reads the user's prefs, from --pref and from a user.js, by the grammar that Firefox uses."""

import re
from collections.abc import Sequence
from pathlib import Path

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.study.model import PrefValue

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(rf"(?P<skip>\s+|(?://|#)[^\n]*|/\*.*?\*/)|{_STRING}|[\w.]+|/\*|.", re.S | re.A)
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|u((?:[dD][89abAB]..\\u)?[0-9a-fA-F]{4})|(.))", re.S)
_PLAIN_ESCAPES = {b"n": b"\n", b"r": b"\r", b"\\": b"\\", b'"': b'"', b"'": b"'"}
_VALUE = rf"true|false|[-+]?\d{{1,20}}|{_STRING}"
_STATEMENT = (
    ("user_pref", "expected user_pref; Firefox ignores pref and sticky_pref in a user.js"),
    (r"\(", "missing ("),
    (_STRING, "expected the pref's name in quotes"),
    (",", "missing comma"),
    (_VALUE, "expected true, false, a whole number or a string in quotes"),
    (r"\)", "missing )"),
    (";", "missing semicolon"),
)


def _unescape(match: re.Match[bytes]) -> bytes:
    """\\xNN is one byte of UTF-8, and \\uNNNN a unit of UTF-16."""
    byte, units, letter = match.groups()
    if letter:
        found = _PLAIN_ESCAPES.get(letter, b"\0")
    else:
        raw = bytes.fromhex((byte or units).replace(b"\\u", b"").decode())
        found = raw if byte else raw.decode("utf-16-be").encode()
    if found == b"\0":
        raise ValueError(
            f"Firefox does not take the escape {match[0].decode(errors='replace')}; write \\\\ for a backslash"
        )
    return found


def _value(token: str) -> PrefValue:
    """Raises ValueError."""
    if token[0] in "\"'":
        return _ESCAPE.sub(_unescape, token[1:-1].encode()).decode()
    if token not in ("true", "false") and not -(2**31) <= int(token) < 2**31:
        raise ValueError(f"{token} does not fit in 32 bits")
    return token == "true" if token in ("true", "false") else int(token)


def _tokens(text: str) -> list[tuple[str, int]]:
    """Each with its line. A sign may stand apart from its number."""
    tokens: list[tuple[str, int]] = []
    line = 1
    for match in _TOKEN.finditer(text):
        if not match["skip"]:
            sign = tokens.pop()[0] if tokens and tokens[-1][0] in ("-", "+") else ""
            tokens.append((sign + match[0], line))
        line += match[0].count("\n")
    return tokens


def parse_user_js(text: str, source: str) -> dict[str, PrefValue]:
    tokens = _tokens(text)
    prefs = {}
    for start in range(0, len(tokens), len(_STATEMENT)):
        statement = tokens[start : start + len(_STATEMENT)]
        for index, (pattern, complaint) in enumerate(_STATEMENT):
            token = statement[index][0] if index < len(statement) else ""
            if not re.fullmatch(pattern, token, re.S):
                line = statement[max(index - 1, 0)][1]
                if token == "/*":
                    line, complaint = statement[index][1], "this comment is never closed"
                cause = inputs.pasted_in(
                    "".join(each for each, _ in tokens[start + index : start + index + 3])
                )
                if cause:
                    raise BadInput(f"{source}, line {tokens[start + index][1]}: {cause}.")
                after = f" in the statement for {statement[2][0]}" if index > 2 else ""
                raise BadInput(f"{source}, line {line}: {complaint}{after}.")
        try:
            prefs[str(_value(statement[2][0]))] = _value(statement[4][0])
        except ValueError as error:
            raise BadInput(f"{source}, line {statement[4][1]}: {error}.") from None
    return prefs


def parse_option(option: str) -> tuple[str, PrefValue]:
    name, equals, value = (part.strip() for part in option.partition("="))
    if not (name and equals):
        raise BadInput(f'--pref takes NAME=VALUE, and was given "{option}".')
    token = value.lower() if value.lower() in ("true", "false") else value
    try:
        return name, _value(token) if re.fullmatch(_VALUE, token, re.S) else value
    except ValueError as error:
        raise BadInput(f"--pref {name}: {error}.") from None


def collect(user_js: Path | None, options: Sequence[str]) -> dict[str, PrefValue]:
    """A --pref wins over the user.js."""
    from_file = parse_user_js(inputs.read_text(user_js), str(user_js)) if user_js else {}
    return from_file | dict(map(parse_option, options))
