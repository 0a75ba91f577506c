"""Tells whether the first call of a user's function does work that later calls do not.

Time alone cannot tell, since a first call also compiles. So the code runs once more, rewritten to
count its steps: the calls of its functions and the turns of its loops. Compiling takes no steps,
and a busy machine changes none.
"""

import codecs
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
from jitcost.workloads.sources import WASM_MAGIC
from jitcost.workloads.staging import mirror
from specctl.tree import Tree


class Steps(NamedTuple):
    """What driver/page/steps.js counted."""

    #: The steps of the first call.
    first: int = 0
    #: Those of its steps that lie in functions and loops which later calls still reach.
    first_in_lasting_code: int = 0
    #: The most steps that any of the later calls took.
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
_CACHED_STEP_RATIO = 50
_CACHED_TIME_RATIO = 100
#: Input is used up if the same functions and loops do this many times as much in the first call.
_USED_UP_STEP_RATIO = 5
_USED_UP_TIME_RATIO = 3
#: Built-in functions and wasm take no steps, so their work is told by a far wider margin in time.
_UNCOUNTED_TIME_RATIO = 1000
#: Compilers are several times as fast as this, even on a busy machine.
_COMPILING_SECONDS = 0.01
_COMPILING_SECONDS_PER_BYTE = 2e-6

_CODE_SUFFIXES = (".js", ".mjs", ".cjs", ".html", ".htm", ".wasm")
#: A development server also sends JavaScript under the names of its sources, or with no suffix.
_SERVED_CODE_SUFFIXES = (".jsx", ".ts", ".tsx", ".vue", ".svelte", "")


def is_in_doubt(first_seconds: float, later_seconds: float) -> bool:
    """Tells whether the steps have to be counted. No rule holds for a smaller ratio of times."""
    return first_seconds >= _USED_UP_TIME_RATIO * later_seconds


def excess(first_seconds: float, later_seconds: float, steps: Steps) -> float | None:
    """Returns how many times as much work the first call does, or None if later calls do it too."""
    time_ratio = first_seconds / later_seconds
    later_steps = max(steps.later, 1)
    compiling_steps = _STEPS_PER_BYTE_MADE * steps.bytes_made_in_first

    def exceeds_later_calls(first_steps: int, ratio: int) -> bool:
        return first_steps - compiling_steps >= max(_FEWEST_STEPS, ratio * later_steps)

    is_cached = exceeds_later_calls(steps.first, _CACHED_STEP_RATIO)
    if is_cached and time_ratio >= _CACHED_TIME_RATIO:
        return steps.first / later_steps
    is_used_up = exceeds_later_calls(steps.first_in_lasting_code, _USED_UP_STEP_RATIO)
    if is_used_up and time_ratio >= _USED_UP_TIME_RATIO:
        return steps.first / later_steps
    compiling_seconds = _COMPILING_SECONDS + _COMPILING_SECONDS_PER_BYTE * steps.code_bytes
    # Noise only ever adds, so the shorter of the two first calls counts.
    working_seconds = min(first_seconds, steps.first_seconds) - compiling_seconds
    if working_seconds >= _UNCOUNTED_TIME_RATIO * later_seconds:
        return working_seconds / later_seconds
    return None


class _StepCounter(Instrument[Steps]):
    """Counts the steps of the first call and of later ones, in code that was rewritten for it."""

    def __init__(self, step_sites: int) -> None:
        self._step_sites = step_sites

    def warm_up(self, part: Part) -> None:
        """Does nothing, since the first call is the one to count."""

    def read(self, part: Part) -> Steps:
        (session,) = part.sessions
        with session.naming_failures():
            counted = session.page.call(
                "steps", part=part.index, sites=self._step_sites, prepares=part.prepares
            )
        return Steps(**counted)


class _Rewritten(NamedTuple):
    """A workload whose code counts its steps."""

    content: Content
    #: The number of functions and loops in its code.
    step_sites: int
    code_bytes: int


def _is_html(text: bytes) -> bool:
    return text.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<")


def _is_code(name: str) -> bool:
    return Path(name).suffix.lower() in _CODE_SUFFIXES + _SERVED_CODE_SUFFIXES


def _add_counting(texts: Iterable[bytes]) -> tuple[dict[bytes, bytes], int]:
    """Returns each text as it counts its steps, and the number of functions and loops in all."""
    scripts = [text for text in dict.fromkeys(texts) if not text.startswith(WASM_MAGIC)]
    request = [
        {"text": text.decode(errors="surrogateescape"), "is_html": _is_html(text)}
        for text in scripts
    ]
    answer = node_modules.run_tool("steps.cjs", ["acorn"], given=request)
    rewritten = [text.encode(errors="surrogateescape") for text in answer["texts"]]
    return dict(zip(scripts, rewritten, strict=True)), answer["sites"]


@contextmanager
def _rewritten_for_browser(content: Content, site: WebSite) -> Iterator[_Rewritten]:
    """Has the page server send the rewritten texts in place of those that it has sent so far."""
    texts = [text for name, text in site.served().items() if _is_code(name)]
    rewritten, step_sites = _add_counting(texts)
    counting = replace(content, site=Overlay(site, rewritten))
    yield _Rewritten(counting, step_sites, sum(map(len, texts)))


@contextmanager
def _rewritten_for_shell(content: Content, files: Sequence[Path]) -> Iterator[_Rewritten]:
    """Puts the rewritten files into a mirror of the folder that holds all of `files`."""
    texts = {file: file.read_bytes() for file in files if _is_code(file.name)}
    rewritten, step_sites = _add_counting(texts.values())
    copies = {file: rewritten.get(text, text) for file, text in texts.items()}
    entry = dict(content.own or {})
    folder = Path(str(entry["folder"]))
    root = Path(os.path.commonpath([folder, *(file.parent for file in files)]))
    with Tree() as scratch:
        mirror(root, copies, scratch.folder)
        entry["folder"] = str(scratch.folder / folder.relative_to(root))
        yield _Rewritten(replace(content, own=entry), step_sites, sum(map(len, texts.values())))


def count(session: Session, content: Content, subtest: str, on_disk: Sequence[Path]) -> Steps:
    """Counts the steps in a fresh page. `on_disk` has the files that a shell read in the trial."""
    content = replace(content, watchers=[PAGE / "steps.js"])
    if session.arm.engine.is_browser and content.site:
        rewriting = _rewritten_for_browser(content, content.site)
    else:
        files = [Path(os.path.normpath(file)) for file in on_disk]
        rewriting = _rewritten_for_shell(content, files)
    with rewriting as rewritten:
        counter = _StepCounter(rewritten.step_sites)
        try:
            (steps,) = cell.run(counter, [session], rewritten.content, subtest)
        except SessionFailed:
            # Code that checks its own text, as an integrity attribute does, is judged by its
            # times alone.
            steps = Steps()
    return steps._replace(code_bytes=steps.code_bytes + rewritten.code_bytes)
