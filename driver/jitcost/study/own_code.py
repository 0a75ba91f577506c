"""Reads --workload where it names the user's own code: a file, a folder, a wasm export or a URL."""

import re
from pathlib import Path
from typing import NamedTuple

from jitcost.core import defaults

_FILE = re.compile(r"(.+?\.wasm)(?::[^/]*)?|(.+?\.html?)(?:[?#].*)?|.+\.[cm]?js", re.I | re.S)


class Reference(NamedTuple):
    path: str
    #: What follows the path: a page's query or fragment, or a wasm export and its arguments.
    rest: str = ""


def is_url(text: str) -> bool:
    return bool(re.match(r"https?://", text, re.I))


def reference(text: str, folder: Path = Path()) -> Reference | None:
    """None for a workload that jitcost knows by name."""
    if found := _FILE.fullmatch(text):
        path = found[1] or found[2] or text
        return Reference(path, text.removeprefix(path))
    named = text.partition(":")[0].strip().lower() in defaults.NAMED_WORKLOADS
    return (
        Reference(text)
        if text and not named and ("/" in text or (folder / text).exists())
        else None
    )
