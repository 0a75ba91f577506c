"""Builds the Valgrind tool in driver/counter/, and opens pages under it."""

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

#: A page's work may take this many times as long under Valgrind as it does natively.
SLOWDOWN = 20

_SOURCES = ROOT / "driver" / "counter"
_PROGRAMS = ("cc", "pkg-config", "valgrind")
#: A tool is a static program without a C library, at an address of its own.
_TOOL_FLAGS = (
    "-O2 -fno-stack-protector -fno-builtin -fno-strict-aliasing -fno-pie -U_FORTIFY_SOURCE "
    "-DVGA_amd64 -DVGO_linux -DVGP_amd64_linux -DVGPV_amd64_linux_vanilla "
    "-static -no-pie -nodefaultlibs -nostartfiles -u _start -Wl,--build-id=none"
)
_LIBRARY_FLAGS = "-O2 -shared -fPIC"
_OPTIONS = [
    "--tool=jitcost",
    "--quiet",
    "--command-line-only=yes",
    "--vgdb=no",
    # A thread that gives way lets the others run.
    "--fair-sched=yes",
    # Code that a JIT rewrites is translated again.
    "--smc-check=all-non-file",
    # As natively, no address fits in 32 bits, for which a JIT has shorter code.
    "--aspace-minaddr=0x200000000",
]
#: This variable names the file that tells divert.c which process to start under Valgrind.
_DIVERT_VARIABLE = "JITCOST_DIVERT"
_PIPE_BYTES = 1 << 20


def require_possible(engine: Engine, content: Content) -> None:
    """Raises BadInput unless this engine's instructions can be counted for that content."""
    if platform.machine() != "x86_64":
        raise BadInput("instructions are counted only on x86-64.")
    if not engine.page_argument:
        raise BadInput(
            f"jitcost cannot count the instructions of {engine.title}. "
            "Use firefox, spidermonkey or node."
        )
    if content.threaded:
        raise BadInput(
            "only a page's own thread can be counted, and this workload has others. "
            "Run its work there, or choose --subtests that have no Workers."
        )


def _pkg_config(*arguments: str) -> list[str]:
    """Returns the words that pkg-config prints about Valgrind."""
    done = subprocess.run(["pkg-config", *arguments, "valgrind"], capture_output=True, text=True)
    return shlex.split(done.stdout)


def _can_build_tools() -> bool:
    """Tells whether the headers for a tool are there. Fedora has them in a package of their own."""
    folders = [word.removeprefix("-I") for word in _pkg_config("--cflags") if word.startswith("-I")]
    return any(Path(folder, "pub_tool_basics.h").exists() for folder in folders)


def _compile(build: cache.Build) -> None:
    [load_address] = _pkg_config("--variable=valt_load_address")
    tool_flags = [*_TOOL_FLAGS.split(), f"-Wl,-Ttext-segment={load_address}"]
    tool_sources = [_SOURCES / "tool.c", _SOURCES / "turns.c"]
    build.run(["cc", *tool_flags, "-o", "tool", *tool_sources, *_pkg_config("--cflags", "--libs")])
    library_flags = [*_LIBRARY_FLAGS.split(), *_pkg_config("--cflags")]
    build.run(["cc", *library_flags, "-o", "divert.so", _SOURCES / "divert.c"])


def built(install: bool) -> Path:
    """Returns the folder with the tool and divert.so, and compiles them if the cache has none."""
    missing = [name for name in _PROGRAMS if not shutil.which(name)]
    if not missing and not _can_build_tools():
        missing = ["valgrind"]
    if missing:
        system.require(missing, "counting instructions", install=install)
    sources = [file.read_text("utf-8") for file in sorted(_SOURCES.iterdir())]
    key = cache.digest(*_pkg_config("--modversion"), *sources)
    return cache.ensure(f"counter-{key}", "the instruction counter", _compile)


def command(tool: Path, stream: Path, *, accesses: bool) -> list[str]:
    """Returns the words that go before a program, which needs VALGRIND_LAUNCHER to be set."""
    return [str(tool), *_OPTIONS, f"--stream={stream}", f"--accesses={'yes' if accesses else 'no'}"]


def _open_pipe(pipe: Path, resources: ExitStack) -> int:
    """Makes a named pipe that ends with `resources`, and returns a file descriptor to read it."""
    os.mkfifo(pipe)
    resources.callback(pipe.unlink)
    descriptor = os.open(pipe, os.O_RDWR)  # As a writer too, so that the stream never ends.
    resources.callback(os.close, descriptor)
    with suppress(PermissionError):  # A larger pipe is only faster.
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return descriptor


class Valgrind:
    """Starts the process of a page under the tool, while the rest of its engine runs natively."""

    def __init__(self, folder: Path, resources: ExitStack, *, accesses: bool) -> None:
        """Takes the folder from `built`.

        With `accesses`, the tool also reports the addresses of loads and stores.
        """
        self._tool = (folder / "tool").resolve()
        self._accesses = accesses
        self._scratch = resources.enter_context(Tree()).folder
        # LD_PRELOAD cannot hold a space, and the path of the cache may have one.
        self._library = self._scratch / "divert.so"
        self._library.symlink_to(folder / "divert.so")
        self._prepared_arms = 0
        self._programs: dict[Engine, str] = {}

    def prepared(self, arm: Arm) -> Arm:
        """Returns the arm with what `open` needs of its launch. It serves one launch at a time.

        Pages that `open` did not make run natively.
        """
        self._prepared_arms += 1
        settings = arm.engine.instrumenting(arm.settings)
        variables = {
            "LD_PRELOAD": f"{self._library} {settings.env.get('LD_PRELOAD', '')}".strip(),
            "VALGRIND_LAUNCHER": str(shutil.which("valgrind")),
            _DIVERT_VARIABLE: str(self._scratch / str(self._prepared_arms)),
        }
        return replace(arm, settings=replace(settings, env={**settings.env, **variables}))

    def _page_program(self, session: Session) -> str:
        """Returns the program of a page's process, which need not be the one that was started."""
        engine = session.arm.engine
        if engine not in self._programs:
            session.open(Content(), "a blank page")
            self._programs[engine] = os.readlink(f"/proc/{session.page.pid}/exe")
        return self._programs[engine]

    def open(self, session: Session, content: Content, task: str, resources: ExitStack) -> int:
        """Opens a verified page under Valgrind, and returns the descriptor of the tool's stream."""
        arm = session.arm
        divert_file = Path(arm.settings.env[_DIVERT_VARIABLE])
        pipe = divert_file.with_suffix(".stream")
        stream = _open_pipe(pipe, resources)
        program = self._page_program(session)
        prefix = command(self._tool, pipe, accesses=self._accesses)
        divert_file.write_text(
            "\n".join([program, str(arm.engine.page_argument), *prefix]), "utf-8"
        )
        if "program" in arm.wanted:
            # The program was verified in the blank page, and no other program is diverted.
            session.arm = replace(arm, wanted={**arm.wanted, "program": str(self._tool)})
        with_marks = replace(content, scripts=[PAGE / "counted.js", *content.scripts])
        try:
            session.open(with_marks, f"{task}, under Valgrind")
        finally:
            session.arm = arm
            divert_file.unlink()
        if not self._tool.samefile(f"/proc/{session.page.pid}/exe"):
            raise LaunchFailure(
                "the page's process did not start under Valgrind. Does it ignore LD_PRELOAD?"
            )
        session.observed["program"] = program  # The launch's record names what the tool runs.
        session.page.timeout *= SLOWDOWN
        # Whether a garbage collection discards code would otherwise depend on the wall clock.
        session.instance.keep_code(session.page)
        return stream
