"""Runs jitcost as a user does."""

import json
import os
import signal
import subprocess
import time

from helpers import forked
from jitcost.core.paths import NODE, ROOT
from specctl import procs

ENTRY = [NODE, str(ROOT / "driver/bin/jitcost.mjs")]
#: A prelude that measures in full, but does not wait for the neighbours of the tests' machine.
WITHOUT_WAITING = """from jitcost.core import defaults
defaults.SHARED_CORE = "ignore"
"""
#: The options that do the same for a command without a prelude.
ANY_CORE = ("--shared-core", "ignore")
#: The part of the usual prelude that a test takes out if it looks at a study's own figures.
BLANK_FIGURES = """from helpers.blank_figures import leave_blank
leave_blank(sys.argv[1:], setattr)
"""
#: The usual prelude. Few tests look at the size of a cost, so the others measure for a fifth of
#: the time.
HASTILY = f"""import sys
{WITHOUT_WAITING}{BLANK_FIGURES}from jitcost.workloads import trial
trial._BATCHES = 8
if sys.argv[1:2] == ["matrix"]:
    defaults.WARM_UP_SECONDS = (0.04, 0.12)
    defaults.MEASURE_SECONDS = 0.04"""
#: A prelude for tests of `explain` that look only at which cells are kept.
SKETCHILY = f"""{HASTILY}
from jitcost.experiments.explain import crossover
defaults.WARM_UP_SECONDS = (0.04, 0.12)
crossover._STRETCH_SECONDS = 0.004
crossover._CELL_SECONDS = 0.1"""
#: A prelude that shortens what Valgrind counts.
BRIEFLY = """from jitcost.experiments.capture import instrumented
instrumented._STRETCH_INSTRUCTIONS = 20_000_000
instrumented._WARM_UP_INSTRUCTIONS = 100_000_000"""
#: Added to a prelude, it saves the second that report.html takes, for tests that do not read that.
WITHOUT_REPORT = """
from jitcost.cli import showing
showing.write_report = lambda report: []"""


def wait_for(condition, seconds=120):
    """Returns the condition's value, once that is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.03)
    return value


def living():
    return {pid for pid in procs.descendants(os.getpid()) if procs.alive(pid)}


def by_name(summary):
    return {arm["name"]: arm for arm in summary["arms"]}


class Running:
    """A command that has been started. `log` is the file of its stderr."""

    def __init__(self, process, log):
        self.process = process
        self.log = log

    def wait_until_said(self, text):
        wait_for(lambda: self.process.poll() is not None or text in self.log.read_text())
        assert text in self.log.read_text(), self.log.read_text()

    def pids(self):
        """Returns all descendants of the process. After `start`, Python is the first."""
        return procs.descendants(self.process.pid)

    def finish(self, code):
        output = self.process.communicate(timeout=240)[0]
        assert self.process.returncode == code, self.log.read_text()
        assert "Traceback" not in self.log.read_text()
        return output


class Cli:
    """Runs commands in `folder`, with `scratch` as their TMPDIR."""

    def __init__(self, folder, scratch):
        self.folder = folder
        self.scratch = scratch
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.lower().startswith(("npm_pack", "pythonp"))
        }
        self.env = inherited | {
            "TMPDIR": str(scratch),
            "JITCOST_LOCK": f"test{scratch}",
            "COLUMNS": "200",
        }
        self.entry = ENTRY
        #: Python code that runs before each forked command.
        self.prelude = HASTILY
        forked.start_server()
        self.spared = living()
        self._started = 0

    def _next_log(self):
        self._started += 1
        log = self.folder / f"stderr-{self._started}.log"
        log.touch()
        return log

    def start(self, *arguments, before=(), env=None):
        """Starts a command through the entry that users have, and so without the prelude."""
        log = self._next_log()
        with log.open("w") as stream:
            process = subprocess.Popen(
                [*before, *self.entry, *map(str, arguments)],
                cwd=self.folder,
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stream,
                text=True,
                start_new_session=True,
            )
        return Running(process, log)

    def fork(self, *arguments):
        """Starts a command sooner than `start` does, and with the prelude."""
        log = self._next_log()
        words = list(map(str, arguments))
        return Running(forked.Forked(words, self.folder, self.env, log, self.prelude), log)

    def run(self, *arguments, code=0, **options):
        """Runs a command to its end. It is forked, unless its entry or its start is special."""
        if options or self.entry != ENTRY:
            running = self.start(*arguments, **options)
        else:
            running = self.fork(*arguments)
        output = running.finish(code)
        return subprocess.CompletedProcess(arguments, code, output, running.log.read_text())

    def json(self, command, *arguments, **options):
        return json.loads(self.run(command, "--json", *arguments, **options).stdout)

    def refuses(self, *arguments, **options):
        done = self.run(*arguments, code=2, **options)
        assert not done.stdout
        return done.stderr

    def write(self, name, text):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755 if text.startswith("#!") else 0o644)
        return file

    def _is_clean(self):
        return living() <= self.spared and not list(self.scratch.glob("jitcost-*"))

    def assert_clean(self):
        try:
            wait_for(self._is_clean, seconds=5)
        except AssertionError:
            left = {pid: procs.command_line(pid)[:6] for pid in living() - self.spared}
            procs.send(left, signal.SIGKILL)
            raise AssertionError(f"left behind: {left}, {list(self.scratch.iterdir())}") from None
