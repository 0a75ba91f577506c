"""Reads a --workload that names the user's own code: a file, a folder, a wasm export or a URL."""

import re
from pathlib import Path
from typing import NamedTuple

from jitcost.core import defaults

_WASM = r"(?P<wasm>.+?\.wasm)(?::[^/]*)?"
_PAGE = r"(?P<page>.+?\.html?)(?:[?#].*)?"
_SCRIPT = r"(?P<script>.+\.[cm]?js)"
_FILE = re.compile(f"{_WASM}|{_PAGE}|{_SCRIPT}", re.I | re.S)


class Reference(NamedTuple):
    """The user's file or folder, as --workload names it."""

    path: str
    #: What follows the path: a page's query or fragment, or a wasm export and its arguments.
    rest: str = ""


def is_url(text: str) -> bool:
    """Tells whether the workload is a page on a server."""
    return bool(re.match(r"https?://", text, re.I))


def reference(text: str, folder: Path = Path()) -> Reference | None:
    """Returns the file or folder that the text names, or None for one of jitcost's workloads."""
    if match := _FILE.fullmatch(text):
        path = match["wasm"] or match["page"] or match["script"]
        return Reference(path, text.removeprefix(path))
    name = text.partition(":")[0].strip().lower()
    if not text or name in defaults.NAMED_WORKLOADS:
        return None
    if "/" in text or (folder / text).exists():
        return Reference(text)
    return None
