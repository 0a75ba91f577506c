"""Tells whether the first call of a user's function does work that later calls do not.

Time alone cannot tell, since a first call also compiles. So the code runs once more, rewritten to
count its steps: the calls of its functions and the turns of its loops. Compiling takes no steps,
and a busy machine changes none.
"""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from jitcost.arms import cell
from jitcost.arms.cell import Instrument, Part
from jitcost.arms.session import Session, SessionFailed
from jitcost.core.paths import PAGE
from jitcost.harness.page import Content
from jitcost.harness.sites import Overlay, WebSite
from jitcost.setup import node_modules
from jitcost.workloads.staging import mirror
from specctl.tree import Tree


class Steps(NamedTuple):
    """What driver/page/steps.js counted."""

    first: int = 0
    #: Those of the first call that lie in functions and loops which later calls still reach.
    first_in_lasting_code: int = 0
    #: The most that any of the later calls took.
    later: int = 0
    first_seconds: float = math.inf
    #: The size of all code that the first call may have had to compile.
    code_bytes: int = 0
    #: The size of the wasm, functions and regular expressions that the first call itself made.
    bytes_made_in_first: int = 0


#: Fewer steps than this are a library's own start, such as that of a wasm loader.
_FEWEST_STEPS = 1000
#: Decoding or generating code is part of compiling it, and may take this many steps for each byte.
_STEPS_PER_BYTE_MADE = 10
#: A result is cached if the first call takes this many times the steps and the time of later ones.
_CACHED_STEPS, _CACHED_TIME = 50, 100
#: Input is used up if the same functions and loops do this many times as much in the first call.
_USED_UP_STEPS, _USED_UP_TIME = 5, 3
#: Built-in functions and wasm take no steps, so their work is told by a far wider margin in time.
_UNCOUNTED_TIME = 1000
#: Compilers are several times as fast as this, even on a busy machine.
_COMPILING_SECONDS, _COMPILING_SECONDS_PER_BYTE = 0.01, 2e-6


def is_in_doubt(first_seconds: float, later_seconds: float) -> bool:
    """Tells whether the steps have to be counted. No rule holds for a smaller ratio of times."""
    return first_seconds >= _USED_UP_TIME * later_seconds


def excess(first_seconds: float, later_seconds: float, steps: Steps) -> float | None:
    """Returns how many times as much work the first call does, or None if later calls do that work too."""
    time_ratio = first_seconds / later_seconds
    later_steps = max(steps.later, 1)
    compiling_steps = _STEPS_PER_BYTE_MADE * steps.bytes_made_in_first
    is_cached = steps.first - compiling_steps >= max(_FEWEST_STEPS, _CACHED_STEPS * later_steps)
    if is_cached and time_ratio >= _CACHED_TIME:
        return steps.first / later_steps
    is_used_up = steps.first_in_lasting_code - compiling_steps >= max(
        _FEWEST_STEPS, _USED_UP_STEPS * later_steps
    )
    if is_used_up and time_ratio >= _USED_UP_TIME:
        return steps.first / later_steps
    # Noise only ever adds, so the shorter of the two first calls counts.
    compiling_seconds = _COMPILING_SECONDS + _COMPILING_SECONDS_PER_BYTE * steps.code_bytes
    working_seconds = min(first_seconds, steps.first_seconds) - compiling_seconds
    if working_seconds >= _UNCOUNTED_TIME * later_seconds:
        return working_seconds / later_seconds
    return None


class _Counter(Instrument[Steps]):
    def __init__(self, sites: int) -> None:
        self._sites = sites

    def warm_up(self, part: Part) -> None:
        """The first call is the one to count."""

    def read(self, part: Part) -> Steps:
        (session,) = part.sessions
        with session.naming_failures():
            return Steps(
                **session.page.call(
                    "steps", part=part.index, sites=self._sites, prepares=part.prepares
                )
            )


class _Rewritten(NamedTuple):
    content: Content
    #: The number of functions and loops in its code.
    sites: int
    code_bytes: int


def _is_html(text: bytes) -> bool:
    return text.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<")


def _counting(texts: Iterable[bytes]) -> tuple[dict[bytes, bytes], int]:
    """Returns each text as it counts its steps, and the number of functions and loops in all of them."""
    scripts = [text for text in dict.fromkeys(texts) if not text.startswith(b"\0asm")]
    asked = [
        {"text": text.decode(errors="surrogateescape"), "is_html": _is_html(text)}
        for text in scripts
    ]
    answer = node_modules.run_tool("steps.cjs", ["acorn"], given=asked)
    rewritten = [text.encode(errors="surrogateescape") for text in answer["texts"]]
    return dict(zip(scripts, rewritten, strict=True)), answer["sites"]


def _is_code(name: str) -> bool:
    """A development server also sends JavaScript under the names of its sources, or under none."""
    suffixes = (
        "",
        ".js",
        ".mjs",
        ".cjs",
        ".html",
        ".htm",
        ".jsx",
        ".ts",
        ".tsx",
        ".vue",
        ".svelte",
        ".wasm",
    )
    return Path(name).suffix.lower() in suffixes


@contextmanager
def _counting_in_browser(content: Content, site: WebSite) -> Iterator[_Rewritten]:
    code = [text for name, text in site.served().items() if _is_code(name)]
    rewritten, sites = _counting(code)
    yield _Rewritten(replace(content, site=Overlay(site, rewritten)), sites, sum(map(len, code)))


@contextmanager
def _counting_in_shell(content: Content, read: Sequence[Path]) -> Iterator[_Rewritten]:
    """The rewritten files stand in a mirror of the folder that holds all those which were read."""
    code = {file: file.read_bytes() for file in read if _is_code(file.name)}
    rewritten, sites = _counting(code.values())
    entry = dict(content.own or {})
    folder = Path(str(entry["folder"]))
    root = Path(os.path.commonpath([folder, *(file.parent for file in read)]))
    with Tree() as scratch:
        mirror(
            root, {file: rewritten.get(text, text) for file, text in code.items()}, scratch.folder
        )
        entry["folder"] = str(scratch.folder / folder.relative_to(root))
        yield _Rewritten(replace(content, own=entry), sites, sum(map(len, code.values())))


def count(session: Session, content: Content, subtest: str, read: Sequence[Path]) -> Steps:
    """Counts the steps in a fresh page. `read` has the files that a shell took from disk in the trial."""
    content = replace(content, watchers=[PAGE / "steps.js"])
    if session.arm.engine.is_browser and content.site:
        rewriting = _counting_in_browser(content, content.site)
    else:
        rewriting = _counting_in_shell(content, [Path(os.path.normpath(file)) for file in read])
    with rewriting as rewritten:
        try:
            (steps,) = cell.run(_Counter(rewritten.sites), [session], rewritten.content, subtest)
        except SessionFailed:
            # Code that checks its own text, as an integrity attribute does, is judged by its times alone.
            steps = Steps()
    return steps._replace(code_bytes=steps.code_bytes + rewritten.code_bytes)
