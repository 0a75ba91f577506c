"""Builds ChampSim with the core in prefs/champsim.toml, and runs it on one trace."""

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from jitcost.core.errors import BadInput, JitcostError, quoted
from jitcost.core.fingerprint import Fingerprint
from jitcost.experiments.simulate import cores
from jitcost.harness.programs import ask
from jitcost.setup import cache, conda, repositories, system
from jitcost.study.mitigations import data
from jitstats.kinds.simulation.document import SimulatorAccuracy, SimulatorInfo
from jitstats.kinds.simulation.points import core_name
from specctl.tree import Tree

#: ChampSim's header-only libraries, with their versions. It would otherwise take them from vcpkg.
_HEADERS = {"fmt": "10", "cli11": "2", "nlohmann_json": "3"}
_COMPRESSION_HEADERS = ("lzma.h", "zlib.h", "bzlib.h")
#: Its inner loops call small functions in other files, so it is optimised at link time. The last
#: two variables leave out its tests, and the modules that the core does not use.
_MAKE_VARIABLES = (
    "CPPFLAGS=-DFMT_HEADER_ONLY -DNDEBUG",
    "CXXFLAGS=-flto",
    "LDFLAGS=-O3 -flto=auto",
    "test_base_objs=",
    "base_module_objs=",
)
_TIMEOUT_SECONDS = 6 * 3600
#: The instructions that ChampSim retires may differ from those that were asked for by this share.
_RETIRED_TOLERANCE = 0.01
_LINES_IN_MESSAGE = 6


def _apply_edits(source: Path) -> None:
    """Makes the changes to ChampSim's source that prefs/champsim.toml lists."""
    for edit in data("champsim")["edits"]:
        file = source / edit["file"]
        original = file.read_text("utf-8")
        edited, count = re.subn(edit["pattern"], edit["replacement"], original, flags=re.DOTALL)
        if not count:
            raise JitcostError(
                f"ChampSim's {edit['file']} lacks {edit['pattern']}. Mend prefs/champsim.toml."
            )
        file.write_text(edited, "utf-8")


def _build(build: cache.Build, source: Path, configuration: str) -> None:
    """Compiles a copy of the source, and keeps only the program."""
    work = build.folder / "source"
    shutil.copytree(source, work, ignore=shutil.ignore_patterns(".git"))
    for package, version in _HEADERS.items():
        headers = conda.ensure(package, version) / "include"
        shutil.copytree(headers, work / "vcpkg_installed/x64-linux/include", dirs_exist_ok=True)
    (work / "core.json").write_text(configuration, "utf-8")
    _apply_edits(work)
    # The script imports from its own folder, which jitcost's PYTHONSAFEPATH would forbid.
    configure = [sys.executable, "-E", "config.sh", "--no-compile-all-modules", "core.json"]
    build.run(["env", "--chdir", work, *configure])
    jobs = f"--jobs={len(os.sched_getaffinity(0))}"
    build.run(["make", "--directory", work, jobs, *_MAKE_VARIABLES])
    (work / "bin" / "champsim").rename(build.folder / "champsim")
    shutil.rmtree(work)


def _build_id() -> str:
    """Returns a digest of all that goes into the build: the source, its edits and the core."""
    settings = data("champsim")
    configuration = json.dumps(settings["core"])
    return cache.digest(repositories.CHAMPSIM.commit, configuration, str(settings["edits"]))


def built(*, install: bool) -> Path:
    """Returns the pinned ChampSim's program, and compiles it if the cache has none."""
    configuration = json.dumps(data("champsim")["core"])

    def make(build: cache.Build) -> None:
        missing = [name for name in ("g++", "make") if not shutil.which(name)]
        for header in _COMPRESSION_HEADERS:
            if not Path("/usr/include", header).exists():
                missing.append(header)
        if missing:
            system.require(missing, "building ChampSim", install=install)
        _build(build, repositories.CHAMPSIM.checkout(), configuration)

    what = "ChampSim, which takes minutes to compile,"
    return cache.ensure(f"champsim-{_build_id()}", what, make) / "champsim"


def given(path: Path) -> Path:
    """Returns the user's own build, which is named by its program or by its checkout."""
    program = path / "bin" / "champsim" if path.is_dir() else path
    if not program.is_file() or not os.access(program, os.X_OK):
        raise BadInput(
            f"{program} is no program. Give --champsim a build's bin/champsim, or leave it out."
        )
    return program.absolute()


def info_of_built(program: Path | None) -> SimulatorInfo:
    """Describes the pinned ChampSim. It has an error only if this very build was checked."""
    settings = data("champsim")
    error = dict(settings.get("error", {}))
    was_checked = error.pop("simulator", None) == _build_id()
    return {
        "program": str(program) if program else None,
        "error": cast(SimulatorAccuracy, error) if was_checked else None,
        "id": _build_id(),
        "core": settings["core"],
        "settings": cores.defaults(),
    }


def info_of_given(program: Path | None) -> SimulatorInfo:
    """Describes the user's own build, whose core is unknown."""
    return {
        "program": str(program) if program else None,
        "error": None,
        "id": cache.digest(Fingerprint([program]).sha256) if program else None,
        "core": None,
        "settings": {},
    }


def cycles(
    program: Path, trace: Path, warm_up: int, instructions: int, settings: Mapping[str, int]
) -> float:
    """Returns the cycles for exactly those instructions after the warm-up, with those settings.

    ChampSim may retire a few more, so its cycles are scaled.
    """
    variables = {cores.variable(key): str(value) for key, value in settings.items()}
    with Tree() as scratch:
        statistics = scratch.folder / "statistics.json"
        options = [
            "--hide-heartbeat",
            f"--warmup-instructions={warm_up}",
            f"--simulation-instructions={instructions}",
            f"--json={statistics}",
        ]
        output = ask([program, *options, trace.absolute()], _TIMEOUT_SECONDS, variables)
        try:
            [core] = json.loads(statistics.read_bytes())[0]["roi"]["cores"]
            retired = int(core["instructions"])
            spent = int(core["cycles"])
        except (OSError, ValueError, LookupError, TypeError):
            on_core = f" with {core_name(settings)}" if settings else ""
            last_words = quoted("".join(output).strip(), _LINES_IN_MESSAGE)
            raise JitcostError(
                f"{program} gave no statistics of one core for {trace}{on_core}:{last_words}"
            ) from None
    printed = "\n".join(output).splitlines()
    for name, value in variables.items():
        if f"{name}={value}" not in printed:
            raise JitcostError(
                f"{program} did not confirm {name}={value}, so its result is not used. "
                "Restore the edits in prefs/champsim.toml."
            )
    if spent <= 0 or abs(retired - instructions) > _RETIRED_TOLERANCE * instructions:
        raise JitcostError(
            f"{program} retired {retired:,} of {instructions:,} instructions of {trace}. Check it."
        )
    return spent * instructions / retired
