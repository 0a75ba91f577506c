"""A user's own code, in any of its forms. docs/workloads.md gives the contract."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.paths import PAGE
from jitcost.harness.page import Content, Page
from jitcost.harness.sites import DevelopmentServer, Folder
from jitcost.workloads import trial
from jitcost.workloads.base import Opener, Workload, choose_subtests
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
_AMBIGUOUS = "The workload has both run() and a class Benchmark. Only run() is measured; rename it if it is a helper."
#: A cell calls it at least this often.
_LEAST_CALLS = 4


def _never_called(text: str) -> list[str]:
    names = re.findall(
        r"^(?:async )?function (\w+)|^(?:const|let|var) (\w+) = (?:async )?(?:function|\(.*\) =>)", text, re.M
    )
    return [name for name in map("".join, names[:200]) if len(re.findall(rf"\b{name}\b", text)) == 1]


class Own(Workload):
    def __init__(self, source: Source, subtests: Sequence[str]) -> None:
        self._source, self.title = source, source.title
        self.needs_browser = source.page is not None
        self.subtests = choose_subtests(subtests, [source.subtest])
        self._call_seconds = 0.0
        self._files: dict[Path, None] = {}
        self._cover(source.files)

    def _cover(self, loaded: Iterable[Path]) -> None:
        """The entry comes first, and the rest in an order that does not depend on the engine."""
        source, stage = self._source, Path(self._source.stage.name).resolve() if self._source.stage else None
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
        return Content(
            scripts, source.site, source.page, source.entry, self.threaded, isolated=isinstance(source.site, Folder)
        )

    def label(self, subtest: str) -> str:
        return self.title

    def replicates(self, subtest: str) -> int:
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

    def _try(self, engine: str, page: Page) -> None:
        page.fill(self.content(self.subtests))
        evaluated, ambiguous = page.result["evaluated"], page.result["ambiguous"]
        page.call("parts", subtest=self.subtests[0])
        page.call("setup", part=0)
        first, found = trial.first_call(page), trial.batches(page)
        used = page.call("used")
        if used["workers"] and trial.stays_busy(page):
            raise BadInput(_UNAWAITED.format(self.title))
        self.threaded |= bool(used["workers"]) or trial.is_mostly_elsewhere(found)
        found = [batch._replace(thread=batch.process) for batch in found] if self.threaded else found
        is_empty = trial.is_empty(page, found, threaded=self.threaded, costly=evaluated)
        page.call("teardown", part=0)
        self._cover([*map(Path, page.call("used")["files"]), *self._loaded()])
        if is_empty:
            raise BadInput((_NO_ENTRY if evaluated else _NO_WORK).format(self.title, engine))
        self._call_seconds = max(self._call_seconds, found[-1].thread)
        self.doubts = [
            *self.doubts,
            *(f"In {engine}, run() in {self.title} {doubt}" for doubt in trial.doubts(found, first)),
        ]
        if evaluated:
            self.notes = [f"{self.title} has no entry point, so each call evaluates it anew, and compiles it too."]
        self.doubts = list(dict.fromkeys([*self.doubts, *self._overlooked(evaluated), *[_AMBIGUOUS] * ambiguous]))

    def _overlooked(self, evaluated: bool) -> list[str]:
        """Functions that the user may think are measured, or called."""
        is_module = self._source.entry["form"] == "module"
        unused = _never_called(self._source.files[0].read_text(encoding="utf-8")) if evaluated or is_module else []
        if hidden := [name for name in unused if name in ("setup", "check", "teardown") and is_module]:
            raise BadInput(f"{self.title} does not export its {hidden[0]}(), so that would never be called. Export it.")
        doubt = "Nothing calls {}() in {}, so it is not measured. If it should be, name it run()."
        return [doubt.format(name, self.title) for name in unused[:3] if evaluated]

    def try_on(self, engine: str, opened: Opener) -> None:
        try:
            with opened(self.content(self.subtests)) as page:
                self._try(engine, page)
        except LaunchFailure as failure:
            likely = "".join(f" {each}." for each in self._source.needs_node[:1])
            cause = re.sub(r'^"\w+" failed with (Error: )?', "", str(failure)).rstrip(".")
            raise BadInput(f"{self.title} does not run in {engine}: {cause}.{likely}") from None
