"""How the analyses grow with their input: each is timed as a whole command, start-up included."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from jitasm import jitdump
from jitcost.errors import BadInput, JitcostError
from jitstats.format import CAPTURES
from jitstats.tables import Table

_CODE_BYTES = 25_000_000
_JITCOST = [sys.executable, "-m", "jitcost"]


def _timed(command: Sequence[str | Path]) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    start = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise JitcostError(f"{command[0]} failed in the benchmark.")
    return time.monotonic() - start, usage.ru_maxrss / 1000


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
    runs = {"objdump -D, 25 MB": _timed(["objdump", "-D", "-b", "binary", "-m", "i386:x86-64", scratch / "code.bin"])}
    for times in (1, 10):
        with (scratch / "code.jitdump").open("wb") as stream:
            jitdump.write(stream, _blobs(files, times * _CODE_BYTES))
        runs[f"asm, {25 * times} MB"] = _timed([*_JITCOST, "asm", scratch / "code.jitdump", "--json"])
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
