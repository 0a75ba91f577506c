"""The user's command, which `exec` measures."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Literal

from jitcost.core import defaults, inputs
from jitcost.core.errors import BadInput, LaunchFailure, quoted
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.readings import Reading
from jitcost.harness.page import Page
from jitcost.study.model import CommandSpec
from jitcost.workloads.program import QUOTED_LINES, Program, allowed_cores
from specctl.pipelines import SHELL

_INTERPRETER = re.compile(
    r"(ba|da|z|k)?sh|(python|pypy|perl|ruby|lua|php|node|js|java|tclsh)[\d.]*|jsc|deno|bun|Rscript"
)
#: After one of these options, an interpreter takes its code from elsewhere than a named file.
_INLINE_CODE_OPTIONS = ("-c", "-e", "-m")
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
_PIPEFAIL = re.compile(r"-\w*o\s+pipefail")
#: A timed run is watched only if that takes less than this share of its time.
_NEGLIGIBLE = 0.002

#: Which runs are watched for a failing stage of a pipeline. An extra run goes before each sample.
_Watching = Literal["nothing", "samples", "extra runs"]


def _interpreted_script(spec: CommandSpec) -> str | None:
    """Returns the word that names the first file after an interpreter, if there is one.

    Any other file is data, and --prepare may build even that one.
    """
    if spec.prepare:
        return None
    words = list(dropwhile(lambda word: not _INTERPRETER.fullmatch(Path(word).name), spec.argv))
    for word in words[1:]:
        if word in _INLINE_CODE_OPTIONS:
            break
        if os.path.isfile(Path(spec.directory, word)):
            return word
    return None


def _is_shell(word: str) -> bool:
    return bool(SHELL.fullmatch(Path(word).name))


def _has_shell_shebang(text: str) -> bool:
    first_line = text.partition("\n")[0]
    return first_line.startswith("#!") and any(map(_is_shell, first_line[2:].split()))


def _beginning(file: str | Path) -> str:
    try:
        with open(file, encoding="utf-8", errors="replace") as stream:
            return stream.read(defaults.MAX_FILE_BYTES)
    except OSError:
        return ""


def _find_program(name: str, directory: str) -> str | None:
    return shutil.which(os.path.join(directory, name) if "/" in name else name)


def _given_to_shell(arguments: Sequence[str], directory: str) -> str:
    """Returns a shell's arguments, followed by the text of the first file that they name."""
    for word in arguments:
        file = Path(directory, word)
        if os.path.isfile(file):
            return "\n".join([*arguments, _beginning(file)])
    return "\n".join(arguments)


def _shell_code(argv: Sequence[str], directory: str) -> str:
    """Returns what a command gives to a shell, or the text of the shell script that it runs."""
    for place, word in enumerate(argv):
        if _is_shell(word):
            return _given_to_shell(argv[place + 1 :], directory)
    for word in argv:
        if program := _find_program(word, directory):
            text = _beginning(program)
            if _has_shell_shebang(text):
                return text
    return ""


def hides_failures(argv: Sequence[str], directory: str) -> bool:
    """Tells whether a command may have a pipeline that exits with its last stage's status alone."""
    code = _shell_code(argv, directory)
    return bool(_PIPE.search(code)) and not _PIPEFAIL.search(code)


def _digest(spec: CommandSpec, cores: Sequence[int]) -> str:
    unstated = set() if spec.decimal_mark else {"decimal_mark"}
    text = f"{spec.model_dump_json(exclude=unstated)} {list(cores)}"
    return hashlib.sha256(text.encode()).hexdigest()


def _require_valid_metric(spec: CommandSpec) -> None:
    try:
        re.compile(spec.metric or "", re.M)
    except re.error as error:
        raise BadInput(f"--metric is not a regular expression: {error}.") from None


def _require_first_program(spec: CommandSpec) -> None:
    """Checks the program that runs first. With --prepare, the measured one may not exist yet."""
    name = (spec.prepare or spec.argv)[0]
    if _find_program(name, spec.directory):
        return
    message = f"cannot run {name}: there is no such program, or it is not executable."
    if " " in name:
        message += " Arguments are separate words, with no shell: for one, write sh -c '...'."
    raise BadInput(message)


class Command(Program):
    """Measures a command by its wall time, or by a score that it prints."""

    def __init__(self, spec: CommandSpec | None, cores: Sequence[int]) -> None:
        if not spec:
            raise BadInput("give the command after --, such as: exec -- gzip -k -f data.tar")
        self.cores = allowed_cores(cores)
        _require_valid_metric(spec)
        _require_first_program(spec)
        self._spec = spec
        self.title = shlex.join(spec.argv)
        self.sha256 = _digest(spec, cores)
        self.subtests = [Path(spec.argv[0]).name]
        self.directory = spec.directory
        self.binary = _find_program(spec.argv[0], spec.directory)
        self.whole_metric = "score" if spec.metric else "wall_time"
        if spec.metric:
            self.notes = [f"The score is taken from the output, and {spec.better} is better."]
        self.fingerprint = Fingerprint()
        self.inputs = {}
        if script := _interpreted_script(spec):
            self.fingerprint = Fingerprint([Path(spec.directory, script)])
            self.inputs = {script: self.fingerprint.sha256}
        #: None until the first sample is prepared.
        self._watching: _Watching | None = None

    def _run_preparation(self, page: Page) -> None:
        """Runs --prepare unwatched, since a server that it starts has to outlive it."""
        if self._spec.prepare:
            self.execute(page, self._spec.prepare, spare=True)

    def _check_pipelines(self, page: Page) -> float:
        """Runs the command untimed and watched, and returns the watching's share of its time."""
        outcome = self.execute(page, self._spec.argv, watch=True)
        self._run_preparation(page)
        return float(outcome["watching_ns"] / outcome["wall_ns"])

    def prepare(self, page: Page, subtest: str) -> None:
        is_first = self._watching is None
        if is_first and hides_failures(self._spec.prepare, self.directory):
            self.execute(page, self._spec.prepare, watch=True)
        self._run_preparation(page)
        if is_first:  # Only now does a script exist that --prepare builds.
            self._watching = "nothing"
            if hides_failures(self._spec.argv, self.directory):
                self._watching = "extra runs"
                if self._check_pipelines(page) < _NEGLIGIBLE:
                    self._watching = "samples"
        if self._watching == "extra runs":
            self._check_pipelines(page)

    def _score(self, match: str | None, output: str) -> Reading:
        if match is None:
            last_lines = quoted(output, QUOTED_LINES)
            raise LaunchFailure(f"--metric matches nothing in the output.{last_lines}")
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
        outcome = self.execute(
            page,
            self._spec.argv,
            cpus,
            capture=bool(self._spec.metric),
            pattern=self._spec.metric,
            watch=self._watching == "samples",
        )
        readings = []
        if self._spec.metric:
            readings.append(self._score(outcome["match"], outcome["stdout"] + outcome["stderr"]))
        readings += [
            Reading("wall_time", "ns", outcome["wall_ns"]),
            Reading("cpu_time", "ns", outcome["cpu_ns"]),
            Reading("peak_memory", "bytes", outcome["peak_bytes"]),
        ]
        return readings, 1
