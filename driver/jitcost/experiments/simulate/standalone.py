"""Makes a folder that runs a subtest without jitcost, for an execution-driven simulator."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from jitasm.execution.stream import mark
from jitcost.arms.arm import Arm
from jitcost.core.errors import BadInput
from jitcost.core.paths import PAGE
from jitcost.experiments.capture.document import file_name
from jitcost.experiments.capture.instrumented import InstrumentedPage
from jitcost.harness.page import Command, Content
from jitcost.harness.sites import Folder
from jitcost.workloads.base import Workload

_SHELL_HOST = PAGE / "host-shell.js"
_HARNESS_FILES = [PAGE / "harness.js", _SHELL_HOST]
_README = (
    "Each NAME.sh runs {subtest} in one arm of jitcost, with nothing but {title} {version}.\n"
    "The shell was {binary} (fingerprint {sha256}). Set JS to use a copy of it.\n"
    "\n"
    "    sh all-jit.sh              runs it natively\n"
    "    sh all-jit.sh COMMAND...   runs it under COMMAND\n"
    "\n"
    "The shell reads commands.jsonl on its standard input: "
    "load, set up, warm up, the warm iterations, check.\n"
    "Around the warm iterations it writes "
    'a line "jitcost-mark:0 ..." and a line "jitcost-mark:end", each with one\n'
    "write system call. harness/counted.js writes them. "
    "Put a simulator's own hook there if it has one.\n"
    'A line that begins with jitcost:{{"error" means that the run failed.\n'
)


def require_possible(arms: Sequence[Arm], workload: Workload) -> None:
    """Raises BadInput unless the arms and the workload can run without jitcost."""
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
    """Returns the commands that repeat a page's runs, with each part's traced steps as one."""
    commands: list[Command] = [{"op": "load", "files": scripts}]
    if content.own:
        commands.append({"op": "enter", **content.own, "folder": "./workload"})
    commands.append({"op": "keepCode"})
    commands.append({"op": "parts", "subtest": subtest})
    for part, warm in enumerate(iterations):
        commands.append({"op": "setup", "part": part})
        for count in _warm_up_steps(page, part, warm):
            commands.append({"op": "run", "part": part, "iterations": count})
        commands.append({"op": "counted", "part": part, "iterations": warm, "mark": mark(0)})
        commands.append({"op": "teardown", "part": part})
    return commands


def _shell_script(arm: Arm) -> str:
    variables = shlex.join(f"{name}={value}" for name, value in arm.settings.env.items())
    arguments = list(arm.settings.flags)
    for name in _by_name(_HARNESS_FILES):
        arguments += ["-f", name]
    return (
        "#!/bin/sh\n"
        'cd "$(dirname "$0")" || exit\n'
        f'[ -n "$JS" ] || JS={shlex.quote(str(arm.engine.binary))}\n'
        f'exec env {variables} "$@" "$JS" {shlex.join(arguments)} < commands.jsonl\n'
    )


def files(
    workload: Workload,
    subtest: str,
    arms: Sequence[Arm],
    page: InstrumentedPage,
    iterations: Sequence[int],
) -> Mapping[str, bytes]:
    """Returns the folder's files by name. All arms ran the same iterations as that page."""
    if page.prepares:
        raise BadInput(
            "--standalone cannot leave the preparation of each iteration out. "
            "Move that into setup()."
        )
    content = workload.content([subtest])
    scripts = _by_name([PAGE / "counted.js", *content.scripts])
    copied = _by_name(_HARNESS_FILES) | scripts | _user_files(content, workload)
    contents = {name: file.read_bytes() for name, file in copied.items()}
    for arm in arms:
        contents[f"{file_name(arm.name)}.sh"] = _shell_script(arm).encode()
    commands = _commands(subtest, content, list(scripts), page, iterations)
    lines = [json.dumps(command) + "\n" for command in commands]
    contents["commands.jsonl"] = "".join(lines).encode()
    contents["README.txt"] = _README.format(subtest=subtest, **arms[0].engine.identity()).encode()
    return contents
