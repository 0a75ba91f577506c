"""Removes private values from free text, such as titles, notes, warnings and the names of functions."""

import getpass
import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote, unquote

from jitstats.public import rules

#: Every placeholder begins like this.
WITHHELD = "<withheld"

#: A program's output follows one of these two marks.
_OUTPUT = re.compile(r'(\n  \| [^\n]*)+|(?<=" failed) with .*', re.S)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s?#]+(?=@)")
#: A query or a fragment follows a URL or a file's name. In the name of a function, a line and a column follow it.
_QUERY = re.compile(
    r"""(?P<address>://[^\s?#]*[?#]|\.(?:[cm]?[jt]sx?|html?|wasm|json|vue|svelte)[?#](?!\.)|(?<![^\s(])/?\?(?=\w+=))
        (?!<withheld)(?P<query>[^\s]+?)(?=(:\d+)*[)"',.;:]*(\s|$))""",
    re.X,
)
_USUAL_HOME = r"(/var)?/(home|Users)/[^/\s\"':;,)]+|/root"
_SEPARATORS = re.compile(r"""[\s=&?#;,:@"']+""")


def _any_of(texts: Iterable[str]) -> str:
    """Returns a pattern for the longest of those texts. Without any, it matches nothing."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


class Censor:
    """It is told what is private, and then rewrites any text without it."""

    def __init__(self) -> None:
        self._phrases: dict[str, str] = {}
        self._values: set[str] = set()
        self._homes: set[str] = set()
        self._names: set[str] = set()
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)
        self._patterns: list[re.Pattern[str]] = []
        self._rewritten: dict[str, str] = {}
        self.add_home(os.path.expanduser("~"))
        self.add_home(os.path.realpath(os.path.expanduser("~")))
        self.add_name(platform.node())
        self.add_name(platform.node().partition(".")[0])
        with suppress(KeyError, OSError, ImportError):  # A container's user may have no name.
            self.add_name(getpass.getuser())

    def placeholder(self, place: str, value: str) -> str:
        """Different values in one place get different numbers, so that what differed still differs."""
        numbers = self._numbers[place]
        number = numbers.setdefault(value, len(numbers) + 1)
        return f"{WITHHELD}>" if number == 1 else f"{WITHHELD} {number}>"

    def withhold(self, place: str, value: str) -> str:
        """Returns the placeholder for a value. Its distinctive parts are removed from all texts from now on."""
        for form in (value, unquote(value)):
            for part in (form, *_SEPARATORS.split(form)):
                if rules.is_distinctive(part):
                    self._add(self._values, part)
        return self.placeholder(place, value)

    def add_phrase(self, private: str, public: str) -> None:
        """A phrase is a value with its context, such as NAME=VALUE. So even a short value is found."""
        if private != public and private not in self._phrases:
            self._phrases[private] = public
            self._patterns = []

    def add_home(self, home: str) -> None:
        home = home.rstrip("/")
        if home.startswith("/"):
            self._add(self._homes, home)
            self._add(self._homes, quote(home))
            self.add_name(os.path.basename(home))

    def add_name(self, name: str) -> None:
        """Takes the name of a user or a host."""
        if name in ("", "root", "localhost"):
            return
        self._add(self._names, name)
        if rules.is_distinctive(name):
            self._add(self._values, name)

    def _add(self, known: set[str], text: str) -> None:
        if text not in known:
            known.add(text)
            self._patterns = []

    def _compile(self) -> None:
        self._rewritten = {}
        self._patterns = [
            re.compile(rf"(?<!\w)({_any_of(self._phrases)})(?!\w)"),
            re.compile(rf"(?<![\w.~-])({_any_of(self._homes)}|{_USUAL_HOME})(?![\w-]|\.\w)"),
            re.compile(rf"(?<=/)({_any_of(self._names)})(?=/)|{_any_of(self._values)}"),
        ]

    def folder_name(self, name: str) -> str:
        return self.placeholder("", name) if name in self._names else self.rewrite(name)

    def _without_query(self, found: re.Match[str]) -> str:
        return found["address"] + self.placeholder("query", found["query"])

    def rewrite(self, text: str) -> str:
        if not self._patterns:
            self._compile()
        if text not in self._rewritten:
            phrases, homes, values = self._patterns
            public = phrases.sub(lambda found: self._phrases[found[0]], text)
            public = _OUTPUT.sub("", public)
            public = _CREDENTIALS.sub(f"{WITHHELD}>", public)
            public = _QUERY.sub(self._without_query, public)
            public = homes.sub("~", public)
            self._rewritten[text] = values.sub(lambda found: self.placeholder("", found[0]), public)
        return self._rewritten[text]
