"""Holds `guards --against` to builds that have lost a guard, to builds that have not, and to the clock.

SpiderMonkey reads a mitigation's option at each place that emits its guard. A copy of the shell in which one read
gives false is a build whose patch has dropped that guard, and takes no compiler to make.
"""

import math
import os
import re
import shutil
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from jitasm.live.memory import Memory, mappings
from jitcost.arms import cell
from jitcost.arms.cell import Instrument, Part
from jitcost.bench import speed
from jitcost.bench.rig import Finding, Rig, run_command
from jitcost.core.errors import JitcostError
from jitcost.core.events import Said
from jitcost.experiments.guards import probes
from jitcost.run import launching
from jitcost.run.plan import Plan, prepare
from jitcost.study.model import Study
from jitstats.kinds.guards import document
from jitstats.kinds.guards.document import Probed
from jitstats.render.sections import Table
from specctl.tree import Tree

#: A read is `cmp byte [rip+X], 0`. In its place go `cmp eax, eax` and a NOP, or `or byte [rip+X], 1` for a flag.
_READ, _AS_FALSE, _SETS_FLAG = (
    re.compile(rb"\x80\x3d(....)\x00", re.S),
    bytes.fromhex("39c00f1f440000"),
    b"\x80\x0d",
)
_READ_BYTES = 7
#: These options are neighbouring bytes, in this order.
_OPTIONS = ("index", "object", "string")
_ELF, _SEGMENT, _LOAD = struct.Struct("<32xQ14xHH"), struct.Struct("<I4xQQ8xQQ"), 1
_REPEATS = 20


class Read(NamedTuple):
    option: str
    offset: int


def reads_in(shell: bytes) -> list[Read]:
    """Finds the options as the neighbouring bytes that are read most often. Code lies at its offset in the file."""
    offsets = defaultdict(list)
    for match in _READ.finditer(shell):
        offsets[match.end() + int.from_bytes(match[1], "little", signed=True)].append(match.start())
    counts = Counter({address: len(own) for address, own in offsets.items()})
    first = max(
        counts,
        key=lambda address: math.prod(counts[address + step] for step in range(len(_OPTIONS))),
    )
    return [
        Read(name, offset) for step, name in enumerate(_OPTIONS) for offset in offsets[first + step]
    ]


def _copy(shell: bytes, edits: dict[int, bytes], file: Path) -> Path:
    content = bytearray(shell)
    for offset, replacement in edits.items():
        content[offset : offset + len(replacement)] = replacement
    file.write_bytes(content)
    file.chmod(0o755)
    return file


def without(shell: bytes, reads: Sequence[Read], file: Path) -> Path:
    """Writes a copy of the shell in which those reads give false."""
    return _copy(shell, {read.offset: _AS_FALSE for read in reads}, file)


def _plan(rig: Rig, binary: Path | None = None) -> Plan:
    return prepare(
        Study(browser="spidermonkey", binary=str(binary) if binary else None, select=["all-jit"]),
        rig.surveyor,
    )


class _Flags(Instrument[bytes]):
    """Reads a run of bytes from the shell's own image, after the warm-up."""

    def __init__(self, offset: int, count: int) -> None:
        self._offset, self._count = offset, count

    def read(self, part: Part) -> bytes:
        pid = part.sessions[0].page.pid
        part.run(part.iterations_in(0.5))
        image = next(each for each in mappings(pid) if each.file == os.readlink(f"/proc/{pid}/exe"))
        with Memory(pid) as memory:
            return memory.read(image.start + self._offset, self._count)


def _reached_on_octane(rig: Rig, shell: bytes, reads: Sequence[Read], folder: Path) -> set[Read]:
    """Runs a copy in which each read gives true and sets a flag, in the unused bytes after the shell's data."""
    first, size, count = _ELF.unpack_from(shell)
    segments = [_SEGMENT.unpack_from(shell, first + size * number) for number in range(count)]
    end = max(address + length for kind, _, address, _, length in segments if kind == _LOAD)
    edits = {
        read.offset: _SETS_FLAG + struct.pack("<ib", end + number - read.offset - _READ_BYTES, 1)
        for number, read in enumerate(reads)
    }
    plan, reached = _plan(rig, _copy(shell, edits, folder / "flagging")), set[Read]()
    workload = plan.protocol.workload
    with launching.Attempt("canary", 0, 0, 1).launched(plan.arms) as sessions:
        for name in workload.subtests:
            flags = cell.run(_Flags(end, len(reads)), sessions, workload.content([name]), name)[-1]
            reached |= {read for read, flag in zip(reads, flags, strict=True) if flag}
    return reached


def _outcome(rig: Rig, copy: Path, read: Read, parent: Probed, is_reached: bool) -> str:
    try:
        (own,) = probes.probe([probes.unverified(_plan(rig, copy).arms[0])], lambda _: None)
    except (
        JitcostError
    ):  # Two places that read the option now disagree, as on whether a register is free.
        return "crashes"
    lost = [
        each for each in document.describe("", own, parent)["lost"] if each["class"] == read.option
    ]
    rig.tell(
        Said(
            f"{read.option} at {read.offset:#x}: {', '.join(each['tier'] for each in lost) or 'nothing lost'}"
        )
    )
    if lost:
        return "found"
    return "missed" if is_reached or own["operations"] != parent["operations"] else "no effect"


def dropped(rig: Rig) -> Finding:
    """A read that Octane executes is taken to change its code, which can only count against the probes."""
    arm = _plan(rig).arms[0]
    shell = Path(str(arm.engine.shipped["program"])).read_bytes()
    (parent,), reads, outcomes = (
        probes.probe([arm], rig.tell),
        reads_in(shell),
        Counter[tuple[str, str]](),
    )
    with Tree() as scratch:
        reached = _reached_on_octane(rig, shell, reads, scratch.folder)
        for read in reads:
            copy = without(shell, [read], scratch.folder / f"{read.offset:x}")
            outcomes[read.option, _outcome(rig, copy, read, parent, read in reached)] += 1
            copy.unlink()
    header = ["option", "found", "missed", "crashes", "no effect"]
    rows = [[name, *(str(outcomes[name, outcome]) for outcome in header[1:])] for name in _OPTIONS]
    found, missed = (
        sum(outcomes[name, outcome] for name in _OPTIONS) for outcome in ("found", "missed")
    )
    return Finding(
        Table("Copies of the shell with one read off", header, rows),
        found >= 0.9 * (found + missed),
    )


@contextmanager
def _busy_loops(count: int) -> Iterator[None]:
    with Tree([str(shutil.which("sh")), "-c", "while :; do :; done & " * count + "wait"]):
        yield


def against_itself(rig: Rig) -> Finding:
    """A run that finds a loss ends the benchmark. Half have busy loops beside them, and the others a time limit."""
    whole = rig.study("whole", protocol="official", select=["none"])
    whole.add_round()
    one_run, rows, holds = speed.whole_run_seconds(whole.results), [], True
    for loops in (0, 2):
        with _busy_loops(loops):
            runs = [
                run_command(rig, None, "guards", "--against", rig.browser)
                for _ in range(_REPEATS // 2)
            ]
        longest = max(each.seconds for each in runs)
        rows.append([str(loops), str(len(runs)), f"{longest:.1f}", f"{longest / one_run:.2f}"])
        holds &= bool(loops) or longest <= one_run * (
            2 if whole.plan.arms[0].engine.is_browser else 1
        )
    header = ["busy loops", "runs without a loss", "longest, s", "in whole Octane runs"]
    return Finding(Table(f"{rig.browser} against itself", header, rows), holds)
