"""Sets up all that the checks need, then runs them: linters, type checkers, import rules and tests."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "driver"))

from jitcost.core.errors import exit_on_error
from jitcost.core.paths import NODE, ROOT
from jitcost.setup import cache, foreign, python_env, system, unpacked

TOOLS = ["cc", "make", "objdump", "aarch64-linux-gnu-as", "llvm-mca", "valgrind", "pkg-config"]
ENGINES = ["chromium", "jsc", "qemu-system-x86_64", "git"]
IN_PARALLEL = ["--dist=worksteal", "--quiet", "--durations=10"]


def install_missing(programs):
    system.require_programs(programs, "npm test", install=True)
    os.environ["PATH"] = os.pathsep.join(
        [os.environ["PATH"], *map(str, unpacked.program_folders())]
    )


def set_up():
    install_missing(TOOLS)
    if not Path("/usr/include/sys/capability.h").exists():
        system.require(["sys/capability.h"], "npm test", install=True)
    pins, stamp = (
        cache.digest((ROOT / "package-lock.json").read_text()),
        ROOT / "node_modules" / ".pins",
    )
    if not stamp.exists() or stamp.read_text() != pins:
        cache.announce("installing the npm packages of the checks")
        subprocess.run(["npm", "ci", "--ignore-scripts", "--loglevel=error"], cwd=ROOT, check=True)
        stamp.write_text(pins)
    python_env.ensure(
        install=True
    )  # Some tests start a command under limits that would fail its set-up.
    return python_env.ensure("checks", install=True).parent


def set_up_shell(python):
    """The tests are written for js102 on PATH. Where the system has no such package, jitcost sets that version up."""
    if shutil.which("js102"):
        return
    if system.apt_offers("libmozjs-102-dev"):
        system.require(["js102"], "npm test", install=True)
        return
    asking = [
        python,
        "-c",
        "from jitcost.setup import foreign; print(foreign.native_spidermonkey('102').parent)",
    ]
    folder = subprocess.check_output(
        asking, env=os.environ | python_env.variables(), text=True
    ).strip()
    os.environ["PATH"] = os.pathsep.join([folder, os.environ["PATH"]])


def run(command, output=None):
    name, start = " ".join([Path(command[0]).name, *map(str, command[1:2])]), time.monotonic()
    variables = os.environ | python_env.variables()
    variables["PYTHONPATH"] += (
        f"{os.pathsep}{ROOT / 'tests'}"  # The fork server does not inherit pytest's path.
    )
    done = subprocess.run(
        command,
        cwd=ROOT,
        env=variables,
        stdout=output,
        stderr=output and subprocess.STDOUT,
        text=True,
    )
    return name, time.monotonic() - start, done


def main(arguments):
    fast = "--fast" in arguments
    arguments = [word for word in arguments if word != "--fast"]
    tools = set_up()
    # Tests of engines spend part of their time waiting, so there is one more of them than there are cores.
    chosen = ["-m", "not engine and not slow", "--numprocesses=2"] if fast else ["--numprocesses=3"]
    checks = [
        [tools / "ruff", "check"],
        [tools / "ruff", "format", "--check", "--quiet"],
        [tools / "mypy"],
        [tools / "lint-imports"],
        [ROOT / "node_modules/.bin/eslint"],
        [ROOT / "node_modules/.bin/tsc"],
        [NODE, "--test", *sorted((ROOT / "tests").rglob("*.test.mjs"))],
    ]
    # The checks use one core each, so they run beside the engines' set-up and the tests, and speak once they are done.
    with ThreadPoolExecutor(1) as beside:
        checked = [
            beside.submit(run, command, subprocess.PIPE)
            for command in ([] if arguments else checks)
        ]
        if not fast:
            install_missing(ENGINES)
            unpacked.ensure("openssh")
            foreign.emulator(install=True)
            set_up_shell(tools / "python")
        tested = run([tools / "pytest", *(arguments or [*chosen, *IN_PARALLEL])])
    failed = []
    for name, seconds, done in [*(each.result() for each in checked), tested]:
        failed += [name] * bool(done.returncode)
        print(
            f"{done.stdout or ''}== {name}: {'FAILED' if done.returncode else 'passed'} in {seconds:.0f} s"
        )
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    with exit_on_error():
        main(sys.argv[1:])
