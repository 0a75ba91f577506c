"""Reads what people type and save: names in any letter case, quantities with units, text files."""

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
#: A message lists at most this many names.
_FEW_NAMES = 25
_UNITS = {
    name: seconds
    for names, seconds in (
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
    )
    for name in names.split()
}


def suggestion(name: str, valid: Iterable[str]) -> str:
    """Returns a sentence with the nearest valid names, and one with all of them if they are few."""
    by_case = {choice.lower(): choice for choice in valid}
    few = len(by_case) <= _FEW_NAMES
    nearest = difflib.get_close_matches(name.lower(), by_case, n=1, cutoff=0.3 if few else 0.6)
    containing = [choice for choice in by_case if name.strip().lower() in choice]
    if 0 < len(containing) <= _FEW_NAMES and not few:
        nearest = list(dict.fromkeys([*nearest, *containing]))
    sentences = []
    if nearest:
        sentences.append(f"Did you mean {' or '.join(by_case[choice] for choice in nearest)}?")
    if few:
        sentences.append(f"Choose from: {', '.join(by_case.values())}.")
    return " ".join(sentences)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def find(name: str, valid: Iterable[Name]) -> Name | None:
    return next((choice for choice in valid if _folded(choice) == _folded(name)), None)


def pasted_in(rest_of_line: str) -> str | None:
    """Names what came with pasted text, if a parser has stopped at such a thing."""
    if rest_of_line.startswith("```"):
        return "this is the fence of a Markdown block. Remove it, and the one at the end"
    first = rest_of_line[:1]
    if (
        not first
        or first.isalnum()
        or (first.isascii() and (first.isprintable() or first.isspace()))
    ):
        return None
    name = unicodedata.name(first, "control character").lower()
    return f"there is a {name} here (U+{ord(first):04X}). Type that part again, with plain spaces and quotes"


def pick(kind: str, name: str, valid: Iterable[Name]) -> Name:
    """The valid name that `name` spells."""
    choices = list(valid)
    if found := find(name, choices):
        return found
    raise BadInput(f'unknown {kind} "{name}". {suggestion(name, choices)}')


def split_list(text: str, option: str) -> list[str]:
    if names := [name.strip() for name in text.split(",") if name.strip()]:
        return names
    raise BadInput(f"{option} is empty. Give names with commas between them.")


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
    mark, grouping = (".", ",") if name == "point" else (",", ".")
    whole = rf"(\d{{1,3}}([{grouping}]\d{{3}})+|\d+)"
    if not re.fullmatch(rf"({whole}([{mark}]\d+)?|[{mark}]\d+)([eE][-+]?\d+)?", text):
        raise ValueError(f'"{text[:80]}" is not a number with a decimal {name}')
    return float(text.replace(grouping, "").replace(mark, "."))


def number(text: str, decimal_mark: str | None = None) -> float:
    """As a program may print it: 1234.5, 1,234.5, 0,5 or 1.2e3. Raises ValueError.

    `decimal_mark` is "point" or "comma", where the user has said which it is.
    """
    text = text.strip()
    if decimal_mark:
        return _with_decimal_mark(text, decimal_mark)
    if re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+|\d{1,3}(,\d{3}){2,}", text):
        text = text.replace(",", "")
    if not re.fullmatch(rf"{_NUMBER}([eE][-+]?\d+)?", text):
        raise ValueError(f'"{text[:80]}" is not a number')
    return _number(text)


def percent(value: object) -> float:
    """1, "1%", "1 %" and "0,5%" are all percentage points. Raises ValueError."""
    match = re.fullmatch(rf"(?:±|\+/?-)?\s*{_NUMBER}\s*%?", str(value).strip())
    if not match:
        raise ValueError(f'"{value}" is not a percentage. Write it like 1% or 0.5%')
    return _number(match[1])


def seconds(value: object) -> float:
    """ "90s", "20 min", "1h30m". A bare number could be seconds or minutes, so it raises ValueError."""
    text = str(value).strip().lower()
    term = rf"{_NUMBER}\s*([a-z]+)\s*"
    terms = re.findall(term, text) if re.fullmatch(f"(?:{term})+", text) else []
    if not terms or any(unit not in _UNITS for _, unit in terms):
        raise ValueError(f'"{value}" is not a time with a unit. Write it like 90s, 30m or 2h')
    return sum(_number(number) * _UNITS[unit] for number, unit in terms)


def duration(total: float) -> str:
    """Writes a time to the second, in the largest unit that it is a whole number of, as `seconds` reads it."""
    whole = round(total)
    size, unit = next(
        (size, unit) for size, unit in ((3600, "h"), (60, "min"), (1, "s")) if whole % size == 0
    )
    return f"{whole // size} {unit if whole else 's'}"


def rough_duration(total: float) -> str:
    """Writes a forecast, which is not known to the second."""
    if total < 180:
        return duration(total if total < 20 else round(total, -1))
    return f"{total / 60:.0f} min" if total < 5400 else f"{total / 3600:.1f} h"


def require_utf8(words: Iterable[str]) -> None:
    """Node has put a replacement character where the bytes were not UTF-8, so the word is no longer the user's."""
    if broken := [word for word in words if re.search("[\ufffd\udc80-\udcff]", word)]:
        raise BadInput(
            f"the argument {broken[0]!a} is not UTF-8. Rename that file, or put the command in a script."
        )


def read_text(file: Path, limit: int = defaults.MAX_FILE_BYTES) -> str:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            too_large = (
                file.stat().st_size > limit
            )  # A pipe has no size, and is read up to the limit.
            text = "" if too_large else stream.read(limit + 1)
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    if too_large or len(text) > limit:
        raise BadInput(
            f"{file} is larger than the limit of {limit >> 20} MiB. Is it the right file?"
        )
    return text
