"""A user's own code, in any of its forms. docs/workloads.md gives the contract."""

import hashlib
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from jitcost.arms import cell
from jitcost.arms.cell import Instrument, Part
from jitcost.arms.session import Session, SessionFailed
from jitcost.core.errors import BadInput
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.paths import PAGE
from jitcost.harness.page import Content, Exited
from jitcost.harness.sites import DevelopmentServer, Folder
from jitcost.setup import polyfills
from jitcost.workloads import first_call, trial
from jitcost.workloads.base import Launcher, Workload, cause_of, choose_subtests
from jitcost.workloads.sources import Source
from jitstats.warnings import Notice
from jitstats.warnings.workloads import MOSTLY_WAITS, NEVER_CALLED

_NO_WORK = (
    "run() in {} takes no longer than an empty function in {}, so it has no cost to measure. The JIT removes work "
    "whose result is unused: return it. If the work runs out after some calls, make it anew in each. If it is only "
    "tiny, repeat it inside run()."
)
_NO_ENTRY = (
    "{} defines no global function run() and no class Benchmark, and in {} evaluating it takes no longer than parsing "
    "it. Name the function that is to be measured run()."
)
_UNAWAITED = (
    "the Workers of {} go on working after run() has returned, so a call's time would not be that of its work. "
    "Have run() return a promise that waits for their answer, and let no Worker spin."
)
_LEFT_TO_TIMERS = (
    "the work of {} goes on after the call has returned, in a timer, an animation frame or a message, and would not "
    "be measured. Have run() do that work itself, or return a promise that waits for it."
)
_BOUND_BY_THE_CLOCK = (
    "run() in {} works for a fixed time, as benchmark.js and tinybench do, so a slower engine would only do less. "
    "Make run() the function that is repeated in that time."
)
_TOO_SHORT = (
    "runIteration() in {} is too short to be timed apart from prepareForNextIteration(). Repeat its work inside it, "
    "until it takes a millisecond or more."
)
_EXITS = (
    "\nTo measure a whole program from its start to its exit, use exec: npm run exec -- -- COMMAND"
)
_ONLY_AT_FIRST = (
    "run() in {} does {:,.0f} times as much work in its first call as in later ones, so only the rest would be "
    "measured, such as a lookup in a cache, or a pass over input that is already sorted. Make fresh input inside "
    "run(). If the first call only sets things up, move that into setup()."
)
_GROWS = {
    trial.Growth.TIME: (
        "run() in {} keeps getting slower in {}, so its cost would depend on how long it is measured. Its work has "
        "to be the same in every call: reset what it grows."
    ),
    trial.Growth.MEMORY: (
        "run() in {} keeps hundreds of MiB more every second in {}, so the garbage collector's work would grow "
        "until the memory runs out. Release what each call keeps."
    ),
}
_AMBIGUOUS = (
    "{} has both run() and a class Benchmark, and only one can be measured. Rename the other."
)
_POLYFILLED = (
    "{} has no {}, so polyfills stand in. Where run() calls one, its JavaScript is measured too."
)
#: What engines say of a web API that no polyfill here stands in for.
_MISSING_WEB_API = re.compile(
    r"ReferenceError: (?:Can't find variable: )?(window|self|document|navigator|crypto|Worker|Blob|"
    r"structuredClone|queueMicrotask|(?:set|clear)(?:Timeout|Interval))\b"
)
#: A cell calls it at least this often.
_LEAST_CALLS = 4


def _never_called(text: str) -> list[str]:
    names = re.findall(
        r"^(?:async )?function (\w+)|^(?:const|let|var) (\w+) = (?:async )?(?:function|\(.*\) =>)",
        text,
        re.M,
    )
    return [
        name for name in map("".join, names[:200]) if len(re.findall(rf"\b{name}\b", text)) == 1
    ]


def _is_foreign(file: Path) -> bool:
    """Tells whether a file that was read is the kernel's or the harness's, and so no part of the workload."""
    return any(file.is_relative_to(folder) for folder in ("/proc", "/sys", PAGE))


