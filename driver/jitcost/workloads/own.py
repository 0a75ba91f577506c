"""A user's own code, in any of its forms. docs/workloads.md gives the contract."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from jitcost.arms import cell
from jitcost.arms.session import Session, SessionFailed
from jitcost.core.errors import BadInput
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.paths import PAGE
from jitcost.harness.page import Content, Exited
from jitcost.harness.sites import DevelopmentServer, Folder
from jitcost.setup import polyfills
from jitcost.workloads import first_call
from jitcost.workloads.base import Launcher, Workload, cause_of, choose_subtests
from jitcost.workloads.own_trial import OwnTrial
from jitcost.workloads.sources import Source
from jitstats.warnings import Notice
from jitstats.warnings.workloads import NEVER_CALLED

_NO_WORK = (
    "run() in {title} takes no longer than an empty function in {engine}, so there is nothing to "
    "measure. The JIT removes work whose result is unused, so return the result. "
    "If the work runs out after some calls, create new work in each call. "
    "If the work is just very small, repeat it inside run()."
)
_NO_ENTRY = (
    "{title} defines no global function run() and no class Benchmark, and in {engine} evaluating "
    "it takes no longer than parsing it. Put the code to measure in a function called run()."
)
_ONLY_AT_FIRST = (
    "run() in {title} does {excess:,.0f} times as much work in its first call as in later ones. "
    "Only the later calls would be measured, and they may just look up a cached result or sort "
    "input that is already sorted. Make fresh input inside run(). "
    "If the first call only sets things up, move that work into setup()."
)
_NOT_EXPORTED = (
    "{title} does not export its {name}(), so that function would never be called. Export it."
)
_EXITS = (
    "\nTo measure a whole program from its start to its exit, use exec: npm run exec -- -- COMMAND"
)
_EVALUATED = (
    "{title} has no run() function, so each iteration compiles and evaluates the whole file again."
)
_POLYFILLED = (
    "{engine} has no {names}, so jitcost supplies polyfills. "
    "If run() calls a polyfill, the polyfill's JavaScript is measured too."
)
#: What engines say of a web API that no polyfill here stands in for.
_MISSING_WEB_API = re.compile(
    r"ReferenceError: (?:Can't find variable: )?(window|self|document|navigator|crypto|Worker|Blob|"
    r"structuredClone|queueMicrotask|(?:set|clear)(?:Timeout|Interval))\b"
)
#: A function at the top level of a file. Its name is in one of the two groups.
_TOP_LEVEL_FUNCTION = re.compile(
    r"^(?:async )?function (\w+)|^(?:const|let|var) (\w+) = (?:async )?(?:function|\(.*\) =>)", re.M
)
#: Only so many functions of a file are looked at, and only so many are warned of.
_MOST_FUNCTIONS = 200
_MOST_WARNINGS = 3
#: The harness calls these functions too, if it can see them.
_HOOKS = ("setup", "check", "teardown")
#: A cell calls the user's function at least this often.
_LEAST_CALLS = 4
#: With one subtest and one cell of it, launching would take most of a round.
_CELLS_PER_ROUND = 3


def _never_called(text: str) -> list[str]:
    """Returns the top-level functions whose names appear nowhere but in their definitions."""
    definitions = _TOP_LEVEL_FUNCTION.findall(text)[:_MOST_FUNCTIONS]
    names = [declared or assigned for declared, assigned in definitions]
    return [name for name in names if len(re.findall(rf"\b{name}\b", text)) == 1]


def _is_foreign(file: Path) -> bool:
    """Tells whether a file belongs to the kernel or the harness, and so not to the workload."""
    return any(file.is_relative_to(folder) for folder in ("/proc", "/sys", PAGE))


class Own(Workload):
    """Measures the function run(), or the class Benchmark, of a user's code."""

    def __init__(self, source: Source, subtests: Sequence[str]) -> None:
        self._source = source
        self.title = source.title
        self.needs_browser = source.page is not None
        self.subtests = choose_subtests(subtests, [source.subtest])
        #: The time of a call in the slowest engine that was tried.
        self._call_seconds = 0.0
        #: The user's files that are known to be loaded, the entry first.
        self._files: list[Path] = []
        self._add_to_fingerprint(source.files)

    def _is_staged(self, file: Path) -> bool:
        stage = self._source.stage
        return stage is not None and file.is_relative_to(stage.folder.resolve())

    def _add_to_fingerprint(self, loaded: Iterable[Path]) -> None:
        resolved = [file.resolve() for file in loaded if file.is_file()]
        users = [file for file in resolved if not self._is_staged(file) and not _is_foreign(file)]
        self._files = list(dict.fromkeys([*self._files, *users]))
        self.fingerprint.require_unchanged()
        # The entry comes first, and the rest in an order that does not depend on the engine.
        self.fingerprint = Fingerprint([*self._files[:1], *sorted(self._files[1:])])
        self.sha256 = self._digest()

    def _digest(self) -> str | None:
        source = self._source
        if isinstance(source.site, DevelopmentServer):
            of_files = source.site.sha256
        else:
            of_files = self.fingerprint.sha256
        # The same files do other work for another query, export or argument.
        query = re.sub(r"^[^?#]*", "", source.page or "")
        asked = [query, source.entry.get("export"), source.entry.get("arguments")]
        if not any(asked):
            return of_files
        return hashlib.sha256(f"{of_files}{asked}".encode()).hexdigest()

    def content(self, subtests: Sequence[str]) -> Content:
        source = self._source
        scripts = [PAGE / "script.js", PAGE / "forms.js"]
        if source.entry["form"] not in ("page", "wasm"):
            scripts += [polyfills.script(), PAGE / "web-apis.js"]
        return Content(
            scripts,
            source.site,
            source.page,
            source.entry,
            self.threaded,
            isolated=isinstance(source.site, Folder),
            renders=source.page is not None,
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
        return _CELLS_PER_ROUND

    def cell_seconds(self, subtest: str) -> float:
        return max(super().cell_seconds(subtest), _LEAST_CALLS * self._call_seconds)

    def _served_files(self) -> list[Path]:
        site = self._source.site
        return list(site.loaded.values()) if isinstance(site, Folder) else []

    def require_unchanged(self) -> None:
        """Checks the known files, and from now on also any that a page has asked for since."""
        self.fingerprint.require_unchanged()
        self.fingerprint.watch(self._served_files())

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes = [*self.notes, note]

    def _warn(self, warning: Notice) -> None:
        if warning not in self.warnings:
            self.warnings = [*self.warnings, warning]

    def _check_uncalled_functions(self, is_evaluated: bool) -> None:
        """Points out the functions that the user may think are called, or measured."""
        is_module = self._source.entry["form"] == "module"
        if not is_module and not is_evaluated:
            return
        uncalled = _never_called(self._source.files[0].read_text(encoding="utf-8"))
        hooks = [name for name in uncalled if name in _HOOKS]
        if is_module and hooks:
            raise BadInput(_NOT_EXPORTED.format(title=self.title, name=hooks[0]))
        if is_evaluated:
            for name in uncalled[:_MOST_WARNINGS]:
                self._warn(NEVER_CALLED(name=name, title=self.title))

    def _require_lasting_work(
        self, session: Session, trial: OwnTrial, read_by_shell: Sequence[Path]
    ) -> None:
        """Refuses work that only the first call does."""
        if not first_call.is_in_doubt(trial.first_seconds, trial.later_seconds):
            return
        files = [*self._source.on_disk, *read_by_shell]
        on_disk = [file for file in files if file.is_file() and not _is_foreign(file)]
        steps = first_call.count(session, self.content(self.subtests), self.subtests[0], on_disk)
        if excess := first_call.excess(trial.first_seconds, trial.later_seconds, steps):
            raise BadInput(_ONLY_AT_FIRST.format(title=self.title, excess=excess))

    def _try(self, session: Session) -> None:
        engine = session.arm.engine.title
        trial = OwnTrial(self.title, cold=self.cold, threaded=self.threaded)
        watchers = [PAGE / "timers.js", PAGE / "clocks.js"]
        content = replace(self.content(self.subtests), watchers=watchers)
        does_work = all(cell.run(trial, [session], content, self.subtests[0]))
        self.threaded = trial.threaded
        self._call_seconds = max(self._call_seconds, trial.last_seconds)
        for warning in trial.warnings:
            self._warn(warning)

        used = session.page.call("used")
        read_by_shell = [Path(name) for name in used["files"]]
        self._add_to_fingerprint([*read_by_shell, *self._served_files()])
        if not does_work:
            message = _NO_ENTRY if trial.is_evaluated else _NO_WORK
            raise BadInput(message.format(title=self.title, engine=engine))
        if trial.is_evaluated:
            self._note(_EVALUATED.format(title=self.title))
        if used["polyfills"]:
            names = ", ".join(sorted(used["polyfills"]))
            self._note(_POLYFILLED.format(engine=engine, names=names))
        self._check_uncalled_functions(trial.is_evaluated)
        if not self.cold:  # In a cold study, the first call is the one that is measured.
            self._require_lasting_work(session, trial, read_by_shell)

    def _explain_failure(self, session: Session, failure: SessionFailed) -> str:
        """Says that the code does not run, with the engine's words and the likely cause."""
        engine = session.arm.engine
        message = f"{self.title} does not run in {engine.title}: {cause_of(failure)}"
        if isinstance(failure.cause, Exited):
            return message + session.instance.last_words() + _EXITS
        if self._source.needs_node:
            return f"{message}. {self._source.needs_node[0]}."
        missing_api = _MISSING_WEB_API.search(message)
        if missing_api and not engine.is_browser:
            advice = "use --browser firefox or --browser chromium"
            return f"{message}. A shell has no {missing_api[1]}: {advice}."
        return f"{message}."

    def try_on(self, launch: Launcher) -> None:
        with launch() as session:
            try:
                with session.naming_failures():
                    self._try(session)
            except SessionFailed as failure:
                raise BadInput(self._explain_failure(session, failure)) from None
