"""Removes private values from free text, such as titles, notes, warnings and function names."""

import getpass
import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote

from jitstats.public import rules

#: Every placeholder begins like this.
WITHHELD = "<withheld"

#: A program's output follows one of these two marks.
_OUTPUT = re.compile(r'(\n  \| [^\n]*)+|(?<=" failed) with .*', re.S)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s?#]+(?=@)")
_QUERY = re.compile(
    r"""
    (?P<address>
        ://[^\s?#]*[?#]  # A query or a fragment follows a URL,
        | \.(?:[cm]?[jt]sx?|html?|wasm|json|vue|svelte)[?#](?!\.)  # or a file's name,
        | (?<![^\s(])/?\?(?=\w+=)  # or it stands alone.
    )
    (?!<withheld)
    (?P<query>[^\s]+?)
    (?=(:\d+)*[)"',.;:]*(\s|$))  # In the name of a function, a line and a column follow it.
    """,
    re.X,
)
_USUAL_HOME = r"(/var)?/(home|Users)/[^/\s\"':;,)]+|/root"
_SEPARATORS = re.compile(r"""[\s=&?#;,:@"']+""")


def _any_of(texts: Iterable[str]) -> str:
    """Returns a pattern for the longest of those texts. Without any, it matches nothing."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


class _Patterns(NamedTuple):
    phrases: re.Pattern[str]
    homes: re.Pattern[str]
    values: re.Pattern[str]


class Censor:
    """Collects what is private, and rewrites any text without it."""

    def __init__(self) -> None:
        self._phrases: dict[str, str] = {}
        self._values: set[str] = set()
        self._homes: set[str] = set()
        self._names: set[str] = set()
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)
        #: None until a text is rewritten, and again whenever something private is added.
        self._patterns: _Patterns | None = None
        self._rewritten: dict[str, str] = {}
        self.add_home(os.path.expanduser("~"))
        self.add_home(os.path.realpath(os.path.expanduser("~")))
        self.add_name(platform.node())
        self.add_name(platform.node().partition(".")[0])
        with suppress(KeyError, OSError, ImportError):  # A container's user may have no name.
            self.add_name(getpass.getuser())

    def placeholder(self, place: str, value: str) -> str:
        """Returns what stands for a value.

        Different values in one place get different numbers, so that what differed still differs.
        """
        numbers = self._numbers[place]
        number = numbers.setdefault(value, len(numbers) + 1)
        return f"{WITHHELD}>" if number == 1 else f"{WITHHELD} {number}>"

    def withhold(self, place: str, value: str) -> str:
        """Returns a value's placeholder, and removes its distinctive parts from all later texts."""
        for form in (value, unquote(value)):
            for part in (form, *_SEPARATORS.split(form)):
                if rules.is_distinctive(part):
                    self._add(self._values, part)
        return self.placeholder(place, value)

    def add_phrase(self, private: str, public: str) -> None:
        """Notes a value with its context, such as NAME=VALUE, so that even a short one is found."""
        if private != public and private not in self._phrases:
            self._phrases[private] = public
            self._patterns = None

    def add_home(self, home: str) -> None:
        home = home.rstrip("/")
        if home.startswith("/"):
            self._add(self._homes, home)
            self._add(self._homes, quote(home))
            self.add_name(os.path.basename(home))

    def add_name(self, name: str) -> None:
        """Notes the name of a user or a host as private."""
        if name in ("", "root", "localhost"):
            return
        self._add(self._names, name)
        if rules.is_distinctive(name):
            self._add(self._values, name)

    def _add(self, known: set[str], text: str) -> None:
        if text not in known:
            known.add(text)
            self._patterns = None

    def _compiled(self) -> _Patterns:
        phrases = _any_of(self._phrases)
        homes = _any_of(self._homes)
        names = _any_of(self._names)
        return _Patterns(
            phrases=re.compile(rf"(?<!\w)({phrases})(?!\w)"),
            homes=re.compile(rf"(?<![\w.~-])({homes}|{_USUAL_HOME})(?![\w-]|\.\w)"),
            values=re.compile(rf"(?<=/)({names})(?=/)|{_any_of(self._values)}"),
        )

    def folder_name(self, name: str) -> str:
        """Returns the public name of a folder, which may be that of a user or a host."""
        return self.placeholder("", name) if name in self._names else self.rewrite(name)

    def _without_query(self, match: re.Match[str]) -> str:
        return match["address"] + self.placeholder("query", match["query"])

    def _censored(self, text: str, patterns: _Patterns) -> str:
        public = patterns.phrases.sub(lambda match: self._phrases[match[0]], text)
        public = _OUTPUT.sub("", public)
        public = _CREDENTIALS.sub(f"{WITHHELD}>", public)
        public = _QUERY.sub(self._without_query, public)
        public = patterns.homes.sub("~", public)
        return patterns.values.sub(lambda match: self.placeholder("", match[0]), public)

    def rewrite(self, text: str) -> str:
        """Returns a text without anything that is known to be private."""
        if not self._patterns:
            self._patterns = self._compiled()
            self._rewritten = {}
        if text not in self._rewritten:
            self._rewritten[text] = self._censored(text, self._patterns)
        return self._rewritten[text]
