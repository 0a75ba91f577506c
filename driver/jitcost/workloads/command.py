"""The user's command, which `exec` measures."""

import copy
import hashlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Literal, Self

from jitcost.arms.session import Session
from jitcost.core import defaults, inputs
from jitcost.core.errors import BadInput, LaunchFailure, Unverified, quoted
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.readings import Reading
from jitcost.engines.base import Settings
from jitcost.engines.native import CommandSettings
from jitcost.harness.page import Page
from jitcost.study.model import ArmSpec, CommandSpec, Study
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


def _interpreted_script(argv: Sequence[str], directory: str) -> str | None:
    """Returns the word that names the first file after an interpreter. Any other file is data."""
    words = list(dropwhile(lambda word: not _INTERPRETER.fullmatch(Path(word).name), argv))
    for word in words[1:]:
        if word in _INLINE_CODE_OPTIONS:
            break
        if os.path.isfile(Path(directory, word)):
            return word
    return None


def _commands_of(spec: CommandSpec, arms: Sequence[ArmSpec]) -> list[list[str]]:
    """Returns every command that a study measures or checks with."""
    commands = [spec.argv]
    for arm in arms:
        commands += [arm.argv, arm.check]
    return [argv for argv in commands if argv]


def _scripts_of(spec: CommandSpec, arms: Sequence[ArmSpec]) -> list[str]:
    scripts = (_interpreted_script(argv, spec.directory) for argv in _commands_of(spec, arms))
    return list(dict.fromkeys(filter(None, scripts)))


def relative_programs(study: Study) -> list[str]:
    """Returns the programs and scripts that a study's commands name by a relative path."""
    if not study.command:
        return []
    programs = [argv[0] for argv in _commands_of(study.command, study.arms) if "/" in argv[0]]
    names = [*programs, *_scripts_of(study.command, study.arms)]
    return [name for name in names if not os.path.isabs(name)]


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


def _on_own_path(argv: Sequence[str], directory: str, variables: Mapping[str, str]) -> list[str]:
    """Gives a command the path of its program, where the variables have a PATH to find it by."""
    if not argv or "PATH" not in variables or "/" in argv[0]:
        return list(argv)
    folders = [os.path.join(directory, folder) for folder in variables["PATH"].split(os.pathsep)]
    program = shutil.which(argv[0], path=os.pathsep.join(folders))
    # One that is missing there must not be taken from jitcost's own PATH.
    return [program or os.path.join(folders[0], argv[0]), *argv[1:]]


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


def _digest(spec: CommandSpec, cores: Sequence[int], arms: Sequence[ArmSpec]) -> str:
    unstated = set() if spec.decimal_mark else {"decimal_mark"}
    text = f"{spec.model_dump_json(exclude=unstated)} {list(cores)}"
    for arm in arms:
        if arm.argv:
            text += json.dumps([arm.name, arm.argv])
    return hashlib.sha256(text.encode()).hexdigest()


def _require_valid_metric(spec: CommandSpec) -> None:
    try:
        re.compile(spec.metric or "", re.M)
    except re.error as error:
        raise BadInput(f"--metric is not a regular expression: {error}.") from None


def _require_program(name: str, directory: str) -> None:
    if _find_program(name, directory):
        return
    message = f"cannot run {name}: there is no such program, or it is not executable."
    if " " in name:
        message += (
            " The command runs without a shell, so give each argument as a separate word, or "
            "write sh -c '...'."
        )
    raise BadInput(message)


