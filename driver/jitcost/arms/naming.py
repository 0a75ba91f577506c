"""Gives a page's code the names of its functions: the canary that finds where a build keeps them, and their files."""

import re
import time
from collections.abc import Iterator, Sequence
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
_TRIES, _PAUSE_SECONDS = 4, 0.03


def _landmarks() -> Iterator[Landmark]:
    for number, text in enumerate(_SCRIPT.read_text(encoding="ascii").splitlines(), 1):
        if match := _LANDMARK.search(text):
            marker, name = int(match["marker"], 16), match["name"].encode().decode("unicode_escape")
            if match["eval"]:
                yield Landmark(
                    marker, name, "> eval", 1, match.start("bracket") - match.end("eval") + 1
                )
            else:
                yield Landmark(marker, name, _SCRIPT.name, number, match.start("bracket") + 1)


def find_layout(session: Session) -> Layout | None:
    """In a page that has loaded CONTENT. None if the engine names its code itself. Raises CaptureError."""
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
    found = session.instance.recorder(session.page)
    if isinstance(found, FromMemory):
        found.layout = layout
    return found


def _renamed(name: str, function: Function) -> str:
    """Returns a code object's name with another function in it."""
    if tier := _V8_TIER.match(name):
        return f"{tier[0]}{function.name} {function.file}:{function.line}:{function.column}"
    return record_name(name.partition(":")[0], function)


class Files:
    """A page knows its scripts by addresses that differ in every process. This gives them names that do not.

    Where a script has a source map, its functions get the names and places of their sources.
    """

    def __init__(self, page: Page, scripts: Sequence[Path]) -> None:
        own = [PAGE / "harness.js", *PAGE.glob("host-*")]
        self._paths = {
            HARNESS * (script.parent == PAGE) + script.name: script for script in [*own, *scripts]
        }
        self._names = {page.address(script): name for name, script in self._paths.items()}
        addresses = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<=[ (])(?:http://127\S+?/\w{{32}}/)?({addresses})(?=[ :])")
        # The user's own files are named from their folder, which a shell and a page each know by an address.
        root = site.root if isinstance(site := page.content.site, Folder) else None
        folders = [str(each) for each in ((page.content.own or {}).get("folder"), root) if each]
        self._maps = source_maps.of_site(site) if site else None
        self._own_files: set[str] = set()
        starts = [
            r"http://127[\d.:]+(?:/\w{32})?",
            *(
                rf"(?:file://)?{re.escape(spell(each))}"
                for each in folders
                for spell in (str, quote)
            ),
        ]
        self._own = re.compile(rf"(?<=[ (])(?:{'|'.join(starts)})/(.*?)(?:\?\S*?)?(?=:\d| line \d)")

    def _own_name(self, match: re.Match[str]) -> str:
        name = unquote(match[1]) or "index.html"
        self._own_files.add(name)
        return name

    def _short(self, name: str) -> str:
        return self._own.sub(
            self._own_name, self._pattern.sub(lambda match: self._names[match[1]], name)
        )

    def shortened(self, blobs: Sequence[Blob]) -> list[Blob]:
        names = {name: self._short(name) for name in {blob.name for blob in blobs}}
        found = {name: function_of(short) for name, short in names.items()}
        functions = {
            name: each for name, each in found.items() if each and each.file in self._own_files
        }
        originals = self._maps.originals(set(functions.values())) if self._maps else {}
        for name, function in functions.items():
            if (original := originals.get(function, function)) != function:
                names[name] = _renamed(names[name], original)
        return [blob._replace(name=names[blob.name]) for blob in blobs]

    def place(self, file: str, line: int, column: int) -> Function | None:
        """Returns a place in a script as `shortened` would give it, as a function without a name."""
        [blob] = self.shortened(
            [Blob(record_name("Ion", Function(ANONYMOUS, file, line, column)), 0, b"")]
        )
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
        self._recorder, self._files = (
            recorder(session, self._layout),
            Files(session.page, content.scripts),
        )

    def read(self, part: Part) -> list[Blob]:
        with part.sessions[0].naming_failures():
            return self._files.shortened(self._recorder.current())
