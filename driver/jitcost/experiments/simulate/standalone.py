"""Makes a folder that runs a subtest without jitcost, for an execution-driven simulator."""

import json
import shlex
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput, JitcostError, LaunchFailure, quoted
from jitcost.core.paths import PAGE
from jitcost.engines import jit_options
from jitcost.engines.base import Settings
from jitcost.engines.spidermonkey import SpiderMonkeyInstance
from jitcost.experiments.capture.document import file_name
from jitcost.experiments.capture.instrumented import InstrumentedPage
from jitcost.experiments.simulate import portable
from jitcost.harness.page import Command, Content
from jitcost.harness.programs import ask
from jitcost.harness.sites import Folder
from jitcost.study.mitigations import every_mitigation
from jitcost.workloads.base import Workload
from jitstats.store.files import attach
from specctl.tree import Tree

_SHELL_HOST = PAGE / "host-shell.js"
_HARNESS_FILES = [PAGE / "harness.js", PAGE / "standalone.js", _SHELL_HOST]
#: The last line of a run that succeeded. standalone.js prints it.
_FINISHED = "jitcost: finished"
_LINES_IN_MESSAGE = 4
_README = """\
Each NAME.sh runs {subtest} in one arm of jitcost, with {title} {version} and without AVX.
The folder holds the shell, its libraries and the workload, and can be moved to any x86-64 Linux.
The shell is a copy of the one with the fingerprint {sha256}.

    sh all-jit.sh              runs it natively
    sh all-jit.sh COMMAND...   runs it under COMMAND, with this folder as the working directory

A run checks the arm's settings, warms up, runs the warm iterations, and checks their result.
It prints "jitcost-mark:begin" before the warm iterations and "jitcost-mark:end" after them.
harness/standalone.js prints both. Put a simulator's own hooks there if it has any.
A run that succeeds ends with "{finished}". One that fails says why, and exits with 1.
"""
_SCRIPT = """\
#!/bin/sh
CDPATH= cd -- "$(dirname -- "$0")" || exit
# A copy may have lost its permissions.
for file in {shell_folder}/*; do [ -x "$file" ] || chmod +x "$file" || exit; done
# Any such variable that is not the arm's own would change the engine.
unset $(env | grep -oE '^({prefixes})[A-Za-z0-9_]*')
exec env {variables} "$@" {command}
"""


class _PortableInstance(SpiderMonkeyInstance):
    """The shell, libraries, flags and variables of a folder, with the driver's own commands."""

    def __init__(self, shell: portable.PortableShell, settings: Settings, timeout: float) -> None:
        super().__init__(shell.root / shell.program, settings, timeout)
        self._root = shell.root

    def command(self) -> Sequence[str | Path]:
        return ["env", "--chdir", self._root, *super().command()]


def _settings(arm: Arm) -> Settings:
    """Returns the settings that an arm has in the folder."""
    return arm.settings.plus(Settings(flags=["--no-avx"]))


def _verify(arm: Arm) -> None:
    """Raises Unverified unless the arm is in force as the folder will run it."""
    shell = portable.shell_of(arm.engine)
    instance = _PortableInstance(shell, _settings(arm), arm.engine.timeout)
    wanted = {**arm.wanted, "program": str(instance.binary.resolve())}
    session = Session(replace(arm, settings=instance.settings, wanted=wanted), instance)
    with closing(instance):
        try:
            session.start()
            session.open(Content(), "a blank page")
        except LaunchFailure as failure:
            raise BadInput(
                f"the copy of {arm.engine.binary} for --standalone does not run with --no-avx: "
                f"{failure}{instance.last_words()}"
            ) from None


def _require_only_engine_mitigations(arm: Arm) -> None:
    of_kernel = sorted(name for name in arm.mitigations if every_mitigation()[name] == "os")
    if of_kernel:
        raise BadInput(
            f"a standalone folder cannot set {of_kernel[0]}, which the arm {arm.name} has. "
            "Choose --arms that have only the engine's mitigations."
        )


def require_possible(arms: Sequence[Arm], workload: Workload) -> None:
    """Raises BadInput unless the arms and the workload can run without jitcost.

    It also verifies each arm in the configuration that the folder will have.
    """
    if any(arm.engine.page_argument != _SHELL_HOST.name for arm in arms):
        raise BadInput(
            "--standalone needs an engine that runs by itself. Add --browser spidermonkey."
        )
    entry = workload.content(workload.subtests).own
    if entry and entry.get("form") not in ("script", "commonjs", "wasm"):
        raise BadInput(
            "--standalone takes Octane, a script or a wasm file. "
            "Bundle your workload into one script."
        )
    for arm in arms:
        _require_only_engine_mitigations(arm)
        _verify(arm)


def _user_files(content: Content, workload: Workload) -> dict[str, Path]:
    """Returns the user's files, by their names in the folder."""
    if not isinstance(content.site, Folder):
        return {}
    root = content.site.root.resolve()
    by_name = {}
    for file in workload.fingerprint.files():
        if not file.is_relative_to(root):
            raise BadInput(
                f"--standalone copies the workload's folder, and {file} lies outside it. "
                "Move it in."
            )
        by_name[f"workload/{file.relative_to(root).as_posix()}"] = file
    return by_name


