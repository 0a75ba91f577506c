"""Sets up all that the checks need, and runs linters, type checkers, import rules and tests."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "driver"))

from jitcost.core.errors import exit_on_error
from jitcost.core.paths import NODE, ROOT
from jitcost.setup import cache, python_env, system, unpacked

TOOLS = ["cc", "make", "objdump", "aarch64-linux-gnu-as", "llvm-mca", "valgrind", "pkg-config"]
ENGINES = ["chromium", "jsc", "qemu-system-x86_64", "qemu-x86_64", "git"]
IN_PARALLEL = ["--dist=worksteal", "--quiet", "--durations=10"]
FAST_TESTS = ["-m", "not engine and not slow", "--numprocesses=2", *IN_PARALLEL]
#: Tests of engines spend part of their time waiting, so there is one more process than cores.
ALL_TESTS = ["--numprocesses=3", *IN_PARALLEL]
FIND_SHELL = "from jitcost.setup import foreign; print(foreign.native_spidermonkey('102').parent)"


class Check(NamedTuple):
    """A linter, a type checker or the tests, once it has run."""

    name: str
    seconds: float
    passed: bool
    output: str


def check_cache(name):
    """Returns where a check keeps what it knows of unchanged files, for this checkout's path."""
    return cache.root() / "checks" / cache.digest(str(ROOT)) / name


def install_missing(programs):
    system.require_programs(programs, "npm test", install=True)
    folders = [os.environ["PATH"], *map(str, unpacked.program_folders())]
    os.environ["PATH"] = os.pathsep.join(folders)


def set_up_npm_packages():
    pins = cache.digest((ROOT / "package-lock.json").read_text())
    stamp = ROOT / "node_modules" / ".pins"
    if not stamp.exists() or stamp.read_text() != pins:
        cache.announce("installing the npm packages of the checks")
        subprocess.run(["npm", "ci", "--ignore-scripts", "--loglevel=error"], cwd=ROOT, check=True)
        stamp.write_text(pins)


def set_up_tools():
    """Sets up what the fast tests need, and returns the folder of the checks' Python programs."""
    install_missing(TOOLS)
    if not Path("/usr/include/sys/capability.h").exists():
        system.require(["sys/capability.h"], "npm test", install=True)
    set_up_npm_packages()
    # Some tests start a command under limits that would fail its set-up.
    python_env.ensure(install=True)
    return python_env.ensure("checks", install=True).parent


def set_up_shell(python):
    """Puts js102 on PATH. Where the system has no such package, jitcost sets that version up."""
    if shutil.which("js102"):
        return
    if system.apt_offers("libmozjs-102-dev"):
        system.require(["js102"], "npm test", install=True)
        return
    variables = os.environ | python_env.variables()
    folder = subprocess.check_output([python, "-c", FIND_SHELL], env=variables, text=True).strip()
    os.environ["PATH"] = os.pathsep.join([folder, os.environ["PATH"]])


def set_up_engines(python):
    install_missing(ENGINES)
    unpacked.ensure("openssh")
    set_up_shell(python)


def run(command, *, keeps_output):
    name = " ".join([Path(command[0]).name, *map(str, command[1:2])])
    variables = os.environ | python_env.variables()
    # The fork server does not inherit pytest's path.
    variables["PYTHONPATH"] += f"{os.pathsep}{ROOT / 'tests'}"
    variables["MYPY_CACHE_DIR"] = str(check_cache("mypy"))
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} if keeps_output else {}
    began = time.monotonic()
    done = subprocess.run(command, cwd=ROOT, env=variables, text=True, **streams)
    return Check(name, time.monotonic() - began, done.returncode == 0, done.stdout or "")


def commands_beside_pytest(tools):
    eslint_cache = [
        "--cache",
        "--cache-strategy=content",
        "--cache-location",
        check_cache("eslint"),
    ]
    return [
        [tools / "ruff", "check"],
        [tools / "ruff", "format", "--check", "--quiet"],
        [tools / "mypy"],
        [tools / "lint-imports"],
        [ROOT / "node_modules/.bin/eslint", *eslint_cache],
        [ROOT / "node_modules/.bin/tsc", "--incremental", "--tsBuildInfoFile", check_cache("tsc")],
        [NODE, "--test", *sorted((ROOT / "tests").rglob("*.test.mjs"))],
    ]


def main(words):
    is_fast = "--fast" in words
    for_pytest = [word for word in words if word != "--fast"]
    tools = set_up_tools()
    others = []
    if not for_pytest:
        others = commands_beside_pytest(tools)
        for_pytest = FAST_TESTS if is_fast else ALL_TESTS
    # The other checks use one core each, so they run beside the engines' set-up and the tests.
    with ThreadPoolExecutor(1) as beside:
        running = [beside.submit(run, command, keeps_output=True) for command in others]
        if not is_fast:
            set_up_engines(tools / "python")
        tests = run([tools / "pytest", *for_pytest], keeps_output=False)
    checks = [*(future.result() for future in running), tests]
    for check in checks:
        outcome = "passed" if check.passed else "FAILED"
        print(f"{check.output}== {check.name}: {outcome} in {check.seconds:.0f} s")
    if failed := [check.name for check in checks if not check.passed]:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    with exit_on_error():
        main(sys.argv[1:])
