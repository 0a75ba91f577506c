"""Holds `guards --against` to builds that have lost a guard, to others, and to the clock.

SpiderMonkey reads a mitigation's option at each place that emits its guard. A copy of the shell in
which one read gives false is a build whose patch has dropped that guard, and takes no compiler to
make.
"""

import copy
import math
import os
import re
import shutil
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks import speed
from benchmarks.rig import Finding, Rig, run_command
from jitasm.live.memory import Memory, mappings
from jitcost.arms import cell
from jitcost.arms.arm import Arm
from jitcost.arms.cell import Instrument, Part
from jitcost.core.errors import JitcostError
from jitcost.core.events import Said
from jitcost.experiments.guards import inventory, probes
from jitcost.experiments.guards.probes import ProbedArm
from jitcost.run import launching
from jitcost.run.plan import Plan, prepare
from jitcost.study.model import Study
from jitstats.kinds.guards.document import GuardDifference
from jitstats.kinds.guards.findings import by_name
from jitstats.render.sections import Table
from specctl.tree import Tree

#: A read of an option is `cmp byte [rip+X], 0`.
_READ = re.compile(rb"\x80\x3d(....)\x00", re.S)
_READ_BYTES = 7
#: `cmp eax, eax` and a NOP, which take the place of a read that is to give false.
_AS_FALSE = bytes.fromhex("39c00f1f440000")
#: The opcode of `or byte [rip+X], 1`, which takes the place of a read that is to set a flag.
_SETS_FLAG = b"\x80\x0d"
#: The options are neighbouring bytes, in this order.
_OPTIONS = ("index", "object", "string", "value", "fence")
#: Of an ELF header: the offset, the size and the number of the program headers.
_ELF_HEADER = struct.Struct("<32xQ14xHH")
#: Of a program header: the type, the address, and the size in memory.
_PROGRAM_HEADER = struct.Struct("<I12xQ16xQ")
_PT_LOAD = 1
#: The options of so many of them are read often enough to find them all by.
_OFTEN_READ = 3
_COPIES_AT_ONCE = 2
_LEAST_FOUND_SHARE = 0.9
_RUNS_FOR_EACH_LOAD = 10


class OptionRead(NamedTuple):
    """One place at which the shell reads a mitigation's option."""

    option: str
    offset: int


def reads_in(shell: bytes) -> list[OptionRead]:
    """Finds the options, as the neighbouring bytes that are read most often.

    The address of code is taken to be its offset in the file.
    """
    offsets = defaultdict(list)
    for match in _READ.finditer(shell):
        address = match.end() + int.from_bytes(match[1], "little", signed=True)
        offsets[address].append(match.start())

    def how_often_read(first: int) -> int:
        return math.prod(len(offsets.get(first + step, [])) for step in range(_OFTEN_READ))

    first = max(offsets, key=how_often_read)
    reads = []
    for step, option in enumerate(_OPTIONS):
        reads += [OptionRead(option, offset) for offset in offsets[first + step]]
    return reads


def _copy(shell: bytes, edits: dict[int, bytes], file: Path) -> Path:
    content = bytearray(shell)
    for offset, replacement in edits.items():
        content[offset : offset + len(replacement)] = replacement
    file.write_bytes(content)
    file.chmod(0o755)
    return file


def without(shell: bytes, reads: Sequence[OptionRead], file: Path) -> Path:
    """Writes a copy of the shell in which those reads give false."""
    return _copy(shell, {read.offset: _AS_FALSE for read in reads}, file)


def _plan(rig: Rig, binary: Path | None = None) -> Plan:
    path = str(binary) if binary else None
    return prepare(Study(browser="spidermonkey", binary=path, select=["all-jit"]), rig.surveyor)


class _FlagReader(Instrument[bytes]):
    """Reads a run of bytes from the shell's own image, after the warm-up."""

    def __init__(self, offset: int, count: int) -> None:
        self._offset = offset
        self._count = count

    def read(self, part: Part) -> bytes:
        pid = part.sessions[0].page.pid
        part.run(part.iterations_in(0.5))
        program = os.readlink(f"/proc/{pid}/exe")
        image = next(mapping for mapping in mappings(pid) if mapping.file == program)
        with Memory(pid) as memory:
            return memory.read(image.start + self._offset, self._count)


def _end_of_data(shell: bytes) -> int:
    """Returns the address after the last loaded segment. The rest of that page is unused."""
    first, size, count = _ELF_HEADER.unpack_from(shell)
    headers = [_PROGRAM_HEADER.unpack_from(shell, first + size * index) for index in range(count)]
    ends: list[int] = [address + length for kind, address, length in headers if kind == _PT_LOAD]
    return max(ends)


def _reached_on_octane(
    rig: Rig, shell: bytes, reads: Sequence[OptionRead], folder: Path
) -> set[OptionRead]:
    """Runs a copy in which each read gives true, and sets a flag after the shell's data."""
    first_flag = _end_of_data(shell)
    edits = {}
    for index, read in enumerate(reads):
        displacement = first_flag + index - (read.offset + _READ_BYTES)
        edits[read.offset] = _SETS_FLAG + struct.pack("<ib", displacement, 1)
    plan = _plan(rig, _copy(shell, edits, folder / "flagging"))
    workload = plan.protocol.workload
    reached = set()
    with launching.Attempt("canary", 0, 0, 1).launched(plan.arms) as sessions:
        for name in workload.subtests:
            reader = _FlagReader(first_flag, len(reads))
            flags = cell.run(reader, sessions, workload.content([name]), name)[-1]
            reached |= {read for read, flag in zip(reads, flags, strict=True) if flag}
    return reached


