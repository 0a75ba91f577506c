"""A user's own function. docs/workloads.md gives the contract."""

from collections.abc import Sequence
from pathlib import Path

from jitcost.core import inputs
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.paths import PAGE
from jitcost.harness.page import Content
from jitcost.workloads import trial
from jitcost.workloads.base import Opener, Workload, choose_subtests

_MAX_BYTES = 64 << 20


class Script(Workload):
    def __init__(self, argument: str, subtests: Sequence[str]) -> None:
        self._file = Path(argument)
        self.title = self._file.name
        inputs.read_text(self._file, _MAX_BYTES)
        self.fingerprint = Fingerprint([self._file])
        self.sha256 = self.fingerprint.sha256
        self.subtests = choose_subtests(subtests, [self._file.stem])

    def content(self, subtests: Sequence[str]) -> Content:
        return Content([self._file, PAGE / "script.js"])

    def label(self, subtest: str) -> str:
        return self._file.name

    def replicates(self, subtest: str) -> int:
        """With one subtest, launching would otherwise take most of a round."""
        return 3

    def try_on(self, engine: str, opened: Opener) -> None:
        with opened(self.content(self.subtests)) as page:
            try:
                page.load(self.content(self.subtests).scripts)
                page.call("parts", subtest=self.subtests[0])
            except LaunchFailure as failure:
                raise BadInput(
                    f"{self._file} does not run in {engine}: {failure}. It has to be a classic script, "
                    "without import or require, that defines a global function run() with no parameters."
                ) from None
            try:
                page.call("setup", part=0)
                found = trial.batches(page)
                page.call("teardown", part=0)
                empty = trial.is_empty(page, found)
            except LaunchFailure as failure:
                raise BadInput(f"{self._file} failed a trial in {engine}: {failure}.") from None
        if empty:
            raise BadInput(
                f"run() in {self._file} takes no longer than an empty function in {engine}, so it has no cost to "
                "measure. The JIT removes work whose result is unused: return it. If the work runs out after some "
                "calls, make it anew in each. If it is only tiny, repeat it inside run()."
            )
        self.doubts = [*self.doubts, *(f"In {engine}, run() in {self.title} {doubt}" for doubt in trial.doubts(found))]
