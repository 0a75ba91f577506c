"""Builds the Valgrind tool in driver/counter/, runs a page under it, and reads the stream of what that executes."""

import fcntl
import os
import platform
import select
import shlex
import shutil
import subprocess
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from jitasm.execution.stream import Burst, mark, read_burst
from jitasm.naming.scripts import Layout
from jitcost.arms.arm import Arm
from jitcost.arms.cell import Instrument, Part, Result
from jitcost.arms.session import Session, at_once
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.core.interrupts import clock
from jitcost.core.paths import PAGE, ROOT
from jitcost.engines.base import Engine
from jitcost.engines.recorders import FromMemory
from jitcost.experiments.capture.native import Recorded
from jitcost.harness.page import Content, hung
from jitcost.setup import cache, system
from specctl import procs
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
        raise BadInput(
            f"jitcost cannot count the instructions of {engine.title}. Use firefox, spidermonkey or node."
        )
    if content.threaded:
        raise BadInput(
            "only a page's own thread can be counted, and this workload has others. Run its work there, or choose "
            "--subtests that have no Workers."
        )


def _asked(*arguments: str) -> list[str]:
    return shlex.split(
        subprocess.run(
            ["pkg-config", *arguments, "valgrind"], capture_output=True, text=True
        ).stdout
    )


def _can_build_tools() -> bool:
    """Fedora has the headers and libraries for a tool in a package of their own."""
    folders = [word.removeprefix("-I") for word in _asked("--cflags") if word.startswith("-I")]
    return any(Path(folder, "pub_tool_basics.h").exists() for folder in folders)


def built(install: bool) -> Path:
    missing = [name for name in _PROGRAMS if not shutil.which(name)]
    if not missing and not _can_build_tools():
        missing = ["valgrind"]
    if missing:
        system.require(missing, "counting instructions", install=install)

    def make(build: cache.Build) -> None:
        place = f"-Wl,-Ttext-segment={_asked('--variable=valt_load_address')[0]}"
        files = [_SOURCES / "tool.c", _SOURCES / "turns.c"]
        build.run(
            ["cc", *_TOOL_FLAGS.split(), place, "-o", "tool", *files, *_asked("--cflags", "--libs")]
        )
        build.run(
            [
                "cc",
                "-O2",
                "-shared",
                "-fPIC",
                "-o",
                "divert.so",
                _SOURCES / "divert.c",
                *_asked("--cflags"),
            ]
        )

    key = cache.digest(
        *_asked("--modversion"), *(file.read_text("utf-8") for file in sorted(_SOURCES.iterdir()))
    )
    return cache.ensure(f"counter-{key}", "the instruction counter", make)


def command(tool: Path, stream: Path, *, accesses: bool) -> list[str]:
    """What goes before a program. It needs VALGRIND_LAUNCHER in its environment."""
    return [str(tool), *_OPTIONS, f"--stream={stream}", f"--accesses={'yes' if accesses else 'no'}"]


class Valgrind:
    def __init__(self, folder: Path, resources: ExitStack, *, accesses: bool) -> None:
        """`folder` is what `built` gave. With `accesses`, the tool also reports the addresses of loads and stores."""
        self._tool, self._accesses = (folder / "tool").resolve(), accesses
        self._scratch = resources.enter_context(Tree()).folder
        (self._scratch / "divert.so").symlink_to(
            folder / "divert.so"
        )  # LD_PRELOAD cannot hold a space.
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
        resources.callback(
            os.close, stream := os.open(pipe, os.O_RDWR)
        )  # As a writer too, so that it never ends.
        with suppress(PermissionError):  # It is only faster.
            fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        which = [self._program(session), str(session.arm.engine.page_argument)]
        switch.write_text(
            "\n".join([*which, *command(self._tool, pipe, accesses=self._accesses)]), "utf-8"
        )
        arm = session.arm
        if (
            "program" in arm.wanted
        ):  # That was verified in the blank page, and no other program is diverted.
            session.arm = replace(arm, wanted={**arm.wanted, "program": str(self._tool)})
        try:
            session.open(
                replace(content, scripts=[PAGE / "counted.js", *content.scripts]),
                f"{task}, under Valgrind",
            )
        finally:
            session.arm = arm
            switch.unlink()
        if not self._tool.samefile(f"/proc/{session.page.pid}/exe"):
            raise LaunchFailure(
                "the page's process did not start under Valgrind. Does it ignore LD_PRELOAD?"
            )
        session.observed["program"] = which[0]  # The launch's record names what the tool runs.
        session.page.timeout *= _SLOWDOWN
        session.instance.keep_code(
            session.page
        )  # Whether a collection discards code depends on the wall clock.
        return stream


#: Instructions for each subtest: the fewest in the stretch that is counted, and in the warm-up before it.
_STRETCH, _WARM_UP = 250_000_000, 1_500_000_000
#: A step that is this much longer than the one before held something rare, such as a major collection. One step
#: would count that once or not at all, so this many are counted.
_LUMP, _LUMPY_STEPS = 1.25, 8
#: Work that mostly waits would never get that far. A step that slept for most of its time, and this long, will do.
_SLEPT_SECONDS = 5.0
#: Seconds between snapshots, and at least so many times as long as one takes. Code is seldom freed: it is kept.
_SNAPSHOT_SECONDS, _SNAPSHOT_PAUSE = 2.0, 10
_LIVENESS_CHECK_SECONDS = 0.2