def _by_name(scripts: Sequence[Path]) -> dict[str, Path]:
    """Returns scripts of the harness and of a suite, by their names in the folder."""
    by_name = {}
    for script in scripts:
        folder = "harness" if script.parent == PAGE else "workload"
        by_name[f"{folder}/{script.name}"] = script
    return by_name


def _warm_up_steps(page: InstrumentedPage, part: int, warm_iterations: int) -> list[int]:
    """Returns the iterations of each of a part's runs before those that were traced."""
    steps = [iterations for index, iterations in page.runs if index == part]
    traced = 0
    while traced < warm_iterations:
        traced += steps.pop()
    return steps


def _commands(
    subtest: str,
    content: Content,
    scripts: Sequence[str],
    page: InstrumentedPage,
    iterations: Sequence[int],
) -> list[Command]:
    """Returns the commands that repeat a page's runs.

    All parts are warmed up first, so that one pair of marks holds the traced iterations of all.
    """
    commands: list[Command] = [{"op": "verify"}, {"op": "load", "files": scripts}]
    if content.own:
        commands.append({"op": "enter", **content.own, "folder": "./workload"})
    commands.append({"op": "keepCode"})
    commands.append({"op": "parts", "subtest": subtest})
    for part, warm in enumerate(iterations):
        commands.append({"op": "setup", "part": part})
        for count in _warm_up_steps(page, part, warm):
            commands.append({"op": "run", "part": part, "iterations": count})
    commands.append({"op": "begin"})
    for part, warm in enumerate(iterations):
        commands.append({"op": "run", "part": part, "iterations": warm})
    commands.append({"op": "end"})
    for part in range(len(iterations)):
        commands.append({"op": "teardown", "part": part})
    commands.append({"op": "finish"})
    return commands


def _wanted_script(arm: Arm) -> str:
    """Returns the script that tells standalone.js what to check at the start of each run."""
    options = {}
    if arm.engine.reports_options:
        for mitigation in jit_options.CATALOGUE.values():
            if mitigation.observed in arm.wanted:
                options[mitigation.option] = arm.wanted[mitigation.observed]
    collector = {
        key.removeprefix(jit_options.GC): value
        for key, value in arm.wanted.items()
        if key.startswith(jit_options.GC)
    }
    wanted = {"options": options, "variables": dict(arm.settings.env), "collector": collector}
    return f"jitcost.wanted = {json.dumps(wanted, indent=2)};\n"


def _arm_files(arm: Arm) -> dict[str, bytes]:
    """Returns an arm's script, the state that it checks, and its shell."""
    shell = portable.shell_of(arm.engine)
    settings = _settings(arm)
    name = file_name(arm.name)
    wanted_file = f"arms/{name}.js"
    harness, *hosts = _by_name(_HARNESS_FILES)
    command = [str(shell.program), *settings.flags]
    for file in [harness, wanted_file, *hosts]:
        command += ["-f", file]
    variables = {"LANG": "C.UTF-8", **settings.env}
    script = _SCRIPT.format(
        shell_folder=shell.program.parent,
        prefixes="|".join(arm.engine.variables),
        variables=shlex.join(f"{variable}={value}" for variable, value in variables.items()),
        command=shlex.join(command),
    )
    contents = {f"{name}.sh": script.encode(), wanted_file: _wanted_script(arm).encode()}
    return contents | {path: file.read_bytes() for path, file in shell.files().items()}


def _require_working(contents: dict[str, bytes], arms: Sequence[Arm], timeout: float) -> None:
    """Runs each arm's script once, in a copy of the folder."""
    with Tree() as scratch:
        attach(scratch.folder, contents)
        for arm in arms:
            printed, errors = ask(["sh", scratch.folder / f"{file_name(arm.name)}.sh"], timeout)
            if _FINISHED not in printed.splitlines():
                raise JitcostError(
                    f"the standalone folder does not run in the arm {arm.name}:"
                    f"{quoted(errors.strip(), _LINES_IN_MESSAGE)}\n"
                    "Keep all that the workload reads in its folder, or leave out --standalone."
                )


def files(
    workload: Workload,
    subtest: str,
    arms: Sequence[Arm],
    page: InstrumentedPage,
    iterations: Sequence[int],
) -> Mapping[str, bytes]:
    """Returns the folder's files by name, once they have run in every arm.

    All arms ran the same iterations as that page.
    """
    if page.prepares:
        raise BadInput(
            "--standalone cannot leave the preparation of each iteration out. "
            "Move that into setup()."
        )
    content = workload.content([subtest])
    scripts = _by_name(content.scripts)
    copied = _by_name(_HARNESS_FILES) | scripts | _user_files(content, workload)
    contents = {name: file.read_bytes() for name, file in copied.items()}
    for arm in arms:
        contents |= _arm_files(arm)
    commands = _commands(subtest, content, list(scripts), page, iterations)
    lines = [json.dumps(command) + "\n" for command in commands]
    contents["commands.jsonl"] = "".join(lines).encode()
    readme = _README.format(subtest=subtest, finished=_FINISHED, **arms[0].engine.identity())
    contents["README.txt"] = readme.encode()
    _require_working(contents, arms, page.session.page.timeout)
    return contents