class Command(Program):
    """Measures a command by its wall time, or by a score that it prints."""

    def __init__(
        self, spec: CommandSpec | None, cores: Sequence[int], arms: Sequence[ArmSpec] = ()
    ) -> None:
        """Any of the `arms` may have a command of its own, in place of that in `spec`."""
        have_own_commands = any(arm.argv for arm in arms)
        if not spec or not (spec.argv or have_own_commands):
            raise BadInput("give the command after --, such as: exec -- gzip -k -f data.tar")
        self.cores = allowed_cores(cores)
        _require_valid_metric(spec)
        self._spec = spec
        if have_own_commands:
            self.title = "each arm's own command"
            self.subtests = ["command"]
        else:
            self.title = shlex.join(spec.argv)
            self.subtests = [Path(spec.argv[0]).name]
        self.sha256 = _digest(spec, cores, arms)
        self.directory = spec.directory
        self.whole_metric = "score" if spec.metric else "wall_time"
        if spec.metric:
            self.notes = [f"The score is taken from the output, and {spec.better} is better."]
        # With --prepare, even a script may be built anew for each sample.
        scripts = [] if spec.prepare else _scripts_of(spec, arms)
        files = {script: Path(spec.directory, script) for script in scripts}
        self.fingerprint = Fingerprint(files.values())
        self.inputs = {script: Fingerprint([file]).sha256 for script, file in files.items()}
        self._of_arms: dict[str, Self] = {}
        self.adopt(CommandSettings())

    @classmethod
    def of_study(cls, study: Study) -> Self:
        """Returns a study's command, and refuses one that no arm would run."""
        arms = [arm for arm in study.arms if not arm.control]
        runs_only_own = arms and all(arm.argv for arm in arms) and not study.select
        if runs_only_own and study.command and study.command.argv:
            raise BadInput(
                f"no arm would run {study.command.argv[0]}, because every arm has its own argv, "
                "which replaces the whole command. "
                "Leave out the study's command, or the argv of an arm."
            )
        return cls(study.command, study.cores, study.arms)

    def adopt(self, settings: CommandSettings) -> Self:
        """Takes on all that may differ between arms, and returns itself."""
        self.variables = dict(settings.env)
        self.argv = _on_own_path(settings.argv or self._spec.argv, self.directory, settings.env)
        self._check = _on_own_path(settings.check, self.directory, settings.env)
        self._preparation = _on_own_path(self._spec.prepare, self.directory, settings.env)
        self.binary = _find_program(self.argv[0], self.directory) if self.argv else None
        #: None until the first sample is prepared.
        self._watching: _Watching | None = None
        return self

    def for_arm(self, settings: Settings) -> Self:
        assert isinstance(settings, CommandSettings)
        key = json.dumps([settings.argv, settings.env, settings.check])
        if key not in self._of_arms:
            self._of_arms[key] = copy.copy(self).adopt(settings)
        return self._of_arms[key]

    def runs_the_same_as(self, other: Self) -> bool:
        return (self.argv, self.variables) == (other.argv, other.variables)

    def require_programs(self, arm: str) -> None:
        """Refuses an arm whose programs are missing. With --prepare, only that one has to exist."""
        if not self.argv:
            raise BadInput(
                f"arm {arm} has no command. Give it argv, or give the study a command after --."
            )
        commands = [self._preparation] if self._preparation else [self.argv, self._check]
        for argv in filter(None, commands):
            _require_program(argv[0], self.directory)

    def verify(self, session: Session) -> None:
        """Runs the arm's check, once in each launch."""
        if not self._check or "check" in session.observed:
            return
        self._run_preparation(session.page)  # It may build what the check looks at.
        watch = hides_failures(self._check, self.directory)
        try:
            self.execute(session.page, self._check, watch=watch)
        except LaunchFailure as failure:
            session.observed["check"] = "failed"
            raise Unverified(
                f"arm {session.arm.name} failed verification, so it is not measured. "
                f"Its check command failed: {failure}"
            ) from None
        session.observed["check"] = "passed"

    def _run_preparation(self, page: Page) -> None:
        """Runs --prepare unwatched, since a server that it starts has to outlive it."""
        if self._preparation:
            self.execute(page, self._preparation, spare=True)

    def _check_pipelines(self, page: Page) -> float:
        """Runs the command untimed and watched, and returns the watching's share of its time."""
        outcome = self.execute(page, self.argv, watch=True)
        self._run_preparation(page)
        return float(outcome["watching_ns"] / outcome["wall_ns"])

    def prepare(self, page: Page, subtest: str) -> None:
        is_first = self._watching is None
        if is_first and hides_failures(self._preparation, self.directory):
            self.execute(page, self._preparation, watch=True)
        self._run_preparation(page)
        if is_first:  # Only now does a script exist that --prepare builds.
            self._watching = "nothing"
            if hides_failures(self.argv, self.directory):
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
                f'--metric found "{match}", where the comma could separate thousands or be a '
                "decimal mark. Give --decimal-mark point if it separates thousands, or "
                "--decimal-mark comma if it is the decimal mark."
            ) from None
        except ValueError as error:
            raise LaunchFailure(
                f"--metric: {error}. Put the number in the pattern's first group."
            ) from None
        return Reading("score", "points", value, self._spec.better)

    def run_once(self, page: Page, subtest: str, cpus: Sequence[int]) -> tuple[list[Reading], int]:
        outcome = self.execute(
            page,
            self.argv,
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