class Instrumented(Recorded):
    def __init__(self, session: Session, layout: Layout | None, horizon: int, stream: int) -> None:
        super().__init__(session, layout, horizon)
        #: The part and the iterations of every run so far.
        self.runs: list[tuple[int, int]] = []
        #: The instructions of the last.
        self.executed = 0
        #: Whether the part that is set up has a preparation before each iteration. That is not counted.
        self.prepares = False
        self._stream = stream
        self._answered = False
        self._snapshot_due = clock() + _SNAPSHOT_SECONDS

    def _read(self, size: int) -> bytes:
        page, pieces, deadline = self.session.page, [], clock() + self.session.page.timeout
        while size:
            if select.select([self._stream], [], [], _LIVENESS_CHECK_SECONDS)[0]:
                pieces.append(os.read(self._stream, size))
                size -= len(pieces[-1])
            elif self._answered:
                raise LaunchFailure("the marks around its iterations did not reach Valgrind")
            elif clock() > deadline:
                raise hung("run", page.timeout)
            else:
                self._answered = page.poll(0)
        return b"".join(pieces)

    def run(
        self,
        part: int,
        iterations: int,
        recording: str,
        take: Callable[[Burst], None] | None = None,
    ) -> None:
        """`recording` is a mark, and `take` gets what that asks for."""
        self.executed = 0
        for count in [1] * iterations if self.prepares else [iterations]:
            if self.prepares:
                self.session.page.call("prepare", part=part)
            self._run_marked(part, count, recording, take)
        self.runs.append((part, iterations))

    def _run_marked(
        self, part: int, iterations: int, recording: str, take: Callable[[Burst], None] | None
    ) -> None:
        self.session.page.send("counted", part=part, iterations=iterations, mark=recording)
        earlier = self.executed
        self._answered = last = False
        while not last:
            burst = read_burst(self._read, self.blocks)
            burst = burst._replace(executed=earlier + burst.executed)
            self.executed, last = burst.executed, burst.last
            if isinstance(self.recorder, FromMemory):
                self.recorder.span = burst.generated
            if last and not self._answered:
                self.session.page.receive()
            if (now := clock()) > self._snapshot_due or (last and take):
                self.snapshot()
                self._snapshot_due = now + max(_SNAPSHOT_SECONDS, _SNAPSHOT_PAUSE * (clock() - now))
            if take and len(burst.path):
                take(burst)


class Warm(NamedTuple):
    #: Those of a stretch that is long enough, and those that were run.
    iterations: int
    done: int
    #: About how many that stretch will execute.
    instructions: int


def find_stretch(run: Callable[[int], tuple[int, bool]], share: float) -> Warm:
    """`run` gives the instructions of so many iterations, and whether they slept. `share` is the part's of its subtest.

    Steps double, so a small difference between two runs seldom changes the outcome.
    """
    iterations, done, total, full = 1, 0, 0, list[int]()
    while not full or done < 2 or total < _WARM_UP * share:
        step, slept = run(iterations)
        done, total = done + iterations, total + step
        if slept:
            return Warm(iterations, done, step)
        if step < _STRETCH * share:
            iterations, full = 2 * iterations, []
        else:
            full.append(step)
    if any(later > _LUMP * earlier for earlier, later in pairwise(full)):
        return Warm(_LUMPY_STEPS * iterations, done, _LUMPY_STEPS * sum(full) // len(full))
    return Warm(iterations, done, full[-1])


def _awake_seconds(page: Instrumented) -> float:
    """Returns its time on a CPU or waiting for one, so that a busy machine is not taken for a workload that sleeps."""
    pid, total = page.session.page.pid, 0
    for thread in procs.threads(pid):
        with suppress(OSError):  # It has ended.
            total += sum(
                map(int, Path(f"/proc/{pid}/task/{thread}/schedstat").read_text().split()[:2])
            )
    return total / 1e9


class UnderValgrind(Instrument[Result]):
    """An instrument whose pages run under Valgrind. What it opens for them ends with `resources`."""

    #: This is how the last warm-up ended.
    warm: Warm

    def __init__(
        self,
        valgrind: Valgrind,
        layouts: Mapping[Session, Layout | None],
        horizon: int,
        resources: ExitStack,
    ) -> None:
        self._valgrind, self._layouts, self._horizon, self._resources = (
            valgrind,
            layouts,
            horizon,
            resources,
        )
        self.pages: dict[Session, Instrumented] = {}

    def open(self, session: Session, content: Content, task: str) -> None:
        stream = self._valgrind.open(session, content, task, self._resources)
        self.pages[session] = Instrumented(session, self._layouts[session], self._horizon, stream)

    def in_all(self, action: Callable[[Instrumented], None]) -> None:
        at_once(list(self.pages), lambda session: action(self.pages[session]))

    def warm_up(self, part: Part) -> None:
        pages = self.pages.values()
        for page in pages:
            page.prepares = part.prepares

        def run(iterations: int) -> tuple[int, bool]:
            began, before = clock(), sum(map(_awake_seconds, pages))
            self.in_all(lambda page: page.run(part.index, iterations, mark(0)))
            awake = sum(map(_awake_seconds, pages)) - before
            return max(page.executed for page in pages), clock() - began - awake > max(
                _SLEPT_SECONDS, awake
            )

        if part.content.compiles_anew:  # More iterations would warm nothing.
            self.warm = Warm(1, 1, run(1)[0])
        else:
            self.warm = find_stretch(run, 1 / part.count)
