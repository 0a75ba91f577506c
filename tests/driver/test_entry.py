"""What only a fresh Python shows: what a command imports, and how it takes signals."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from helpers.assembler import INDEX, assemble, dump
from helpers.cli import wait_for
from jitasm.decode.jitdump import Blob
from jitcost.host import machine

pytestmark = pytest.mark.slow


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder that has a jitdump, code.dump."""
    (tmp_path / "code.dump").write_bytes(dump([Blob("Ion: f", 0x1000, assemble(INDEX))]))

    def run(*words):
        command = [sys.executable, *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    "arguments", [["--help"], ["asm", "code.dump"], ["doctor", "--sysroot", "."]]
)
def test_a_command_without_a_study_does_not_import_pandas(python, arguments):
    done = python("-X", "importtime", "-m", "jitcost", *arguments)
    assert done.returncode == 0
    assert "typer" in done.stderr.split()
    assert "pandas" not in done.stderr.split()


#: Runs each argument as a command, as if on macOS, and prints a form feed after each.
ELSEWHERE = """
import os, sys
import matplotlib.figure, pandas, pyarrow.parquet, rich.console, scipy.stats, typer
sys.platform = "darwin"
del os.sched_getaffinity, os.sched_setaffinity
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "prctl", "pyseccomp", "rattler", "selenium"]))
from jitcost.cli.app import main
for command in sys.argv[1:]:
    sys.argv = ["jitcost", *command.split()]
    try:
        main()
    except SystemExit:
        print("\\f")
"""


def test_reading_needs_nothing_of_linux_and_measuring_says_that_it_does(python, tmp_path):
    (tmp_path / "times.json").write_text('{"results": [{"times": [1, 2]}]}')
    reading = ["asm code.dump --show index --out out", "report out", "compare times.json"]
    done = python("-c", ELSEWHERE, *reading, "matrix")
    assert done.returncode == 0, done.stderr
    of_asm, of_report, of_compare, *_ = done.stdout.split("\f")
    assert "cmovae" in of_asm
    assert "report.html" in of_report
    assert "1.5 s" in of_compare
    assert done.stderr.count("needs Linux") == 1


SUSPENDS = """
import os, signal, time
from jitcost.core import interrupts
interrupts.install()
clocks = time.monotonic(), interrupts.clock()
os.kill(os.getpid(), signal.SIGTSTP)
print((time.monotonic() - clocks[0]) - (interrupts.clock() - clocks[1]))
"""


def test_the_budgets_clock_stands_still_under_ctrl_z():
    with subprocess.Popen([sys.executable, "-c", SUSPENDS], stdout=subprocess.PIPE) as child:
        wait_for(lambda: machine.fields(Path(f"/proc/{child.pid}/status"))["State"].startswith("T"))
        time.sleep(1)
        child.send_signal(signal.SIGCONT)
        assert float(child.stdout.read()) > 0.5
