"""A folder that runs a subtest in SpiderMonkey's shell without jitcost, for an execution-driven simulator."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from jitasm.execution.stream import mark
from jitcost.arms.arm import Arm
from jitcost.core.errors import BadInput
from jitcost.core.paths import PAGE
from jitcost.experiments.capture import document
from jitcost.experiments.capture.valgrind import Instrumented
from jitcost.harness.page import Command, Content
from jitcost.harness.sites import Folder
from jitcost.workloads.base import Workload

_HOST = [PAGE / "harness.js", PAGE / "host-shell.js"]
_README = """Each NAME.sh runs {subtest} in one arm of jitcost, with nothing but {title} {version}.
The shell was {binary} (fingerprint {sha256}). Set JS to use a copy of it.

    sh all-jit.sh              runs it natively
    sh all-jit.sh COMMAND...   runs it under COMMAND

The shell reads commands.jsonl on its standard input: load, set up, warm up, the warm iterations, check.
Around the warm iterations it writes a line "jitcost-mark:0 ..." and a line "jitcost-mark:end", each with one
write system call. harness/counted.js writes them. Put a simulator's own hook there if it has one.
A line that begins with jitcost:{{"error" means that the run failed.
"""


def require_possible(arms: Sequence[Arm], workload: Workload) -> None:
    if any(arm.engine.page_argument != _HOST[1].name for arm in arms):
        raise BadInput(
            "--standalone needs an engine that runs by itself. Add --browser spidermonkey."
        )
    entry = workload.content(workload.subtests).own
    if entry and entry.get("form") not in ("script", "commonjs", "wasm"):
        raise BadInput(
            "--standalone takes Octane, a script or a wasm file. Bundle your workload into one script."
        )


def _own_files(content: Content, workload: Workload) -> dict[str, Path]:
    """Returns the user's files, by their names in the folder."""
    if not isinstance(content.site, Folder):
        return {}
    root, files = content.site.root.resolve(), workload.fingerprint.files()
    if outside := [file for file in files if not file.is_relative_to(root)]:
        raise BadInput(
            f"--standalone copies the workload's folder, and {outside[0]} lies outside it. Move it in."
        )
    return {f"workload/{file.relative_to(root).as_posix()}": file for file in files}


def _commands(
    subtest: str, content: Content, scripts: Sequence[str], runs: Sequence[Sequence[int]]
) -> list[Command]:
    """`runs` has, for each benchmark, the iterations of each step of its warm-up and then its warm iterations."""
    commands: list[Command] = [{"op": "load", "files": scripts}]
    if content.own:
        commands.append({"op": "enter", **content.own, "folder": "./workload"})
    commands += [{"op": "keepCode"}, {"op": "parts", "subtest": subtest}]
    for part, (*warm_up, warm) in enumerate(runs):
        commands.append({"op": "setup", "part": part})
        commands += [{"op": "run", "part": part, "iterations": count} for count in warm_up]
        commands += [
            {"op": "counted", "part": part, "iterations": warm, "mark": mark(0)},
            {"op": "teardown", "part": part},
        ]
    return commands


def _runs(page: Instrumented, iterations: Sequence[int]) -> list[list[int]]:
    """The warm iterations ran in steps, which become one."""
    found = []
    for part, warm in enumerate(iterations):
        own, taken = [count for index, count in page.runs if index == part], 0
        while taken < warm:
            taken += own.pop()
        found.append([*own, warm])
    return found


def _script(arm: Arm) -> str:
    variables = [f"{name}={value}" for name, value in arm.settings.env.items()]
    arguments = [
        *arm.settings.flags,
        *(word for file in _HOST for word in ("-f", f"harness/{file.name}")),
    ]
    return (
        f'#!/bin/sh\ncd "$(dirname "$0")" || exit\n[ -n "$JS" ] || JS={shlex.quote(str(arm.engine.binary))}\n'
        f'exec env {shlex.join(variables)} "$@" "$JS" {shlex.join(arguments)} < commands.jsonl\n'
    )


def files(
    workload: Workload,
    subtest: str,
    arms: Sequence[Arm],
    page: Instrumented,
    iterations: Sequence[int],
) -> Mapping[str, bytes]:
    """Returns them by their names in the folder. All arms ran the same iterations as that page."""
    content, engine = workload.content([subtest]), arms[0].engine
    if page.prepares:
        raise BadInput(
            "--standalone cannot leave the preparation of each iteration out. Move that into setup()."
        )
    scripts = {
        f"{'harness' if file.parent == PAGE else 'workload'}/{file.name}": file
        for file in (PAGE / "counted.js", *content.scripts)
    }
    copied = (
        {f"harness/{file.name}": file for file in _HOST} | scripts | _own_files(content, workload)
    )
    commands = _commands(subtest, content, list(scripts), _runs(page, iterations))
    written = {f"{document.arm_folder(Path(), arm.name)}.sh": _script(arm) for arm in arms}
    written["commands.jsonl"] = "".join(json.dumps(command) + "\n" for command in commands)
    written["README.txt"] = _README.format(subtest=subtest, **engine.identity())
    return {name: file.read_bytes() for name, file in copied.items()} | {
        n: text.encode() for n, text in written.items()
    }
