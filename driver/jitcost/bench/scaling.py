"""How the analyses grow with their input: each is timed as a whole command, start-up included."""

import itertools
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from jitasm import jitdump
from jitcost.core.errors import BadInput, JitcostError
from jitcost.harness.pipe_page import PipePage
from jitstats.format import CAPTURES
from jitstats.tables import Table
from specctl import host
from specctl.tree import Tree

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
        "objdump -D, 25 MB": ["objdump", "-D", "-b", "binary", "-m", "i386:x86-64", scratch / "code.bin"],
        "asm, 25 MB": [*_JITCOST, "asm", scratch / "1.jitdump", "--json"],
    }
    turns = [{name: _timed(command) for name, command in commands.items()} for _ in range(_TURNS)]
    runs = {name: sorted(turn[name] for turn in turns)[_TURNS // 2] for name in commands}
    runs["asm, 250 MB"] = _timed([*_JITCOST, "asm", scratch / "10.jitdump", "--json"])
    first = next(iter(runs.values()))[0]
    rows = [
        [name, f"{seconds:.1f}", f"{seconds / first:.2f}", f"{memory:.0f}"] for name, (seconds, memory) in runs.items()
    ]
    distinct = sum(file.stat().st_size for file in files) / 1e6
    return Table(
        f"Analysing code, drawn from {distinct:.0f} MB of captures", ["", "seconds", "over objdump", "peak MB"], rows
    )


def comparing(folder: Path, scratch: Path) -> Table:
    copies = [
        shutil.copytree(folder, scratch / f"host-{number}", ignore=shutil.ignore_patterns(CAPTURES))
        for number in range(100)
    ]
    runs = {
        count: _timed([*_JITCOST, "compare", *copies[:count], "--out", scratch / f"out-{count}"]) for count in (10, 100)
    }
    rows = [[str(count), f"{seconds:.1f}", f"{memory:.0f}"] for count, (seconds, memory) in runs.items()]
    return Table("Comparing copies of one study", ["folders", "seconds", "peak MB"], rows)
