"""Reads what people type and save: names in any letter case, quantities, and text files."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TypeVar

from jitcost.core import defaults
from jitcost.core.errors import BadInput

Name = TypeVar("Name", bound=str)
_NUMBER = r"(\d+(?:[.,]\d+)?|\.\d+)"
_EXPONENT = r"([eE][-+]?\d+)?"
#: A message lists at most this many names.
_FEW_NAMES = 25
#: How similar a misspelling must be to a valid name (difflib's ratio), among few and many names.
_LIKENESS_AMONG_FEW = 0.3
_LIKENESS_AMONG_MANY = 0.6
#: A message quotes this much of a text that is no number.
_QUOTED_CHARACTERS = 80
_MINUTE = 60
_HOUR = 3600
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), _MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), _HOUR),
}


def _nearest(name: str, choices: Collection[str]) -> list[str]:
    """Returns the most similar choice. Among many, it adds those that contain the name."""
    if len(choices) <= _FEW_NAMES:
        return difflib.get_close_matches(name, choices, n=1, cutoff=_LIKENESS_AMONG_FEW)
    nearest = difflib.get_close_matches(name, choices, n=1, cutoff=_LIKENESS_AMONG_MANY)
    containing = [choice for choice in choices if name.strip() in choice]
    if len(containing) > _FEW_NAMES:
        return nearest
    return list(dict.fromkeys([*nearest, *containing]))


def suggestion(name: str, valid: Iterable[str]) -> str:
    """Returns a sentence with the nearest valid names, and one with all if they are few."""
    spellings = {choice.lower(): choice for choice in valid}
    sentences = []
    if nearest := _nearest(name.lower(), spellings):
        sentences.append(f"Did you mean {' or '.join(spellings[choice] for choice in nearest)}?")
    if len(spellings) <= _FEW_NAMES:
        sentences.append(f"Choose from: {', '.join(spellings.values())}.")
    return " ".join(sentences)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def find(name: str, valid: Iterable[Name]) -> Name | None:
    """Returns the valid name that `name` spells, in any letter case and Unicode form."""
    return next((choice for choice in valid if _folded(choice) == _folded(name)), None)


def _is_ordinary(character: str) -> bool:
    if character.isalnum():
        return True
    return character.isascii() and (character.isprintable() or character.isspace())


def pasted_in(rest_of_line: str) -> str | None:
    """Names what came with pasted text, if a parser has stopped at such a thing."""
    if rest_of_line.startswith("```"):
        return "this line is a Markdown code fence (```). Remove it, and the one at the end"
    if not rest_of_line or _is_ordinary(rest_of_line[0]):
        return None
    character = rest_of_line[0]
    name = unicodedata.name(character, "control character").lower()
    return (
        f"there is a {name} here (U+{ord(character):04X}). "
        "Type that part again, with plain spaces and quotes"
    )


def pick(kind: str, name: str, valid: Iterable[Name]) -> Name:
    """Returns the valid name that `name` spells, or refuses it with a suggestion."""
    choices = list(valid)
    if choice := find(name, choices):
        return choice
    raise BadInput(f'unknown {kind} "{name}". {suggestion(name, choices)}')


def split_list(text: str, option: str) -> list[str]:
    """Returns the names in an option's value, which has commas between them."""
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not names:
        raise BadInput(f"{option} is empty. Give one or more names, separated by commas.")
    return names


def pick_formats(values: Iterable[str], valid: Collection[str]) -> list[str]:
    """Returns the formats that the values of --format name. Each value may be a list."""
    formats = []
    for text in values:
        formats += [pick("format", name, valid) for name in split_list(text, "--format")]
    return formats


class Ambiguous(ValueError):
    """A number's comma may group thousands, or begin a fraction."""


