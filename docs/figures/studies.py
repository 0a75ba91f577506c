"""Runs the studies of studies.toml, packs their results into stored/, and opens those again."""

import json
import os
import shlex
import shutil
import subprocess
import tarfile
import tomllib
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import jitstats
from benchmarks import record
from jitcost.core.errors import BadInput, JitcostError
from jitcost.core.paths import NODE, ROOT
from jitcost.setup.python_env import users_environment
from jitstats.api import LoadedResults
from jitstats.kinds.capture.document import ArmOrFile
from jitstats.kinds.common.document import ArmSummary, Summary
from jitstats.kinds.explanation.describing import describe
from jitstats.kinds.explanation.document import ExplanationDocument
from jitstats.kinds.guards.document import Guards
from jitstats.kinds.guards.stored import guards_of
from jitstats.kinds.registry import report_of
from jitstats.store.format import Manifest
from jitstats.store.reading import read_manifest

STORED = Path(__file__).parent / "stored"
_STUDIES = Path(__file__).with_name("studies.toml")
COMMANDS: dict[str, str] = tomllib.loads(_STUDIES.read_text("utf-8"))["studies"]
#: The commands run here, so that a workload's path is relative to it.
_WORK = ROOT / "results" / "figures"
#: Large files that no figure is made from: machine code, traces, and what `report` can write again.
_LEFT_OUT = [
    "*.jitdump*",
    "*.xz",
    "*.npz",
    "*.html",
    "*.md",
    "*.trace.json",
    "*.map.csv",
    "sites.csv",
    "simulations",
]
#: These have megabytes of profiles in their cells. Only what their commands printed is stored.
_STORED_WITHOUT_CELLS = ["native", "ssbd-loads"]
_EXPLANATION = "explanation.json"
_GATE_TRIPPED = 3
#: The variables that may name a workload in place of a pinned suite.
_VARIABLES = {"speedometer3": "SPEEDOMETER", "jetstream3": "JETSTREAM"}
_unpacked = TemporaryDirectory(prefix="jitcost-figures-")


def _with_folder(name: str) -> str:
    """Returns a study's command with --out, which has to come before any command that it runs."""
    own_options, separator, inner_command = COMMANDS[name].partition(" -- ")
    return f"{own_options} --out results/{name}{separator}{inner_command}"


def _as_typed(command: str) -> str:
    name, _, options = command.partition(" ")
    return f"npm run {name} -- {options}".removesuffix(" -- ")


def _words(name: str) -> list[str]:
    """Returns a study's command, with any suite replaced that a variable names."""
    words = []
    for word in shlex.split(_with_folder(name)):
        if word in _VARIABLES:
            word = os.environ.get(_VARIABLES[word], word)
        words.append(word)
    return words


def _described(results: LoadedResults, name: str) -> ExplanationDocument:
    assert results.explanation
    return describe(results.explanation, f"results/{name}")


def measure(name: str) -> None:
    """Runs one study into results/figures/, and replaces its stored results if it ends well."""
    if name not in COMMANDS:
        raise BadInput(f"studies.toml has no study {name}. Choose from: {', '.join(COMMANDS)}.")
    folder = _WORK / "results" / name
    shutil.rmtree(folder, ignore_errors=True)
    _WORK.mkdir(parents=True, exist_ok=True)
    if not (_WORK / "docs").exists():
        (_WORK / "docs").symlink_to(ROOT / "docs")
    words = _words(name)
    if words[0] == "bench":
        command = [str(NODE), str(ROOT / "tests/benchmarks/run.mjs"), *words[1:]]
    else:
        command = [str(NODE), str(ROOT / "driver/bin/jitcost.mjs"), *words]
    variables = users_environment() | {"INIT_CWD": str(_WORK)}
    done = subprocess.run(command, cwd=_WORK, env=variables)
    # A benchmark whose check failed has a result too, and the manual has to show it.
    has_findings = (folder / record.FILE).exists()
    if done.returncode not in (0, _GATE_TRIPPED) and not has_findings:
        raise JitcostError(
            f"the study {name} exited with {done.returncode}, "
            "so its stored results stay as they were."
        )
    if name in _STORED_WITHOUT_CELLS and not has_findings:
        document = _described(jitstats.load(folder), name)
        (folder / _EXPLANATION).write_text(json.dumps(document), "utf-8")
    pack(folder)


def pack(folder: Path) -> None:
    left_out = list(_LEFT_OUT)
    if folder.name in _STORED_WITHOUT_CELLS:
        left_out.append("cells")

    def kept(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if any(Path(member.name).match(pattern) for pattern in left_out):
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    STORED.mkdir(exist_ok=True)
    with tarfile.open(STORED / f"{folder.name}.tar.xz", "w:xz", preset=9) as archive:
        archive.add(folder, folder.name, filter=kept)


class StoredStudy:
    """One study's results, unpacked for as long as the program runs."""

    def __init__(self, name: str, part: str = "") -> None:
        """Unpacks a study. For a benchmark, `part` names one of its folders."""
        self.name = name
        self.folder = Path(_unpacked.name, name, part)
        with tarfile.open(STORED / f"{name}.tar.xz") as archive:
            archive.extractall(_unpacked.name, filter="data")

    @property
    def command(self) -> str:
        """What to type to repeat the study."""
        return _as_typed(COMMANDS[self.name])

    @property
    def command_with_folder(self) -> str:
        return _as_typed(_with_folder(self.name))

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.folder)

    @cached_property
    def benchmark(self) -> record.Record:
        return record.read(self.folder)

    @cached_property
    def guards(self) -> Guards:
        guards = guards_of(self.results.manifest)
        assert guards
        return guards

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
    def explanation(self) -> ExplanationDocument:
        if self.name in _STORED_WITHOUT_CELLS:
            text = (self.folder / _EXPLANATION).read_text("utf-8")
            return cast(ExplanationDocument, json.loads(text))
        return _described(self.results, self.name)

    def capture(self, arm: str) -> ArmOrFile:
        assert self.results.captures
        captures = self.results.captures["captures"]
        return next(capture for capture in captures if capture["arm"] == arm)


@cache
def stored(name: str) -> StoredStudy:
    return StoredStudy(name)
