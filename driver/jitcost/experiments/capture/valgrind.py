"""Builds the Valgrind tool in driver/counter/, and opens pages under it."""

import os
import platform
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.engines.base import Engine
from jitcost.experiments.capture.tool import SOURCES, Tool, require_one_thread, sources_digest
from jitcost.harness.page import Content
from jitcost.setup import cache, system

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


def require_possible(engine: Engine, content: Content) -> None:
    """Raises BadInput unless this engine's instructions can be counted for that content."""
    if platform.machine() != "x86_64":
        raise BadInput("instructions are counted only on x86-64.")
    if not engine.page_argument:
        raise BadInput(
            f"jitcost cannot count the instructions of {engine.title}. "
            "Use firefox, spidermonkey or node."
        )
    require_one_thread(content)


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
    tool_sources = [SOURCES / "tool.c", SOURCES / "turns.c"]
    build.run(["cc", *tool_flags, "-o", "tool", *tool_sources, *_pkg_config("--cflags", "--libs")])
    library_flags = [*_LIBRARY_FLAGS.split(), *_pkg_config("--cflags")]
    build.run(["cc", *library_flags, "-o", "divert.so", SOURCES / "divert.c"])


def built(install: bool) -> Path:
    """Returns the folder with the tool and divert.so, and compiles them if the cache has none."""
    missing = [name for name in _PROGRAMS if not shutil.which(name)]
    if not missing and not _can_build_tools():
        missing = ["valgrind"]
    if missing:
        system.require(missing, "counting instructions", install=install)
    key = cache.digest(*_pkg_config("--modversion"), sources_digest())
    return cache.ensure(f"counter-{key}", "the instruction counter", _compile)


def command(tool: Path, stream: Path, *, accesses: bool) -> list[str]:
    """Returns the words that go before a program, which needs VALGRIND_LAUNCHER to be set."""
    return [str(tool), *_OPTIONS, f"--stream={stream}", f"--accesses={'yes' if accesses else 'no'}"]


class Valgrind(Tool):
    """Starts the process of a page under the tool, while the rest of its engine runs natively."""

    method = "valgrind"
    slowdown = 20
    can_run_natively = True

    def __init__(self, folder: Path, resources: ExitStack, *, accesses: bool) -> None:
        """Takes the folder from `built`.

        With `accesses`, the tool also reports the addresses of loads and stores.
        """
        super().__init__(resources)
        self._tool = (folder / "tool").resolve()
        self._accesses = accesses
        # LD_PRELOAD cannot hold a space, and the path of the cache may have one.
        self._library = self._scratch / "divert.so"
        self._library.symlink_to(folder / "divert.so")
        self._prepared_arms = 0
        self._programs: dict[Engine, str] = {}

    def prepared(self, arm: Arm) -> Arm:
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

    def _open_page(self, session: Session, content: Content, task: str, pipe: Path) -> None:
        arm = session.arm
        divert_file = Path(arm.settings.env[_DIVERT_VARIABLE])
        program = self._page_program(session)
        prefix = command(self._tool, pipe, accesses=self._accesses)
        divert_file.write_text(
            "\n".join([program, str(arm.engine.page_argument), *prefix]), "utf-8"
        )
        if "program" in arm.wanted:
            # The program was verified in the blank page, and no other program is diverted.
            session.arm = replace(arm, wanted={**arm.wanted, "program": str(self._tool)})
        try:
            session.open(content, f"{task}, under Valgrind")
        finally:
            session.arm = arm
            divert_file.unlink()
        if not self._tool.samefile(f"/proc/{session.page.pid}/exe"):
            raise LaunchFailure(
                "the page's process did not start under Valgrind. Does it ignore LD_PRELOAD?"
            )
        session.observed["program"] = program  # The launch's record names what the tool runs.