class Outcome(NamedTuple):
    """What the probes make of one copy."""

    #: "found", "missed", "gains", "crashes" or "no effect".
    word: str
    findings: int = 0
    #: Whether each row of each finding has two listings, which differ.
    has_listings: bool = False


def _is_listed(row: GuardDifference) -> bool:
    pairs = [(listings["before"], listings["after"]) for listings in row["evidence"]]
    return bool(pairs) and all(old != new and "\n" in old and "\n" in new for old, new in pairs)


def _in_copy(arm: Arm, binary: Path) -> Arm:
    """Returns the arm in a copy of its shell, which saves the launches that survey a build."""
    engine = copy.copy(arm.engine)
    engine.binary = binary
    wanted = {key: value for key, value in arm.wanted.items() if not key.startswith("program")}
    return replace(arm, engine=engine, wanted=wanted)


def _outcome(arm: Arm, read: OptionRead, parent: ProbedArm, *, is_reached: bool) -> Outcome:
    (patched,) = probes.probe([probes.unverified(arm)], lambda _: None)
    compared = inventory.compared("", patched, parent)
    losses = compared["lost"]
    if any(loss["class"] == read.option for loss in losses):
        return Outcome("found", len(by_name(losses)), all(map(_is_listed, losses)))
    if compared["gained"] and not compared["removed"]:
        return Outcome("gains")
    if is_reached or patched.counts["operations"] != parent.counts["operations"]:
        return Outcome("missed")
    return Outcome("no effect")


def outcomes_of(
    rig: Rig, shell: bytes, reads: Sequence[OptionRead], reached: set[OptionRead]
) -> dict[OptionRead, Outcome]:
    """Probes the shell once, and sets a copy without each read against that."""
    (arm,) = _plan(rig).arms
    (parent,) = probes.probe([arm], rig.tell)

    def outcome_of(read: OptionRead) -> Outcome:
        binary = without(shell, [read], scratch.folder / f"{read.offset:x}")
        try:
            outcome = _outcome(_in_copy(arm, binary), read, parent, is_reached=read in reached)
        except JitcostError:
            # Two places that read the option now disagree, as on whether a register is free.
            outcome = Outcome("crashes")
        binary.unlink()
        rig.tell(Said(f"{read.option} at {read.offset:#x}: {outcome.word}"))
        return outcome

    with Tree() as scratch, ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
        return dict(zip(reads, pool.map(outcome_of, reads), strict=True))


def tallied(outcomes: dict[OptionRead, Outcome]) -> Finding:
    rows = []
    for option in _OPTIONS:
        of_option = [outcome for read, outcome in outcomes.items() if read.option == option]
        words = Counter(outcome.word for outcome in of_option)
        listed = sum(outcome.has_listings for outcome in of_option)
        single = sum(outcome.findings == 1 for outcome in of_option)
        counts = [len(of_option), words["found"], listed, single]
        counts += [words["missed"], words["gains"], words["crashes"], words["no effect"]]
        rows.append([option, *map(str, counts)])
    header = ["option", "copies", "loss found", "found with listings", "found as one finding"]
    header += ["loss missed", "gains a guard", "crashes", "no effect"]
    totals = Counter(outcome.word for outcome in outcomes.values())
    finds_enough = totals["found"] >= _LEAST_FOUND_SHARE * (totals["found"] + totals["missed"])
    lists_all = totals["found"] == sum(outcome.has_listings for outcome in outcomes.values())
    table = Table("Copies of the shell with one read off", header, rows)
    return Finding(table, finds_enough and lists_all)


def dropped(rig: Rig) -> Finding:
    """Turns each read off in a copy of its own, and counts the losses that the probes find.

    A read that Octane executes is taken to change its code, which can only count against them.
    """
    shell = Path(str(_plan(rig).arms[0].engine.shipped["program"])).read_bytes()
    reads = reads_in(shell)
    with Tree() as scratch:
        reached = _reached_on_octane(rig, shell, reads, scratch.folder)
    return tallied(outcomes_of(rig, shell, reads, reached))


@contextmanager
def _busy_loops(count: int) -> Iterator[None]:
    with Tree([str(shutil.which("sh")), "-c", "while :; do :; done & " * count + "wait"]):
        yield


def against_itself(rig: Rig) -> Finding:
    """Compares a build with itself, again and again. A run that finds a loss ends the benchmark.

    Half of the runs have busy loops beside them, and the others a time limit.
    """
    whole = rig.study("whole", protocol="official", select=["none"])
    whole.add_round()
    one_run = speed.whole_run_seconds(whole.results)
    most_whole_runs = 2 if whole.plan.arms[0].engine.is_browser else 1
    rows = []
    holds = True
    for loops in (0, 2):
        with _busy_loops(loops):
            runs = [
                run_command(rig, f"guards-{loops}-{run}", "guards", "--against", rig.browser)
                for run in range(_RUNS_FOR_EACH_LOAD)
            ]
        longest = max(run.seconds for run in runs)
        rows.append([str(loops), str(len(runs)), f"{longest:.1f}", f"{longest / one_run:.2f}"])
        if not loops:
            holds = longest <= most_whole_runs * one_run
    header = ["busy loops", "runs that passed", "longest run, s", "longest, in whole Octane runs"]
    return Finding(Table(f"{rig.browser} against itself", header, rows), holds)
