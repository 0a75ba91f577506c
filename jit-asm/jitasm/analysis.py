"""Streams jitdump files through the decoder and the classifier into totals, and into the sites table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from jitasm import jitdump, sites, trace
from jitasm.classify import MITIGATIONS
from jitasm.ops import Code
from jitasm.rates import Executions
from jitasm.sites import Site
from jitasm.table import SitesTable
from jitasm.tally import Examples, Totals, shape_of
from jitasm.tiers import tier_of


@dataclass
class Process:
    """What one file holds."""

    subtest: str
    architecture: str
    by_tier: dict[str, Totals] = field(default_factory=lambda: defaultdict(Totals))
    problem: str | None = None
    executions: Executions | None = None
    #: The executions of each mitigation site that ran at all.
    hot_sites: list[int] = field(default_factory=list)
    #: What a live capture could not attribute.
    accounting: dict[str, int] = field(default_factory=dict)
    file: str | None = None


class Capture:
    """The code of one arm: a file for each subtest, or one file."""

    def __init__(self, arm: str | None = None, window: int = sites.WINDOW, table: SitesTable | None = None) -> None:
        self.arm = arm
        self.window = window
        self.processes: list[Process] = []
        self.examples = Examples()
        self._table = table

    def add(self, source: Path | BinaryIO, subtest: str = "") -> Process:
        """A trace that lies beside a file gives its sites their weights. Raises CaptureError."""
        hits = None
        if isinstance(source, Path) and source.is_file() and trace.beside(source).is_file():
            with jitdump.Reader(source) as reader:
                hits = trace.attribute(trace.load(trace.beside(source)), reader)
        with jitdump.Reader(source) as reader:
            process = Process(subtest, reader.architecture, executions=Executions(hits.sizes) if hits else None)
            process.file = str(source) if isinstance(source, Path) else None
            for number, blob in enumerate(reader):
                self._add_blob(process, blob, hits.by_blob.get(number, []) if hits else [])
            process.problem = reader.problem
        self.processes.append(process)
        return process

    def _add_blob(self, process: Process, blob: jitdump.Blob, hits: Sequence[tuple[int, int, int]]) -> None:
        tier = tier_of(blob.name)
        totals = process.by_tier[tier]
        code = sites.decode(blob, process.architecture)
        sizes = totals.sizes
        sizes["code_objects"] += 1
        sizes["code_bytes"] += len(blob.code)
        sizes["instructions"] += code.instructions
        sizes[code.barrier] += len(code.barriers)
        found = sites.find_sites(blob, code, max(self.window, sites.HORIZON))
        executed = self._weigh(process.executions, tier, code, found, hits) if process.executions and hits else {}
        for site in found:
            count, shape = executed.get(site.offset, 0), shape_of(site)
            totals.sites[shape] += 1
            totals.add_cost(site.kind, *site.added)
            if count:
                totals.executions[shape] += count
                process.hot_sites += [count] * (site.kind in MITIGATIONS)
            self.examples.offer(count, process.subtest, tier, blob.name, blob.address + site.offset, site)
        for fence in sites.fences(blob, code):
            totals.add_cost(fence.kind, *fence.added)
            count = executed.get(fence.offset, 0)
            self.examples.offer(count, process.subtest, tier, blob.name, blob.address + fence.offset, fence)
        if self._table and found:
            file = None if self.arm else process.file
            sampled = int(process.executions.sizes.sum()) if process.executions else 0
            self._table.add(self.arm, process.subtest, tier, blob, found, executed, sampled, file)

    def _weigh(
        self, counted: Executions, tier: str, code: Code, found: list[Site], hits: Sequence[tuple[int, int, int]]
    ) -> dict[int, int]:
        """Counts the hits window by window. Returns the executions of each offset."""
        keys = {code.offset(position): ["lfence"] for position in code.barriers}
        for site in found:
            reach = {"cmov_load": self.window, "cmov_load_adjacent": 1}
            within = [key for key, distance in reach.items() if shape_of(site).loads_within(distance)]
            keys[site.offset] = [*["cmov"] * shape_of(site).is_move, site.kind, *within]
        executed: dict[int, int] = defaultdict(int)
        for offset, window, count in hits:
            executed[offset] += count
            for key in ("instructions", *keys.get(offset, ())):
                counted.counts[tier, key][window] += count
        return executed
