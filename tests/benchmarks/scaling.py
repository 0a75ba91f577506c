"""How jitcost's own work grows with its input: a round's bookkeeping, and whole analyses."""

import itertools
import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.rig import Finding, Rig
from jitasm.decode import jitdump
from jitcost.core.errors import BadInput, JitcostError
from jitcost.harness.page import PipePage
from jitcost.run.plan import prepare
from jitcost.run.runner import Runner
from jitcost.study.model import CommandSpec, Study
from jitcost.workloads.command import Command
from jitstats.render.sections import Table
from jitstats.store.format import CAPTURES
from jitstats.store.writing import Store
from specctl import host
from specctl.tree import Tree

_FEW_ROUNDS = 1000
_MANY_ROUNDS = 10_000
_TIMED_ROUNDS = 25
#: A round after many may take this many times as long as one after few.
_MOST_GROWTH = 2

_CODE_BYTES = 25_000_000
#: objdump and asm alternate this often, and each gives its median.
_TURNS = 3
_FOLDER_COUNTS = (10, 100)
_TIMEOUT_SECONDS = 3600
_JITCOST = [sys.executable, "-m", "jitcost"]


def _runner_after(rig: Rig, rounds: int) -> Runner:
    """Returns a study of `true`, whose first round stands in for all that came before."""
    study = Study(command=CommandSpec(argv=["true"]), select=["none", "control"])
    plan = prepare(study, rig.surveyor, Command(study.command, []))
    store = Store.create(rig.folder / f"bookkeeping-{rounds}", plan.manifest(rig.command))
    runner = Runner(plan, store, rig.tell)
    runner.add_round()
    launches = []
    samples = []
    first = store.results
    for number in range(2, rounds + 1):
        for launch in first.launch_rows:
            place = {"id": f"{launch.id}-{number}", "round": number}
            launches.append(launch.model_copy(update=place))
        for sample in first.sample_rows:
            place = {"launch": f"{sample.launch}-{number}", "round": number}
            samples.append(sample.model_copy(update=place))
    store.add(launches, samples)
    return runner


def _seconds_of_a_round(runner: Runner) -> float:
    """Returns this process's CPU time, which leaves out the launchers and the command."""
    began = time.process_time()
    runner.estimate()
    runner.add_round()
    return time.process_time() - began


def bookkeeping(rig: Rig) -> Finding:
    """Times a round after few rounds and after many, in alternation."""
    runners = {rounds: _runner_after(rig, rounds) for rounds in (_FEW_ROUNDS, _MANY_ROUNDS)}
    times: dict[int, list[float]] = {rounds: [] for rounds in runners}
    for _ in range(_TIMED_ROUNDS):
        for rounds, runner in runners.items():
            times[rounds].append(_seconds_of_a_round(runner))
    medians = {rounds: statistics.median(seconds) for rounds, seconds in times.items()}
    after_few = medians[_FEW_ROUNDS]
    rows = [
        [f"{rounds:,}", f"{1000 * seconds:.0f}", f"{seconds / after_few:.2f}"]
        for rounds, seconds in medians.items()
    ]
    table = Table("Bookkeeping for one round", ["after rounds", "ms", "growth"], rows)
    return Finding(table, medians[_MANY_ROUNDS] <= _MOST_GROWTH * after_few)


class _Usage(NamedTuple):
    seconds: float
    peak_megabytes: float


def _timed(command: Sequence[str | Path]) -> _Usage:
    """Runs a command from a small launcher, because a child's peak memory includes its parent's."""
    terms = {"env": dict(os.environ), "cwd": str(Path.cwd()), "cpus": [], "capture": False}
    with Tree(host.module_command("specctl.timed"), os.environ, pipes=True) as tree:
        done = PipePage(tree, _TIMEOUT_SECONDS).call("run", argv=list(map(str, command)), **terms)
    if done["exit"]:
        raise JitcostError(f"{command[0]} failed in the benchmark: {done['stderr'][-300:]}")
    return _Usage(done["wall_ns"] / 1e9, (done["peak_bytes"] or 0) / 1e6)


def _blobs(files: Sequence[Path], size: int) -> Iterator[jitdump.Blob]:
    """Gives the files' code, again and again until there are that many bytes."""
    for file in itertools.cycle(files):
        with jitdump.Reader(file) as reader:
            for blob in reader:
                yield blob
                size -= len(blob.code)
                if size <= 0:
                    return


def _write_jitdump(file: Path, sources: Sequence[Path], size: int) -> Path:
    with file.open("wb") as stream:
        jitdump.write(stream, _blobs(sources, size))
    return file


def decoding(folder: Path, scratch: Path) -> Table:
    """Times `asm` beside objdump, and on ten times as much code."""
    files = sorted(folder.glob(f"{CAPTURES}/all-jit/*.jitdump"))
    if not files:
        raise BadInput(f"{folder} has no capture of all-jit. Make one with: asm --out {folder}")
    raw = scratch / "code.bin"
    raw.write_bytes(b"".join(blob.code for blob in _blobs(files, _CODE_BYTES)))
    small = _write_jitdump(scratch / "1.jitdump", files, _CODE_BYTES)
    large = _write_jitdump(scratch / "10.jitdump", files, 10 * _CODE_BYTES)
    of_objdump = []
    of_asm = []
    for _ in range(_TURNS):
        of_objdump.append(_timed(["objdump", "-D", "-b", "binary", "-m", "i386:x86-64", raw]))
        of_asm.append(_timed([*_JITCOST, "asm", small, "--json"]))
    objdump = sorted(of_objdump)[_TURNS // 2]
    runs = {
        "objdump -D, 25 MB": objdump,
        "asm, 25 MB": sorted(of_asm)[_TURNS // 2],
        "asm, 250 MB": _timed([*_JITCOST, "asm", large, "--json"]),
    }
    rows = [
        [name, f"{seconds:.1f}", f"{seconds / objdump.seconds:.2f}", f"{megabytes:.0f}"]
        for name, (seconds, megabytes) in runs.items()
    ]
    distinct_megabytes = sum(file.stat().st_size for file in files) / 1e6
    title = f"Analysing code, drawn from {distinct_megabytes:.0f} MB of captures"
    return Table(title, ["", "seconds", "over objdump", "peak MB"], rows)


def comparing(folder: Path, scratch: Path) -> Table:
    """Times `compare` on few copies of a study, and on many."""
    without_code = shutil.ignore_patterns(CAPTURES)
    copies = [
        shutil.copytree(folder, scratch / f"host-{number}", ignore=without_code)
        for number in range(max(_FOLDER_COUNTS))
    ]
    rows = []
    for count in _FOLDER_COUNTS:
        usage = _timed([*_JITCOST, "compare", *copies[:count], "--out", scratch / f"out-{count}"])
        rows.append([str(count), f"{usage.seconds:.1f}", f"{usage.peak_megabytes:.0f}"])
    return Table("Comparing copies of one study", ["folders", "seconds", "peak MB"], rows)
