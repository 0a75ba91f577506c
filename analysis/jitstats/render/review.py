"""Writes Markdown to paste into a code review: the verdict, a little more, and the rest folded.

Users' text stays text: in sentences, in tables, in the titles of folds, and in listings.
"""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jitstats.render.markdown import escaped, markdown_rows
from jitstats.render.sections import CommandLine, Gallery, Heading, Listing, Section, Table
from jitstats.render.text import printable

REVIEW_FILE = "review.md"
#: GitHub refuses a comment of more than 65,536 characters.
_MOST_CHARACTERS = 65_000
_LEFT_OUT = "The remaining details are too long for a comment. See report.html."
_BEFORE_A_VERDICT = "**jitcost: "
#: GitHub reads @name and #123 even where they are escaped, and notifies people.
_REFERENCE = re.compile(r"@(?=\w)|\\#(?=\d)")
_ZERO_WIDTH_SPACE = "&#8203;"
#: At the start of a paragraph, these would begin a list or a rule.
_LIST_MARK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+]))")


class Fold(NamedTuple):
    """Sections that are hidden behind their title, until the reader opens them."""

    title: str
    sections: Sequence[Section | Listing]


@dataclass(frozen=True)
class Review:
    """The parts of a review, in the order of reading."""

    #: A few words, such as "fail (lost guards)". Empty where no gate was asked for.
    verdict: str
    answer: str
    #: What stands in the open under the answer. Of a gallery, only the listings are written.
    shown: Sequence[Section | Listing] = ()
    #: The most important first, since the last are left out where a comment would be too long.
    folds: Sequence[Fold] = ()


def has_verdict(review: bytes) -> bool:
    """Tells whether the contents of a review.md begin with a verdict."""
    return review.startswith(_BEFORE_A_VERDICT.encode())


def _without_references(markdown: str) -> str:
    return _REFERENCE.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", markdown)


def _text(text: str) -> str:
    return _without_references(escaped(text))


def _fenced(code: str, language: str) -> str:
    """Puts code between more backticks than it holds in a row."""
    longest_run = max(re.findall("`+", code), key=len, default="")
    fence = "`" * max(3, len(longest_run) + 1)
    return f"{fence}{language}\n{printable(code).expandtabs()}\n{fence}"


def _listing(listing: Listing) -> str:
    """Returns the caption and the code, with `>` before each marked line."""
    lines = [f"{'>' if is_marked else ' '} {line}" for line, is_marked in listing.lines]
    return "\n\n".join([_block(listing.caption), _fenced("\n".join(lines), "text")])


def _block(section: Section | Listing) -> str:
    match section:
        case Table():
            rows = _without_references("\n".join(markdown_rows(section)))
            return f"**{_text(section.title)}**\n\n{rows}" if section.title else rows
        case Listing():
            return _listing(section)
        case Gallery():
            return "\n\n".join(_blocks([section.title, *section.listings]))
        case Heading():
            return f"#### {_text(section)}"
        case CommandLine():
            return _fenced(section, section.language)
    return _LIST_MARK.sub(r"\1\\", _text(section))


def _blocks(sections: Sequence[Section | Listing]) -> list[str]:
    """Returns the Markdown of each section that has something to show."""
    filled = [section for section in sections if not isinstance(section, Table) or section.rows]
    return [block for block in map(_block, filled) if block]


def _folded(title: str, blocks: Sequence[str]) -> str:
    summary = html.escape(" ".join(printable(title).split()), quote=False)
    summary = re.sub(r"[@#]", rf"\g<0>{_ZERO_WIDTH_SPACE}", summary)
    return "\n\n".join([f"<details><summary>{summary}</summary>", *blocks, "</details>"])


def _fitting(blocks: Sequence[str], room: int) -> list[str]:
    """Returns the first blocks that fit into so many characters, with empty lines between them."""
    kept = []
    for block in blocks:
        room -= len(block) + 2
        if room < 0:
            break
        kept.append(block)
    return kept


def as_review(review: Review) -> str:
    """Returns the Markdown, cut between two sections if it would not fit into one comment."""
    heading = f"{_BEFORE_A_VERDICT}{_text(review.verdict)}.**" if review.verdict else "**jitcost.**"
    parts = [f"{heading} {_text(review.answer)}"]
    for fold in [Fold("", review.shown), *review.folds]:
        blocks = _blocks(fold.sections)
        used = len(_folded(fold.title, parts))
        kept = _fitting(blocks, _MOST_CHARACTERS - used)
        if kept and fold.title:
            parts.append(_folded(fold.title, kept))
        else:
            parts += kept
        if len(kept) < len(blocks):
            parts.append(_LEFT_OUT)
            break
    return "\n\n".join(parts) + "\n"