def _number(text: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise Ambiguous(
            f'"{text}" is ambiguous. Write {text.replace(",", "")} or {text.replace(",", ".")}'
        )
    return float(text.replace(",", "."))


def _with_decimal_mark(text: str, name: str) -> float:
    mark = "." if name == "point" else ","
    grouping = "," if name == "point" else "."
    whole = rf"(\d{{1,3}}([{grouping}]\d{{3}})+|\d+)"
    fraction = rf"[{mark}]\d+"
    if not re.fullmatch(f"({whole}({fraction})?|{fraction}){_EXPONENT}", text):
        raise ValueError(f'"{text[:_QUOTED_CHARACTERS]}" is not a number with a decimal {name}')
    return float(text.replace(grouping, "").replace(mark, "."))


def number(text: str, decimal_mark: str | None = None) -> float:
    """Reads a number as a program may print it: 1234.5, 1,234.5, 0,5 or 1.2e3. Raises ValueError.

    `decimal_mark` is "point" or "comma", where the user has said which it is.
    """
    text = text.strip()
    if decimal_mark:
        return _with_decimal_mark(text, decimal_mark)
    commas_group_thousands = re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+|\d{1,3}(,\d{3}){2,}", text)
    if commas_group_thousands:
        text = text.replace(",", "")
    if not re.fullmatch(_NUMBER + _EXPONENT, text):
        raise ValueError(f'"{text[:_QUOTED_CHARACTERS]}" is not a number')
    return _number(text)


def percent(value: object) -> float:
    """Reads percentage points, such as 1, "1%", "1 %" or "0,5%". Raises ValueError."""
    match = re.fullmatch(rf"(?:±|\+/?-)?\s*{_NUMBER}\s*%?", str(value).strip())
    if not match:
        raise ValueError(f'"{value}" is not a percentage. Write it like 1% or 0.5%')
    return _number(match[1])


def seconds(value: object) -> float:
    """Reads a time, such as "90s", "20 min" or "1h30m".

    A bare number could be seconds or minutes, so it raises ValueError.
    """
    text = str(value).strip().lower()
    term = rf"{_NUMBER}\s*([a-z]+)\s*"
    terms = re.findall(term, text) if re.fullmatch(f"(?:{term})+", text) else []
    if not terms or any(unit not in _UNITS for _, unit in terms):
        raise ValueError(f'"{value}" is not a time with a unit. Write it like 90s, 30m or 2h')
    return sum(_number(amount) * _UNITS[unit] for amount, unit in terms)


def duration(total: float) -> str:
    """Writes a time to the second, in the largest unit that divides it. `seconds` reads it back."""
    whole = round(total)
    if whole and whole % _HOUR == 0:
        return f"{whole // _HOUR} h"
    if whole and whole % _MINUTE == 0:
        return f"{whole // _MINUTE} min"
    return f"{whole} s"


def rough_duration(total: float) -> str:
    """Writes a forecast, which is not known to the second."""
    if total < 20:
        return duration(total)
    if total < 3 * _MINUTE:
        return duration(round(total, -1))
    if total < 90 * _MINUTE:
        return f"{total / _MINUTE:.0f} min"
    return f"{total / _HOUR:.1f} h"


def require_utf8(words: Iterable[str]) -> None:
    """Refuses an argument that was not UTF-8.

    Node has put a replacement character for its bytes, so the word is no longer the user's.
    """
    for word in words:
        if re.search("[\ufffd\udc80-\udcff]", word):
            raise BadInput(
                f"the argument {word!a} is not UTF-8. "
                "Rename that file, or put the command in a script."
            )


def read_text(file: Path, limit: int = defaults.MAX_FILE_BYTES) -> str:
    """Reads a user's UTF-8 file of at most `limit` bytes, or refuses it."""
    try:
        with file.open(encoding="utf-8-sig") as stream:
            # A pipe has no size, and is read up to the limit.
            is_too_large = file.stat().st_size > limit
            text = "" if is_too_large else stream.read(limit + 1)
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    if is_too_large or len(text) > limit:
        raise BadInput(
            f"{file} is larger than the limit of {limit >> 20} MiB. Is it the right file?"
        )
    return text
