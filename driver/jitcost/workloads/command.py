"""The user's command, for `exec`."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from jitcost.core import inputs
from jitcost.core.errors import BadInput, LaunchFailure, quoted
from jitcost.core.readings import Reading
from jitcost.harness.page import Page
from jitcost.study.model import CommandSpec
from jitcost.workloads.program import Program


def allowed_cores(counts: Sequence[int]) -> Sequence[int | None]:
    if counts and max(counts) > (have := len(os.sched_getaffinity(0))):
        raise BadInput(f"--cores asks for {max(counts)}, and this process may use {have}.")
    return list(dict.fromkeys(counts)) or [None]


class Command(Program):
    def __init__(self, spec: CommandSpec | None, cores: Sequence[int]) -> None:
        if not spec:
            raise BadInput("give the command after --, such as: exec -- gzip -k -f data.tar")
        self._spec = spec
        self.title = shlex.join(spec.argv)
        self.sha256 = hashlib.sha256(f"{spec.model_dump_json()} {list(cores)}".encode()).hexdigest()
        self.subtests = [Path(spec.argv[0]).name]
        self.cores, self.directory = allowed_cores(cores), spec.directory
        self.whole_metric = "score" if spec.metric else "wall_time"
        try:
            self._pattern = re.compile(spec.metric, re.M) if spec.metric else None
        except re.error as error:
            raise BadInput(f"--metric is not a regular expression: {error}.") from None
        if not self._find(first := (spec.prepare or spec.argv)[0]):
            hint = " Arguments are separate words, with no shell: for one, write sh -c '...'." * (" " in first)
            raise BadInput(f"cannot run {first}: there is no such program, or it is not executable.{hint}")
        self.notes = [f"The score is taken from the output, and {spec.better} is better."] * bool(spec.metric)
        self.binary = self._find(spec.argv[0])

    def _find(self, program: str) -> str | None:
        return shutil.which(os.path.join(self.directory, program) if "/" in program else program)

    def prepare(self, page: Page, subtest: str) -> None:
        if self._spec.prepare:
            self.execute(page, self._spec.prepare)

    def _score(self, pattern: re.Pattern[str], outputs: Sequence[str]) -> Reading:
        matches = next((found for output in outputs if (found := list(pattern.finditer(output)))), None)
        if not matches:
            ending = quoted("".join(outputs), 10)
            raise LaunchFailure(f"--metric matches nothing in the output.{ending}")
        try:
            value = inputs.number(matches[-1][1 if pattern.groups else 0] or "")
        except ValueError as error:
            raise LaunchFailure(f"--metric: {error}. Put the number in the pattern's first group.") from None
        return Reading("score", "points", value, self._spec.better)

    def run_once(self, page: Page, subtest: str, cpus: Sequence[int]) -> tuple[list[Reading], int]:
        done = self.execute(page, self._spec.argv, cpus, capture=bool(self._pattern))
        score = [self._score(self._pattern, [done["stdout"], done["stderr"]])] if self._pattern else []
        return [
            *score,
            Reading("wall_time", "ns", done["wall_ns"]),
            Reading("cpu_time", "ns", done["cpu_ns"]),
            Reading("peak_memory", "bytes", done["peak_bytes"]),
        ], 1
