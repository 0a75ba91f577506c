"""Native programs, of which each sample is one run: what `exec` and `micro` share, and the user's command."""

import hashlib
import os
import re
import shlex
import shutil
import signal
from abc import abstractmethod
from collections.abc import Sequence
from itertools import dropwhile, islice, takewhile
from pathlib import Path
from typing import Any

from jitcost.core import inputs
from jitcost.core.errors import BadInput, LaunchFailure, Unverified, quoted
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.readings import Reading
from jitcost.harness.page import Content, Page
from jitcost.setup.python_env import users_environment
from jitcost.study.model import CommandSpec
from jitcost.workloads.base import Workload
from specctl import status


class Program(Workload):
    protocols = ("sequential",)

    #: The measured program, unless --prepare has yet to build it.
    binary: str | None
    directory = "/"
    #: Whether the last run left processes running.
    left_processes = False

    def content(self, subtests: Sequence[str]) -> Content:
        return Content()

    def prepare(self, page: Page, subtest: str) -> None:
        """Whatever goes before a sample, untimed."""

    @abstractmethod
    def run_once(self, page: Page, subtest: str, cpus: Sequence[int]) -> tuple[list[Reading], int]:
        """The readings for one unit of work, and how many units were done."""

    def execute(
        self, page: Page, argv: Sequence[str], cpus: Sequence[int] = (), *, capture: bool = False, **more: object
    ) -> dict[str, Any]:
        """A program that fails, or that leaves its speculation state, gives no sample."""
        terms = {"env": users_environment(), "cwd": self.directory, "cpus": list(cpus), "capture": capture}
        done: dict[str, Any] = page.call("run", argv=list(argv), **terms, **more)
        self.left_processes = bool(done["leftovers"])
        if code := done["exit"]:
            ending = f"exited with {code}" if code > 0 else f"was killed ({signal.strsignal(-code)})"
            said = quoted(done["stderr"].strip(), 10)
            raise LaunchFailure(f"{argv[0]} {ending}.{said}")
        ended, started = status.parse(done["status"]), status.of_thread(page.pid)
        for name in ("ssbd", "stibp"):
            if getattr(ended, name) != getattr(started, name):
                before, after = getattr(started, f"{name}_text"), getattr(ended, f"{name}_text")
                raise Unverified(f'{argv[0]} changed its own {name} state: wanted "{before}", observed "{after}".')
        return done


_INTERPRETER = re.compile(
    r"(ba|da|z|k)?sh|(python|pypy|perl|ruby|lua|php|node|js|java|tclsh)[\d.]*|jsc|deno|bun|Rscript"
)
_PIPELINE = "If an early part of this pipeline fails, its failure is timed as a run. Use bash -o pipefail -c '...'."


def allowed_cores(counts: Sequence[int]) -> Sequence[int | None]:
    if counts and max(counts) > (have := len(os.sched_getaffinity(0))):
        raise BadInput(f"--cores asks for {max(counts)}, and this process may use {have}.")
    return list(dict.fromkeys(counts)) or [None]


def _script(spec: CommandSpec) -> dict[str, Path]:
    """The first file after an interpreter. Any other is data, and --prepare may build even that one."""
    words = list(dropwhile(lambda word: not _INTERPRETER.fullmatch(Path(word).name), spec.argv))[1:]
    own = takewhile(lambda word: word not in ("-c", "-e", "-m"), [] if spec.prepare else words)
    return dict(islice(((word, file) for word in own if os.path.isfile(file := Path(spec.directory, word))), 1))


def _hides_failures(argv: Sequence[str]) -> bool:
    """A pipeline exits with the status of its last part."""
    shell = bool(re.fullmatch(r"(ba|da|z|k)?sh", Path(argv[0]).name))
    return shell and "pipefail" not in shlex.join(argv) and any(re.search(r"(?<!\|)\|(?!\|)", word) for word in argv)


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
        scripts = _script(spec)
        self.fingerprint = Fingerprint(scripts.values())
        self.inputs = {word: Fingerprint([file]).sha256 for word, file in scripts.items()}
        self.notes = [f"The score is taken from the output, and {spec.better} is better."] * bool(spec.metric)
        self.warnings = [_PIPELINE] if _hides_failures(spec.argv) else []
        self.binary = self._find(spec.argv[0])

    def _find(self, program: str) -> str | None:
        return shutil.which(os.path.join(self.directory, program) if "/" in program else program)

    def prepare(self, page: Page, subtest: str) -> None:
        if self._spec.prepare:
            self.execute(page, self._spec.prepare, spare=True)

    def _score(self, match: str | None, ending: str) -> Reading:
        if match is None:
            raise LaunchFailure(f"--metric matches nothing in the output.{quoted(ending, 10)}")
        try:
            value = inputs.number(match)
        except ValueError as error:
            raise LaunchFailure(f"--metric: {error}. Put the number in the pattern's first group.") from None
        return Reading("score", "points", value, self._spec.better)

    def run_once(self, page: Page, subtest: str, cpus: Sequence[int]) -> tuple[list[Reading], int]:
        done = self.execute(page, self._spec.argv, cpus, capture=bool(self._pattern), pattern=self._spec.metric)
        score = [self._score(done["match"], done["stdout"] + done["stderr"])] if self._pattern else []
        return [
            *score,
            Reading("wall_time", "ns", done["wall_ns"]),
            Reading("cpu_time", "ns", done["cpu_ns"]),
            Reading("peak_memory", "bytes", done["peak_bytes"]),
        ], 1
