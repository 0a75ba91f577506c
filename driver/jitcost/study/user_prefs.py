"""Reads the user's prefs, from --pref and from a user.js, by the grammar that Firefox uses."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.study.model import PrefValue

_BOOLEANS = {"true": True, "false": False}
_INT32 = range(-(2**31), 2**31)
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(rf"(?P<skip>\s+|(?://|#)[^\n]*|/\*.*?\*/)|{_STRING}|[\w.]+|/\*|.", re.S | re.A)
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|u((?:[dD][89abAB]..\\u)?[0-9a-fA-F]{4})|(.))", re.S)
_PLAIN_ESCAPES = {b"n": b"\n", b"r": b"\r", b"\\": b"\\", b'"': b'"', b"'": b"'"}
_VALUE = rf"true|false|[-+]?\d{{1,20}}|{_STRING}"
#: The tokens of a statement, each with the complaint where it is not there.
_STATEMENT = (
    ("user_pref", "expected user_pref; Firefox ignores pref and sticky_pref in a user.js"),
    (r"\(", "missing ("),
    (_STRING, "expected the pref's name in quotes"),
    (",", "missing comma"),
    (_VALUE, "expected true, false, a whole number or a string in quotes"),
    (r"\)", "missing )"),
    (";", "missing semicolon"),
)
#: The places of a pref's name and value among those.
_NAME_AT = 2
_VALUE_AT = 4


class _Token(NamedTuple):
    text: str
    line: int


def _unescape(match: re.Match[bytes]) -> bytes:
    """Returns the UTF-8 of an escape. \\xNN is one byte of that, and \\uNNNN a unit of UTF-16."""
    byte, units, letter = match.groups()
    if byte:
        meaning: bytes | None = bytes.fromhex(byte.decode())
    elif units:
        utf16 = bytes.fromhex(units.replace(b"\\u", b"").decode())
        meaning = utf16.decode("utf-16-be").encode()
    else:
        meaning = _PLAIN_ESCAPES.get(letter)
    if meaning is None or meaning == b"\0":
        escape = match[0].decode(errors="replace")
        raise ValueError(f"Firefox does not accept the escape {escape}; write \\\\ for a backslash")
    return meaning


def _value(token: str) -> PrefValue:
    """Returns the string, boolean or number that a token stands for. Raises ValueError."""
    if token[0] in "\"'":
        return _ESCAPE.sub(_unescape, token[1:-1].encode()).decode()
    if token in _BOOLEANS:
        return _BOOLEANS[token]
    if int(token) not in _INT32:
        raise ValueError(f"{token} does not fit in 32 bits")
    return int(token)


def _tokens(text: str) -> list[_Token]:
    """Splits a user.js into tokens. A sign may stand apart from its number."""
    tokens: list[_Token] = []
    line = 1
    for match in _TOKEN.finditer(text):
        if not match["skip"]:
            sign = ""
            if tokens and tokens[-1].text in ("-", "+"):
                sign = tokens.pop().text
            tokens.append(_Token(sign + match[0], line))
        line += match[0].count("\n")
    return tokens


def _fault(tokens: Sequence[_Token], start: int, index: int) -> str:
    """Says where and why the statement that begins at `start` is wrong in that token."""
    wrong = start + index
    # A fence of Markdown is three tokens.
    following = "".join(token.text for token in tokens[wrong : wrong + 3])
    if cause := inputs.pasted_in(following):
        return f"line {tokens[wrong].line}: {cause}."
    if wrong < len(tokens) and tokens[wrong].text == "/*":
        line = tokens[wrong].line
        complaint = "this comment is never closed"
    else:  # What is missing belongs after the last token that was right.
        line = tokens[max(wrong - 1, start)].line
        complaint = _STATEMENT[index][1]
    if index > _NAME_AT:
        complaint += f" in the statement for {tokens[start + _NAME_AT].text}"
    return f"line {line}: {complaint}."


def parse_user_js(text: str, source: str) -> dict[str, PrefValue]:
    """Returns the prefs in a user.js. `source` is its name in messages."""
    tokens = _tokens(text)
    prefs = {}
    for start in range(0, len(tokens), len(_STATEMENT)):
        statement = tokens[start : start + len(_STATEMENT)]
        for index, (pattern, _) in enumerate(_STATEMENT):
            if index >= len(statement) or not re.fullmatch(pattern, statement[index].text, re.S):
                raise BadInput(f"{source}, {_fault(tokens, start, index)}")
        name = statement[_NAME_AT]
        value = statement[_VALUE_AT]
        try:
            prefs[str(_value(name.text))] = _value(value.text)
        except ValueError as error:
            raise BadInput(f"{source}, line {value.line}: {error}.") from None
    return prefs


def _parse_option(option: str) -> tuple[str, PrefValue]:
    """Reads one --pref. A value that is no token of a user.js is a string."""
    name, equals, text = (part.strip() for part in option.partition("="))
    if not (name and equals):
        raise BadInput(f'--pref takes NAME=VALUE, and was given "{option}".')
    if text.lower() in _BOOLEANS:
        text = text.lower()
    if not re.fullmatch(_VALUE, text, re.S):
        return name, text
    try:
        return name, _value(text)
    except ValueError as error:
        raise BadInput(f"--pref {name}: {error}.") from None


def collect(user_js: Path | None, options: Sequence[str]) -> dict[str, PrefValue]:
    """Returns the prefs of the file and of the options. A --pref overrides the user.js."""
    from_file = parse_user_js(inputs.read_text(user_js), str(user_js)) if user_js else {}
    return from_file | dict(map(_parse_option, options))
