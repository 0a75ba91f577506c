"""Builds the Valgrind tool in driver/counter/, and has the process of one page of a launch run under it."""

import fcntl
import os
import platform
import shlex
import shutil
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.core.paths import PAGE, ROOT
from jitcost.engines.base import Engine
from jitcost.harness.page import Content
from jitcost.setup import cache, system
from specctl.tree import Tree

_SOURCES = ROOT / "driver" / "counter"
_PROGRAMS = ("cc", "pkg-config", "valgrind")
#: A tool is a static program without a C library, at an address of its own.
_TOOL_FLAGS = (
    "-O2 -fno-stack-protector -fno-builtin -fno-strict-aliasing -fno-pie -U_FORTIFY_SOURCE -DVGA_amd64 -DVGO_linux "
    "-DVGP_amd64_linux -DVGPV_amd64_linux_vanilla -static -no-pie -nodefaultlibs -nostartfiles -u _start "
    "-Wl,--build-id=none"
)
_OPTIONS = [
    *("--tool=jitcost", "--quiet", "--command-line-only=yes", "--vgdb=no"),
    "--fair-sched=yes",  # So that a thread that gives way lets the others run.
    "--smc-check=all-non-file",  # Code that a JIT rewrites is translated again.
    "--aspace-minaddr=0x200000000",  # As natively, no address fits in 32 bits, for which a JIT has shorter code.
]
_VARIABLE = "JITCOST_DIVERT"
_PIPE_BYTES = 1 << 20
#: A page's commands may take this many times as long as they do natively.
_SLOWDOWN = 20


def require_possible(engine: Engine, content: Content) -> None:
    if platform.machine() != "x86_64":
        raise BadInput("instructions are counted only on x86-64.")
    if not engine.page_argument:
        raise BadInput(f"jitcost cannot count the instructions of {engine.title}. Use firefox, spidermonkey or node.")
    if content.threaded:
        raise BadInput("only a page's own thread can be counted, and this workload has others. Run its work there.")


def _asked(*arguments: str) -> list[str]:
    return shlex.split(subprocess.run(["pkg-config", *arguments, "valgrind"], capture_output=True, text=True).stdout)


def built(install: bool) -> Path:
    missing = [name for name in _PROGRAMS if not shutil.which(name)] or ["valgrind"] * (not _asked("--libs"))
    if missing:
        system.require(missing, "counting instructions", install=install)

    def make(build: cache.Build) -> None:
        place = f"-Wl,-Ttext-segment={_asked('--variable=valt_load_address')[0]}"
        files = [_SOURCES / "tool.c", _SOURCES / "turns.c"]
        build.run(["cc", *_TOOL_FLAGS.split(), place, "-o", "tool", *files, *_asked("--cflags", "--libs")])
        build.run(["cc", "-O2", "-shared", "-fPIC", "-o", "divert.so", _SOURCES / "divert.c", *_asked("--cflags")])

    key = cache.digest(*_asked("--modversion"), *(file.read_text("utf-8") for file in sorted(_SOURCES.iterdir())))
    return cache.ensure(f"counter-{key}", "the instruction counter", make)


def command(tool: Path, stream: Path, *, accesses: bool) -> list[str]:
    """What goes before a program. It needs VALGRIND_LAUNCHER in its environment."""
    return [str(tool), *_OPTIONS, f"--stream={stream}", f"--accesses={'yes' if accesses else 'no'}"]


class Valgrind:
    def __init__(self, folder: Path, resources: ExitStack, *, accesses: bool) -> None:
        """`folder` is what `built` gave. With `accesses`, the tool also reports the addresses of loads and stores."""
        self._tool, self._accesses = (folder / "tool").resolve(), accesses
        self._scratch = resources.enter_context(Tree()).folder
        (self._scratch / "divert.so").symlink_to(folder / "divert.so")  # LD_PRELOAD cannot hold a space.
        self._arms = 0
        self._programs: dict[Engine, str] = {}

    def prepared(self, arm: Arm) -> Arm:
        """For one launch at a time. Its pages run natively, but for those that `open` makes."""
        self._arms += 1
        settings = arm.engine.instrumenting(arm.settings)
        variables = {
            "LD_PRELOAD": f"{self._scratch / 'divert.so'} {settings.env.get('LD_PRELOAD', '')}".strip(),
            "VALGRIND_LAUNCHER": str(shutil.which("valgrind")),
            _VARIABLE: str(self._scratch / str(self._arms)),
        }
        return replace(arm, settings=replace(settings, env={**settings.env, **variables}))

    def _program(self, session: Session) -> str:
        """The one that a page's process runs, which need not be the one that was started."""
        if (engine := session.arm.engine) not in self._programs:
            session.open(Content(), "a blank page")
            self._programs[engine] = os.readlink(f"/proc/{session.page.pid}/exe")
        return self._programs[engine]

    def open(self, session: Session, content: Content, task: str, resources: ExitStack) -> int:
        """A verified page under Valgrind. Returns the file descriptor that the tool's stream comes from."""
        switch = Path(session.arm.settings.env[_VARIABLE])
        os.mkfifo(pipe := switch.with_suffix(".stream"))
        resources.callback(pipe.unlink)
        resources.callback(os.close, stream := os.open(pipe, os.O_RDWR))  # As a writer too, so that it never ends.
        with suppress(PermissionError):  # It is only faster.
            fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        which = [self._program(session), str(session.arm.engine.page_argument)]
        switch.write_text("\n".join([*which, *command(self._tool, pipe, accesses=self._accesses)]), "utf-8")
        arm = session.arm
        if "program" in arm.wanted:  # That was verified in the blank page, and no other program is diverted.
            session.arm = replace(arm, wanted={**arm.wanted, "program": str(self._tool)})
        try:
            session.open(replace(content, scripts=[PAGE / "counted.js", *content.scripts]), f"{task}, under Valgrind")
        finally:
            session.arm = arm
            switch.unlink()
        if not self._tool.samefile(f"/proc/{session.page.pid}/exe"):
            raise LaunchFailure("the page's process did not start under Valgrind. Does it ignore LD_PRELOAD?")
        session.page.timeout *= _SLOWDOWN
        session.instance.keep_code(session.page)  # Whether a collection discards code depends on the wall clock.
        return stream
