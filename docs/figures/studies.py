"""Runs the studies that studies.toml lists, packs their results into stored/, and opens those again."""

import json
import os
import shlex
import shutil
import subprocess
import tarfile
import time
import tomllib
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jitstats
from jitcost.core.errors import BadInput, JitcostError
from jitcost.core.paths import NODE, ROOT
from jitcost.setup.python_env import users_environment
from jitstats.api import LoadedResults
from jitstats.kinds.common.document import ArmSummary, Summary
from jitstats.kinds.explanation import document as explanation
from jitstats.kinds.registry import report_of

STORED = Path(__file__).parent / "stored"
COMMANDS: dict[str, str] = tomllib.loads(
    Path(__file__).with_name("studies.toml").read_text("utf-8")
)["studies"]
#: The commands run here, so that a workload's path is relative to it.
_WORK = ROOT / "results" / "figures"
#: These are large, and no figure is made from them: machine code, traces, and what `report` can write again.
_LEFT_OUT = [
    "*.jitdump*",
    "*.xz",
    "*.npz",
    "*.html",
    "*.md",
    "*.trace.json",
    "sites.csv",
    "simulations",
]
_PRINTED, _SECONDS = "printed.json", "seconds.txt"
_GATE_TRIPPED = 3
_unpacked = TemporaryDirectory(prefix="jitcost-figures-")


def _words(name: str) -> list[str]:
    """Returns the study's command. JETSTREAM and SPEEDOMETER may name a workload in place of the pinned suite."""
    words = shlex.split(COMMANDS[name])
    for suite in ("speedometer", "jetstream"):
        words = [
            os.environ.get(suite.upper(), word) if word == f"{suite}3" else word for word in words
        ]
    return words


def _writes_a_folder(name: str) -> bool:
    return not COMMANDS[name].startswith("guards")


def measure(name: str) -> None:
    """Runs one study into results/figures/, and replaces its stored results if it ends well."""
    if name not in COMMANDS:
        raise BadInput(f"studies.toml has no study {name}. Choose from: {', '.join(COMMANDS)}.")
    folder, words = _WORK / "results" / name, _words(name)
    shutil.rmtree(folder, ignore_errors=True)
    _WORK.mkdir(parents=True, exist_ok=True)
    has_folder = _writes_a_folder(name)
    words += ["--out", f"results/{name}"] if has_folder else ["--json"]
    began = time.monotonic()
    if words[0] == "bench":
        command = [str(NODE), str(ROOT / "tests/benchmarks/run.mjs"), *words[1:]]
    else:
        command = [str(NODE), str(ROOT / "driver/bin/jitcost.mjs"), *words]
    variables = users_environment() | {"INIT_CWD": str(_WORK)}
    done = subprocess.run(
        command, cwd=_WORK, env=variables, stdout=None if has_folder else subprocess.PIPE
    )
    if done.returncode not in (0, _GATE_TRIPPED):
        raise JitcostError(
            f"the study {name} exited with {done.returncode}, so its stored results stay as they were."
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _SECONDS).write_text(f"{time.monotonic() - began:.0f}\n", "utf-8")
    if not has_folder:
        (folder / _PRINTED).write_bytes(done.stdout)
    pack(folder)


def pack(folder: Path) -> None:
    def kept(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if any(Path(member.name).match(pattern) for pattern in _LEFT_OUT):
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    STORED.mkdir(exist_ok=True)
    with tarfile.open(STORED / f"{folder.name}.tar.xz", "w:xz", preset=9) as archive:
        archive.add(folder, folder.name, filter=kept)


class Stored:
    """This is one study's results, unpacked for as long as the program runs."""

    def __init__(self, name: str, part: str = "") -> None:
        """`part` is one of the folders of a benchmark."""
        self.name, self.folder = name, Path(_unpacked.name, name, part)
        self.has_folder = _writes_a_folder(name)
        with tarfile.open(STORED / f"{name}.tar.xz") as archive:
            archive.extractall(_unpacked.name, filter="data")

    @property
    def command(self) -> str:
        """This is what to type to repeat it."""
        command, _, options = COMMANDS[self.name].partition(" ")
        return f"npm run {command} -- {options}".removesuffix(" -- ")

    @property
    def seconds(self) -> int:
        """This is the time of the whole command, from its start to its report."""
        return int((self.folder / _SECONDS).read_text("utf-8"))

    @cached_property
    def printed(self) -> Any:
        """This is the JSON of a command that writes no folder."""
        return json.loads((self.folder / _PRINTED).read_bytes())

    @cached_property
    def results(self) -> LoadedResults:
        return jitstats.load(self.folder)

    @cached_property
    def summary(self) -> Summary:
        return report_of(self.results).summary

    @cached_property
    def arms(self) -> dict[str, ArmSummary]:
        return {arm["name"]: arm for arm in self.summary["arms"]}

    @cached_property
    def explanation(self) -> explanation.Document:
        assert self.results.explanation
        return explanation.describe(self.results.explanation, f"results/{self.name}")

    def capture(self, arm: str) -> dict[str, Any]:
        assert self.results.captures
        captures: list[dict[str, Any]] = self.results.captures["captures"]
        return next(each for each in captures if each["arm"] == arm)


@cache
def stored(name: str) -> Stored:
    return Stored(name)
