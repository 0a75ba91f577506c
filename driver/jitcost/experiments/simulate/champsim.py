"""Builds ChampSim with the core in prefs/champsim.toml, and runs it on one trace."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

from jitcost.core.errors import BadInput, JitcostError, quoted
from jitcost.harness.programs import ask
from jitcost.setup import cache, conda, repositories, system
from jitcost.study.mitigations import data
from specctl.tree import Tree

#: These are its libraries that are only headers, with their versions. It would otherwise take them from vcpkg.
_HEADERS = {"fmt": "10", "cli11": "2", "nlohmann_json": "3"}
_COMPRESSION_HEADERS = ("lzma.h", "zlib.h", "bzlib.h")
_TIMEOUT_SECONDS = 6 * 3600


def _build(build: cache.Build, source: Path, configuration: str) -> None:
    work = build.folder / "source"
    shutil.copytree(source, work, ignore=shutil.ignore_patterns(".git"))
    for package, version in _HEADERS.items():
        headers = conda.ensure(package, version) / "include"
        shutil.copytree(headers, work / "vcpkg_installed/x64-linux/include", dirs_exist_ok=True)
    (work / "core.json").write_text(configuration, "utf-8")
    for edit in data("champsim")["edits"]:
        file = work / edit["file"]
        text, count = re.subn(
            edit["pattern"], edit["replacement"], file.read_text("utf-8"), flags=re.S
        )
        if not count:
            raise JitcostError(
                f"ChampSim's {edit['file']} lacks {edit['pattern']}. Mend prefs/champsim.toml."
            )
        file.write_text(text, "utf-8")
    # The script imports from its own folder, which jitcost's PYTHONSAFEPATH would forbid.
    build.run(["env", "--chdir", work, sys.executable, "-E", "config.sh", "core.json"])
    jobs = f"--jobs={len(os.sched_getaffinity(0))}"
    build.run(["make", "--directory", work, jobs, "CPPFLAGS=-DFMT_HEADER_ONLY -DNDEBUG"])
    (work / "bin" / "champsim").rename(build.folder / "champsim")
    shutil.rmtree(work)


def built(*, install: bool) -> Path:
    configuration = json.dumps(data("champsim")["core"])

    def make(build: cache.Build) -> None:
        missing = [name for name in ("g++", "make") if not shutil.which(name)]
        missing += [
            name for name in _COMPRESSION_HEADERS if not Path("/usr/include", name).exists()
        ]
        if missing:
            system.require(missing, "building ChampSim", install=install)
        _build(build, repositories.CHAMPSIM.checkout(), configuration)

    name = f"champsim-{cache.digest(repositories.CHAMPSIM.commit, configuration, str(data('champsim')['edits']))}"
    return cache.ensure(name, "ChampSim, which takes minutes to compile,", make) / "champsim"


def given(path: Path) -> Path:
    """Returns the user's own build, which is named by its program or by its checkout."""
    program = path / "bin" / "champsim" if path.is_dir() else path
    if not (program.is_file() and os.access(program, os.X_OK)):
        raise BadInput(
            f"{program} is no program. Give --champsim a build's bin/champsim, or leave it out."
        )
    return program.absolute()


def cycles(program: Path, trace: Path, warm_up: int, instructions: int) -> float:
    """Returns the cycles for exactly those instructions after the warm-up. ChampSim may retire a few more."""
    with Tree() as scratch:
        statistics = scratch.folder / "statistics.json"
        lengths = [f"--warmup-instructions={warm_up}", f"--simulation-instructions={instructions}"]
        said = ask(
            [program, "--hide-heartbeat", *lengths, f"--json={statistics}", trace.absolute()],
            _TIMEOUT_SECONDS,
        )
        try:
            [core] = json.loads(statistics.read_bytes())[0]["roi"]["cores"]
            retired, spent = int(core["instructions"]), int(core["cycles"])
        except (OSError, ValueError, LookupError, TypeError):
            last_words = quoted("".join(said).strip(), 6)
            raise JitcostError(
                f"{program} gave no statistics of one core for {trace}:{last_words}"
            ) from None
    if spent <= 0 or abs(retired - instructions) > 0.01 * instructions:
        raise JitcostError(
            f"{program} retired {retired:,} of {instructions:,} instructions of {trace}. Check it."
        )
    return spent * instructions / retired
