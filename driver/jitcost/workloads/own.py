"""A user's own code, in any of its forms. docs/workloads.md gives the contract."""

import hashlib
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
from jitcost.workloads import trial
from jitcost.workloads.base import Launcher, Workload, cause_of, choose_subtests
from jitcost.workloads.sources import Source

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
_EXITS = "\nTo measure a whole program from its start to its exit, use exec: npm run exec -- -- COMMAND"
_AMBIGUOUS = "The workload has both run() and a class Benchmark. Only run() is measured; rename it if it is a helper."
#: A cell calls it at least this often.
_LEAST_CALLS = 4


def _never_called(text: str) -> list[str]:
    names = re.findall(
        r"^(?:async )?function (\w+)|^(?:const|let|var) (\w+) = (?:async )?(?:function|\(.*\) =>)", text, re.M
    )
    return [name for name in map("".join, names[:200]) if len(re.findall(rf"\b{name}\b", text)) == 1]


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
        source, stage = self._source, self._source.stage.folder.resolve() if self._source.stage else None
        real = (file.resolve() for file in loaded if file.is_file())
        others = [Path("/proc"), Path("/sys"), PAGE, *filter(None, [stage])]
        self._files |= dict.fromkeys(file for file in real if not any(map(file.is_relative_to, others)))
        files = list(self._files)
        self.fingerprint.require_unchanged()
        self.fingerprint = Fingerprint([*files[:1], *sorted(files[1:])])
        self.sha256 = source.site.sha256 if isinstance(source.site, DevelopmentServer) else self.fingerprint.sha256
        # The same files do other work for another query, export or argument.
        asked = [re.sub(r"^[^?#]*", "", source.page or ""), source.entry.get("export"), source.entry.get("arguments")]
        if any(asked):
            self.sha256 = hashlib.sha256(f"{self.sha256}{asked}".encode()).hexdigest()

    def content(self, subtests: Sequence[str]) -> Content:
        source = self._source
        scripts = [PAGE / "script.js", PAGE / "forms.js"]
        isolated = isinstance(source.site, Folder)
        is_page = source.page is not None
        return Content(
            scripts, source.site, source.page, source.entry, self.threaded, isolated=isolated, renders=is_page
        )

    def may_use_wasm(self) -> bool:
        if isinstance(self._source.site, DevelopmentServer):  # Its files are not on this disk.
            return True
        return any(file.suffix == ".wasm" or b"WebAssembly" in file.read_bytes() for file in self._files)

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
        self._evaluated, self._ambiguous = session.page.result["evaluated"], session.page.result["ambiguous"]

    def warm_up(self, part: Part) -> None:
        """The trial looks at the first calls too."""

    def read(self, part: Part) -> bool:
        """Tries the function, and tells whether it does any work."""
        (session,) = part.sessions
        page, engine = session.page, session.arm.engine.title
        part.prepare()
        first = trial.first_call(page)
        if trial.leaves_work(page, first):
            raise BadInput(_LEFT_TO_TIMERS.format(self.title))
        found = trial.batches(page)
        has_workers = bool(page.call("used")["workers"])
        if has_workers and trial.stays_busy(page):
            raise BadInput(_UNAWAITED.format(self.title))
        self.threaded |= has_workers or trial.is_mostly_elsewhere(found)
        if self.threaded:
            found = [batch._replace(thread=batch.process) for batch in found]
        if trial.follows_the_clock(page, found[-1]):
            raise BadInput(_BOUND_BY_THE_CLOCK.format(self.title))
        if part.prepares and trial.is_too_short_alone(page):
            raise BadInput(_TOO_SHORT.format(self.title))
        self._call_seconds = max(self._call_seconds, found[-1].thread)
        self._warn(f"In {engine}, run() in {self.title} {each}" for each in trial.warnings(found, first))
        return not trial.is_empty(page, found, threaded=self.threaded, costly=self._evaluated)

    def _warn(self, warnings: Iterable[str]) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *warnings]))

    def _try(self, session: Session) -> None:
        content = self.content(self.subtests)
        content = replace(content, scripts=[*content.scripts, PAGE / "timers.js"])
        does_work = all(cell.run(self, [session], content, self.subtests[0]))
        self._cover([*map(Path, session.page.call("used")["files"]), *self._loaded()])
        if not does_work:
            raise BadInput((_NO_ENTRY if self._evaluated else _NO_WORK).format(self.title, session.arm.engine.title))
        if self._evaluated:
            self.notes = [f"{self.title} has no entry point, so each call evaluates it anew, and compiles it too."]
        self._warn(self._overlooked(self._evaluated))
        if self._ambiguous:
            self._warn([_AMBIGUOUS])

    def _overlooked(self, evaluated: bool) -> list[str]:
        """Names the functions that the user may think are measured, or called."""
        is_module = self._source.entry["form"] == "module"
        unused = _never_called(self._source.files[0].read_text(encoding="utf-8")) if evaluated or is_module else []
        if hidden := [name for name in unused if name in ("setup", "check", "teardown") and is_module]:
            raise BadInput(f"{self.title} does not export its {hidden[0]}(), so that would never be called. Export it.")
        warning = "Nothing calls {}() in {}, so it is not measured. If it should be, name it run()."
        return [warning.format(name, self.title) for name in unused[:3] if evaluated]

    def try_on(self, launch: Launcher) -> None:
        with launch() as session:
            try:
                with session.naming_failures():
                    self._try(session)
            except SessionFailed as failure:
                said = f"{self.title} does not run in {session.arm.engine.title}: {cause_of(failure)}"
                if isinstance(failure.cause, Exited):
                    raise BadInput(said + session.instance.last_words() + _EXITS) from None
                likely = "".join(f" {each}." for each in self._source.needs_node[:1])
                raise BadInput(f"{said}.{likely}") from None
