"""Gives a page's code the names of its functions and of their files.

A script of landmarks finds where a build keeps those names.
"""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from jitasm import CaptureError
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import ANONYMOUS, Function, function_of, record_name
from jitasm.live.memory import Memory
from jitasm.naming.calibration import Landmark, calibrate
from jitasm.naming.scripts import Layout
from jitcost.arms.cell import Instrument, Part
from jitcost.arms.session import Session
from jitcost.core.paths import HARNESS, PAGE
from jitcost.engines.recorders import FromMemory, Recorder
from jitcost.harness import source_maps
from jitcost.harness.page import Content, Page
from jitcost.harness.sites import Folder

_SCRIPT = PAGE / "landmarks.js"
CONTENT = Content([_SCRIPT])

_LANDMARK = re.compile(
    r'(?P<eval>eval\)\(")?\(?function (?P<name>\S+)(?P<bracket>\()i\) .* (?P<marker>0x\w+)'
)
_V8_TIER = re.compile(r"\w+:[*+^~]'?")
_CALLS = 30_000
#: The optimiser works on another thread, so its code may take a few tries to arrive.
_TRIES = 4
_PAUSE_SECONDS = 0.03


def _landmarks() -> Iterator[Landmark]:
    lines = _SCRIPT.read_text(encoding="ascii").splitlines()
    for number, text in enumerate(lines, 1):
        match = _LANDMARK.search(text)
        if not match:
            continue
        marker = int(match["marker"], 16)
        name = match["name"].encode().decode("unicode_escape")
        column = match.start("bracket") + 1
        if match["eval"]:
            yield Landmark(marker, name, "> eval", 1, column - match.end("eval"))
        else:
            yield Landmark(marker, name, _SCRIPT.name, number, column)


def find_layout(session: Session) -> Layout | None:
    """Finds where the build keeps the names of its code, in a page that has loaded CONTENT.

    Returns None if the engine names its code itself. Raises CaptureError.
    """
    recorder = session.instance.recorder(session.page)
    if not isinstance(recorder, FromMemory):
        return None
    with Memory(session.page.pid) as memory:
        for _ in range(_TRIES):
            session.page.call("landmarks", count=_CALLS)
            time.sleep(_PAUSE_SECONDS)
            session.page.call("landmarks", count=1)
            try:
                return calibrate(memory, recorder.current(), list(_landmarks()))
            except CaptureError as error:
                failure = error
    raise failure


def recorder(session: Session, layout: Layout | None) -> Recorder:
    """Returns a recorder of the session's page, which names the code by that layout."""
    page_recorder = session.instance.recorder(session.page)
    if isinstance(page_recorder, FromMemory):
        page_recorder.layout = layout
    return page_recorder


def _renamed(name: str, function: Function) -> str:
    """Returns a code object's name with another function in it."""
    if tier := _V8_TIER.match(name):
        return f"{tier[0]}{function.name} {function.file}:{function.line}:{function.column}"
    return record_name(name.partition(":")[0], function)


def _script_name(script: Path) -> str:
    if script.parent == PAGE:
        return HARNESS + script.name
    return script.name


def _script_pattern(addresses: Iterable[str]) -> re.Pattern[str]:
    """Returns a pattern for any of those addresses in a code object's name."""
    longest_first = sorted(addresses, key=len, reverse=True)
    choices = "|".join(map(re.escape, longest_first))
    return re.compile(rf"(?<=[ (])(?:http://127\S+?/\w{{32}}/)?({choices})(?=[ :])")


def _users_file_pattern(content: Content) -> re.Pattern[str]:
    """Returns a pattern for the address of a user's file, whose group is its path in the folder.

    A shell knows that folder by its path, and a page by a URL.
    """
    folders = []
    if content.own and content.own.get("folder"):
        folders.append(str(content.own["folder"]))
    if isinstance(content.site, Folder):
        folders.append(str(content.site.root))
    starts = [r"http://127[\d.:]+(?:/\w{32})?"]
    for folder in folders:
        starts += [rf"(?:file://)?{re.escape(spelling)}" for spelling in (folder, quote(folder))]
    return re.compile(rf"(?<=[ (])(?:{'|'.join(starts)})/(.*?)(?:\?\S*?)?(?=:\d| line \d)")


class Files:
    """Gives a page's scripts lasting names, in place of addresses that differ in every process.

    Where a script has a source map, its functions get the names and places of their sources.
    """

    def __init__(self, page: Page, scripts: Sequence[Path]) -> None:
        harness = [PAGE / "harness.js", *PAGE.glob("host-*")]
        self._paths = {_script_name(script): script for script in [*harness, *scripts]}
        self._names = {page.address(script): name for name, script in self._paths.items()}
        self._script_address = _script_pattern(self._names)
        self._users_address = _users_file_pattern(page.content)
        self._users_files: set[str] = set()
        site = page.content.site
        self._maps = source_maps.of_site(site) if site else None

    def _name_of_users_file(self, match: re.Match[str]) -> str:
        name = unquote(match[1]) or "index.html"
        self._users_files.add(name)
        return name

    def _short(self, name: str) -> str:
        name = self._script_address.sub(lambda match: self._names[match[1]], name)
        return self._users_address.sub(self._name_of_users_file, name)

    def shortened(self, blobs: Sequence[Blob]) -> list[Blob]:
        """Returns that code with lasting names."""
        names = {name: self._short(name) for name in {blob.name for blob in blobs}}
        users_functions = {}
        for name, short in names.items():
            function = function_of(short)
            if function and function.file in self._users_files:
                users_functions[name] = function
        if self._maps:
            originals = self._maps.originals(set(users_functions.values()))
            for name, function in users_functions.items():
                if originals[function] != function:
                    names[name] = _renamed(names[name], originals[function])
        return [blob._replace(name=names[blob.name]) for blob in blobs]

    def place(self, file: str, line: int, column: int) -> Function | None:
        """Returns a place in a script as `shortened` would give it, as a nameless function."""
        name = record_name("Ion", Function(ANONYMOUS, file, line, column))
        [blob] = self.shortened([Blob(name, 0, b"")])
        return function_of(blob.name)

    def text(self, name: str) -> str | None:
        """Returns the source of a file that `shortened` has named, where it can be had."""
        if name in self._paths:
            return self._paths[name].read_text(encoding="utf-8", errors="replace")
        return self._maps.text(name) if self._maps else None


class CodeReader(Instrument[list[Blob]]):
    """Reads the named code that the warm-up has left in a cell's only page."""

    def __init__(self, layout: Layout | None) -> None:
        self._layout = layout

    def open(self, session: Session, content: Content, task: str) -> None:
        session.open(content, task)
        session.instance.keep_code(session.page)
        self._recorder = recorder(session, self._layout)
        self._files = Files(session.page, content.scripts)

    def read(self, part: Part) -> list[Blob]:
        with part.sessions[0].naming_failures():
            return self._files.shortened(self._recorder.current())