class Own(Workload, Instrument[bool]):
    """It is its own instrument in the trial, which finds out whether there is work to measure."""

    def __init__(self, source: Source, subtests: Sequence[str]) -> None:
        self._source, self.title = source, source.title
        self.needs_browser = source.page is not None
        self.subtests = choose_subtests(subtests, [source.subtest])
        self._call_seconds = 0.0
        self._files: dict[Path, None] = {}
        self._cover(source.files)

    def _cover(self, loaded: Iterable[Path]) -> None:
        """The entry comes first, and the rest in an order that does not depend on the engine."""
        source = self._source
        for file in (file.resolve() for file in loaded if file.is_file()):
            is_staged = source.stage is not None and file.is_relative_to(
                source.stage.folder.resolve()
            )
            if not is_staged and not _is_foreign(file):
                self._files[file] = None
        files = list(self._files)
        self.fingerprint.require_unchanged()
        self.fingerprint = Fingerprint([*files[:1], *sorted(files[1:])])
        self.sha256 = (
            source.site.sha256
            if isinstance(source.site, DevelopmentServer)
            else self.fingerprint.sha256
        )
        # The same files do other work for another query, export or argument.
        asked = [
            re.sub(r"^[^?#]*", "", source.page or ""),
            source.entry.get("export"),
            source.entry.get("arguments"),
        ]
        if any(asked):
            self.sha256 = hashlib.sha256(f"{self.sha256}{asked}".encode()).hexdigest()

    def content(self, subtests: Sequence[str]) -> Content:
        source = self._source
        scripts = [PAGE / "script.js", PAGE / "forms.js"]
        if source.entry["form"] not in ("page", "wasm"):
            scripts += [polyfills.script(), PAGE / "web-apis.js"]
        isolated = isinstance(source.site, Folder)
        is_page = source.page is not None
        return Content(
            scripts,
            source.site,
            source.page,
            source.entry,
            self.threaded,
            isolated=isolated,
            renders=is_page,
        )

    def may_use_wasm(self) -> bool:
        if isinstance(self._source.site, DevelopmentServer):  # Its files are not on this disk.
            return True
        return any(
            file.suffix == ".wasm" or b"WebAssembly" in file.read_bytes() for file in self._files
        )

    def label(self, subtest: str) -> str:
        return self.title

    def replicates(self, subtest: str) -> float:
        """With one subtest, launching would otherwise take most of a round."""
        return 3

    def cell_seconds(self, subtest: str) -> float:
        return max(super().cell_seconds(subtest), _LEAST_CALLS * self._call_seconds)

    def _loaded(self) -> list[Path]:
        return list(site.loaded.values()) if isinstance(site := self._source.site, Folder) else []

    def require_unchanged(self) -> None:
        """A file that a page first asks for in the study is held to that from then on."""
        self.fingerprint.require_unchanged()
        self.fingerprint.watch(self._loaded())

    def open(self, session: Session, content: Content, task: str) -> None:
        session.open(content, task)
        self._evaluated = session.page.result["evaluated"]
        if session.page.result["ambiguous"]:
            raise BadInput(_AMBIGUOUS.format(self.title))

    def warm_up(self, part: Part) -> None:
        """The trial looks at the first calls too."""

    def read(self, part: Part) -> bool:
        """Tries the function, and tells whether it does any work."""
        (session,) = part.sessions
        page, engine = session.page, session.arm.engine.title
        part.prepare()
        first = trial.first_call(page)
        left_seconds = trial.seconds_left_to_callbacks(page, first)
        if math.isinf(left_seconds):  # Many calls would bury the page in callbacks.
            raise BadInput(_LEFT_TO_TIMERS.format(self.title))
        found = trial.batches(page)
        has_workers = bool(page.call("used")["workers"])
        if has_workers and trial.stays_busy(page):
            raise BadInput(_UNAWAITED.format(self.title))
        self.threaded |= has_workers or trial.is_mostly_elsewhere(found)
        if self.threaded:
            found = [batch._replace(thread=batch.process) for batch in found]
        if trial.is_much_left(left_seconds, trial.later_seconds(found)):
            raise BadInput(_LEFT_TO_TIMERS.format(self.title))
        if trial.ends_by_the_clock(page, found[-1]) or trial.follows_the_clock(page, found[-1]):
            raise BadInput(_BOUND_BY_THE_CLOCK.format(self.title))
        if part.prepares and trial.is_too_short_alone(page):
            raise BadInput(_TOO_SHORT.format(self.title))
        self._call_seconds = max(self._call_seconds, found[-1].thread)
        self._first_seconds = first.thread
        self._later_seconds = trial.later_seconds(found)
        if trial.is_empty(page, found, threaded=self.threaded, costly=self._evaluated):
            return False
        if not self.cold and (growth := trial.growth(page, found)):
            raise BadInput(_GROWS[growth].format(self.title, engine))
        if share := trial.share_on_cpu_if_waiting(found):
            self._warn([MOSTLY_WAITS(engine=engine, title=self.title, share=round(share, 3))])
        return True

    def _require_lasting_work(self, session: Session, read: Sequence[Path]) -> None:
        """Refuses work that only the first call does. `read` has the files that a shell read."""
        if not first_call.is_in_doubt(self._first_seconds, self._later_seconds):
            return
        on_disk = [
            file
            for file in (*self._source.on_disk, *read)
            if file.is_file() and not _is_foreign(file)
        ]
        steps = first_call.count(session, self.content(self.subtests), self.subtests[0], on_disk)
        if excess := first_call.excess(self._first_seconds, self._later_seconds, steps):
            raise BadInput(_ONLY_AT_FIRST.format(self.title, excess))

    def _note(self, note: str) -> None:
        self.notes = list(dict.fromkeys([*self.notes, note]))

    def _warn(self, warnings: Iterable[Notice]) -> None:
        self.warnings = [*self.warnings, *(each for each in warnings if each not in self.warnings)]

    def _try(self, session: Session) -> None:
        content = replace(
            self.content(self.subtests), watchers=[PAGE / "timers.js", PAGE / "clocks.js"]
        )
        does_work = all(cell.run(self, [session], content, self.subtests[0]))
        used = session.page.call("used")
        read = [Path(name) for name in used["files"]]
        self._cover([*read, *self._loaded()])
        if not does_work:
            raise BadInput(
                (_NO_ENTRY if self._evaluated else _NO_WORK).format(
                    self.title, session.arm.engine.title
                )
            )
        if self._evaluated:
            self._note(
                f"{self.title} has no entry point, so each call evaluates it anew, and compiles it too."
            )
        if used["polyfills"]:
            self._note(
                _POLYFILLED.format(session.arm.engine.title, ", ".join(sorted(used["polyfills"])))
            )
        self._warn(self._overlooked(self._evaluated))
        if not self.cold:  # There the first call is the one that is measured.
            self._require_lasting_work(session, read)

    def _overlooked(self, evaluated: bool) -> list[Notice]:
        """Names the functions that the user may think are measured, or called."""
        is_module = self._source.entry["form"] == "module"
        unused = (
            _never_called(self._source.files[0].read_text(encoding="utf-8"))
            if evaluated or is_module
            else []
        )
        if hidden := [
            name for name in unused if name in ("setup", "check", "teardown") and is_module
        ]:
            raise BadInput(
                f"{self.title} does not export its {hidden[0]}(), so that would never be called. Export it."
            )
        return [NEVER_CALLED(name=name, title=self.title) for name in unused[:3] if evaluated]

    def try_on(self, launch: Launcher) -> None:
        with launch() as session:
            try:
                with session.naming_failures():
                    self._try(session)
            except SessionFailed as failure:
                said = (
                    f"{self.title} does not run in {session.arm.engine.title}: {cause_of(failure)}"
                )
                if isinstance(failure.cause, Exited):
                    raise BadInput(said + session.instance.last_words() + _EXITS) from None
                likely = "".join(f" {each}." for each in self._source.needs_node[:1])
                if (
                    not likely
                    and not session.arm.engine.is_browser
                    and (api := _MISSING_WEB_API.search(said))
                ):
                    likely = (
                        f" A shell has no {api[1]}: use --browser firefox or --browser chromium."
                    )
                raise BadInput(f"{said}.{likely}") from None
