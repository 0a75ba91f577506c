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
from typing import Any, Literal

from jitcost.core import defaults, inputs
from jitcost.core.errors import BadInput, LaunchFailure, Unverified, quoted
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.readings import Reading
from jitcost.harness.page import Content, Page
from jitcost.setup.python_env import users_environment
from jitcost.study.model import CommandSpec
from jitcost.workloads.base import Workload
from specctl import status
from specctl.pipelines import SHELL


def _ending(exit_code: int) -> str:
    if exit_code > 0:
        return f"exited with {exit_code}"
    return f"was killed ({signal.strsignal(-exit_code)})"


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
        self,
        page: Page,
        argv: Sequence[str],
        cpus: Sequence[int] = (),
        *,
        capture: bool = False,
        **more: object,
    ) -> dict[str, Any]:
        """A program that fails, or that leaves its speculation state, gives no sample."""
        terms = {
            "env": users_environment(),
            "cwd": self.directory,
            "cpus": list(cpus),
            "capture": capture,
        }
        done: dict[str, Any] = page.call("run", argv=list(argv), **terms, **more)
        self.left_processes = bool(done["leftovers"])
        said = quoted(done["stderr"].strip(), 10)
        if done.get("untraceable"):
            raise BadInput(
                "a pipeline hides the failures of its stages, and this machine forbids the ptrace by which "
                "jitcost sees them. Run it with bash -o pipefail."
            )
        if done["exit"]:
            raise LaunchFailure(f"{argv[0]} {_ending(done['exit'])}.{said}")
        if done.get("failed_stage"):
            stage, code = done["failed_stage"]
            raise LaunchFailure(
                f"in a pipeline of {argv[0]}, {stage} {_ending(code)}. "
                f"If that stage may fail, write it as {{ ... || true; }}.{said}"
            )
        ended, started = status.parse(done["status"]), status.of_thread(page.pid)
        for name in ("ssbd", "stibp"):
            if getattr(ended, name) != getattr(started, name):
                before, after = getattr(started, f"{name}_text"), getattr(ended, f"{name}_text")
                raise Unverified(
                    f'{argv[0]} changed its own {name} state: wanted "{before}", observed "{after}".'
                )
        return done


_INTERPRETER = re.compile(
    r"(ba|da|z|k)?sh|(python|pypy|perl|ruby|lua|php|node|js|java|tclsh)[\d.]*|jsc|deno|bun|Rscript"
)
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
#: A timed run is watched only if that takes less than this share of its time.
_NEGLIGIBLE = 0.002


def allowed_cores(counts: Sequence[int]) -> Sequence[int | None]:
    if counts and max(counts) > (have := len(os.sched_getaffinity(0))):
        raise BadInput(f"--cores asks for {max(counts)}, and this process may use {have}.")
    return list(dict.fromkeys(counts)) or [None]


def _script(spec: CommandSpec) -> dict[str, Path]:
    """The first file after an interpreter. Any other is data, and --prepare may build even that one."""
    words = list(dropwhile(lambda word: not _INTERPRETER.fullmatch(Path(word).name), spec.argv))[1:]
    own = takewhile(lambda word: word not in ("-c", "-e", "-m"), [] if spec.prepare else words)
    return dict(
        islice(
            ((word, file) for word in own if os.path.isfile(file := Path(spec.directory, word))), 1
        )
    )


def _is_shell(word: str) -> bool:
    return bool(SHELL.fullmatch(Path(word).name))


def _beginning(file: str | Path) -> str:
    try:
        with open(file, encoding="utf-8", errors="replace") as stream:
            return stream.read(defaults.MAX_FILE_BYTES)
    except OSError:
        return ""


def _shell_script(argv: Sequence[str], directory: str) -> str:
    """Returns the words that a command gives to a shell, or the text of the shell script that it runs."""
    for place, word in enumerate(argv):
        if _is_shell(word):
            words = argv[place + 1 :]
            files = [
                Path(directory, each) for each in words if os.path.isfile(Path(directory, each))
            ]
            return "\n".join([*words, *map(_beginning, files[:1])])
    for word in argv:
        if program := _find_program(word, directory):
            text = _beginning(program)
            if text.startswith("#!") and any(map(_is_shell, text.partition("\n")[0][2:].split())):
                return text
    return ""


def _find_program(name: str, directory: str) -> str | None:
    return shutil.which(os.path.join(directory, name) if "/" in name else name)


