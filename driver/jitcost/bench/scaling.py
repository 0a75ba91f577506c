"""How jitcost's own work grows with its input: a round's bookkeeping, and the analyses as whole commands."""

import itertools
import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from jitasm.decode import jitdump
from jitcost.bench.rig import Finding, Rig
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

_SIZES, _REPEATS, _MOST_GROWTH = (1000, 10_000), 25, 2


def _after(rig: Rig, rounds: int) -> Runner:
    """A study of `true`, whose first round stands in for all that came before."""
    study = Study(command=CommandSpec(argv=["true"]), select=["none", "control"])
    plan = prepare(study, rig.surveyor, Command(study.command, []))
    store = Store.create(rig.folder / f"bookkeeping-{rounds}", plan.manifest(["bench"]))
    runner = Runner(plan, store, rig.tell)
    runner.add_round()
    first, later = store.results, range(2, rounds + 1)
    launches = [
        row.model_copy(update={"id": f"{row.id}-{n}", "round": n})
        for n in later
        for row in first.launch_rows
    ]
    rows = first.sample_rows
    samples = [
        row.model_copy(update={"launch": f"{row.launch}-{n}", "round": n})
        for n in later
        for row in rows
    ]
    store.add(launches, samples)
    return runner


def _seconds(runner: Runner) -> float:
    """Of this process's CPU time, which leaves out the launchers and the command."""
    began = time.process_time()
    runner.estimate()
    runner.add_round()
    return time.process_time() - began


def bookkeeping(rig: Rig) -> Finding:
    runners = [_after(rig, size) for size in _SIZES]
    few, many = map(
        statistics.median,
        zip(*(list(map(_seconds, runners)) for _ in range(_REPEATS)), strict=True),
    )
    by_size = dict(zip(_SIZES, (few, many), strict=True))
    rows = [
        [f"{size:,}", f"{1000 * each:.0f}", f"{each / few:.2f}"] for size, each in by_size.items()
    ]
    table = Table("Bookkeeping for one round", ["after rounds", "ms", "growth"], rows)
    return Finding(table, many <= _MOST_GROWTH * few)


_CODE_BYTES = 25_000_000
#: objdump and asm alternate this often, and each gives its median.
_TURNS = 3
_JITCOST = [sys.executable, "-m", "jitcost"]


def _timed(command: Sequence[str | Path]) -> tuple[float, float]:
    """Seconds, and peak memory in MB. A small launcher starts it, because a child's peak includes its parent's."""
    with Tree(host.module_command("specctl.timed"), os.environ, pipes=True) as tree:
        terms = {"env": dict(os.environ), "cwd": str(Path.cwd()), "cpus": [], "capture": False}
        done = PipePage(tree, 3600).call("run", argv=list(map(str, command)), **terms)
    if done["exit"]:
        raise JitcostError(f"{command[0]} failed in the benchmark: {done['stderr'][-300:]}")
    return done["wall_ns"] / 1e9, (done["peak_bytes"] or 0) / 1e6


def _blobs(files: Sequence[Path], size: int) -> Iterator[jitdump.Blob]:
    """The files' code, again and again until there is that much."""
    for file in itertools.cycle(files):
        with jitdump.Reader(file) as reader:
            for blob in reader:
                yield blob
                if (size := size - len(blob.code)) <= 0:
                    return


def decoding(folder: Path, scratch: Path) -> Table:
    if not (files := sorted(folder.glob(f"{CAPTURES}/all-jit/*.jitdump"))):
        raise BadInput(f"{folder} has no capture of all-jit. Make one with: asm --out {folder}")
    with (scratch / "code.bin").open("wb") as raw:
        raw.writelines(blob.code for blob in _blobs(files, _CODE_BYTES))
    for times in (1, 10):
        with (scratch / f"{times}.jitdump").open("wb") as stream:
            jitdump.write(stream, _blobs(files, times * _CODE_BYTES))
    commands: dict[str, list[str | Path]] = {
        "objdump -D, 25 MB": [
            "objdump",
            "-D",
            "-b",
            "binary",
            "-m",
            "i386:x86-64",
            scratch / "code.bin",
        ],
        "asm, 25 MB": [*_JITCOST, "asm", scratch / "1.jitdump", "--json"],
    }
    turns = [{name: _timed(command) for name, command in commands.items()} for _ in range(_TURNS)]
    runs = {name: sorted(turn[name] for turn in turns)[_TURNS // 2] for name in commands}
    runs["asm, 250 MB"] = _timed([*_JITCOST, "asm", scratch / "10.jitdump", "--json"])
    first = next(iter(runs.values()))[0]
    rows = [
        [name, f"{time:.1f}", f"{time / first:.2f}", f"{memory:.0f}"]
        for name, (time, memory) in runs.items()
    ]
    distinct = sum(file.stat().st_size for file in files) / 1e6
    title = f"Analysing code, drawn from {distinct:.0f} MB of captures"
    return Table(title, ["", "seconds", "over objdump", "peak MB"], rows)


def comparing(folder: Path, scratch: Path) -> Table:
    copies = [
        shutil.copytree(folder, scratch / f"host-{number}", ignore=shutil.ignore_patterns(CAPTURES))
        for number in range(100)
    ]
    runs = {
        count: _timed([*_JITCOST, "compare", *copies[:count], "--out", scratch / f"out-{count}"])
        for count in (10, 100)
    }
    rows = [
        [str(count), f"{seconds:.1f}", f"{memory:.0f}"] for count, (seconds, memory) in runs.items()
    ]
    return Table("Comparing copies of one study", ["folders", "seconds", "peak MB"], rows)