def hides_failures(argv: Sequence[str], directory: str) -> bool:
    """Tells whether it may have a pipeline, which exits with the status of its last stage alone."""
    script = _shell_script(argv, directory)
    return bool(_PIPE.search(script)) and not re.search(r"-\w*o\s+pipefail", script)


class Command(Program):
    def __init__(self, spec: CommandSpec | None, cores: Sequence[int]) -> None:
        if not spec:
            raise BadInput("give the command after --, such as: exec -- gzip -k -f data.tar")
        self._spec = spec
        self.title = shlex.join(spec.argv)
        unstated = set() if spec.decimal_mark else {"decimal_mark"}
        self.sha256 = hashlib.sha256(
            f"{spec.model_dump_json(exclude=unstated)} {list(cores)}".encode()
        ).hexdigest()
        self.subtests = [Path(spec.argv[0]).name]
        self.cores, self.directory = allowed_cores(cores), spec.directory
        self.whole_metric = "score" if spec.metric else "wall_time"
        try:
            self._pattern = re.compile(spec.metric, re.M) if spec.metric else None
        except re.error as error:
            raise BadInput(f"--metric is not a regular expression: {error}.") from None
        if not _find_program(first := (spec.prepare or spec.argv)[0], spec.directory):
            hint = " Arguments are separate words, with no shell: for one, write sh -c '...'." * (
                " " in first
            )
            raise BadInput(
                f"cannot run {first}: there is no such program, or it is not executable.{hint}"
            )
        scripts = _script(spec)
        self.fingerprint = Fingerprint(scripts.values())
        self.inputs = {word: Fingerprint([file]).sha256 for word, file in scripts.items()}
        self.notes = [f"The score is taken from the output, and {spec.better} is better."] * bool(
            spec.metric
        )
        #: These runs are watched for a failing stage. An extra one goes before each sample.
        self._watching: Literal["nothing", "samples", "extra runs"] | None = None
        self.binary = _find_program(spec.argv[0], spec.directory)

    def _run_preparation(self, page: Page) -> None:
        """It is not watched, since a server that it starts has to outlive it."""
        if self._spec.prepare:
            self.execute(page, self._spec.prepare, spare=True)

    def _check_pipelines(self, page: Page) -> float:
        """Runs the command untimed and watched. Returns the share of its time that the watching took."""
        done = self.execute(page, self._spec.argv, watch=True)
        self._run_preparation(page)
        return float(done["watching_ns"] / done["wall_ns"])

    def prepare(self, page: Page, subtest: str) -> None:
        if self._watching is None and hides_failures(self._spec.prepare, self.directory):
            self.execute(page, self._spec.prepare, watch=True)
        self._run_preparation(page)
        if self._watching is None:  # Only now does a script exist that --prepare builds.
            self._watching = "nothing"
            if hides_failures(self._spec.argv, self.directory):
                self._watching = "extra runs"
                if self._check_pipelines(page) < _NEGLIGIBLE:
                    self._watching = "samples"
        if self._watching == "extra runs":
            self._check_pipelines(page)

    def _score(self, match: str | None, ending: str) -> Reading:
        if match is None:
            raise LaunchFailure(f"--metric matches nothing in the output.{quoted(ending, 10)}")
        try:
            value = inputs.number(match, self._spec.decimal_mark)
        except inputs.Ambiguous:
            raise BadInput(
                f'--metric found "{match}", whose comma may group thousands or begin a fraction. '
                "Give --decimal-mark point for the first, or --decimal-mark comma for the second."
            ) from None
        except ValueError as error:
            raise LaunchFailure(
                f"--metric: {error}. Put the number in the pattern's first group."
            ) from None
        return Reading("score", "points", value, self._spec.better)

    def run_once(self, page: Page, subtest: str, cpus: Sequence[int]) -> tuple[list[Reading], int]:
        done = self.execute(
            page,
            self._spec.argv,
            cpus,
            capture=bool(self._pattern),
            pattern=self._spec.metric,
            watch=self._watching == "samples",
        )
        score = (
            [self._score(done["match"], done["stdout"] + done["stderr"])] if self._pattern else []
        )
        return [
            *score,
            Reading("wall_time", "ns", done["wall_ns"]),
            Reading("cpu_time", "ns", done["cpu_ns"]),
            Reading("peak_memory", "bytes", done["peak_bytes"]),
        ], 1
