"""Streams jitdump files through the decoder and the classifier into totals, and into the sites table."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from jitasm.capture.rates import Executions
from jitasm.capture.table import SitesTable
from jitasm.capture.tally import Examples, Totals, shape_of
from jitasm.capture.weights import Weighed, Weights, weights_of
from jitasm.classify import sites
from jitasm.decode import jitdump
from jitasm.decode.tiers import tier_of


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

    def __init__(
        self, arm: str | None = None, window: int = sites.WINDOW, table: SitesTable | None = None
    ) -> None:
        self.arm = arm
        self.window = window
        self.processes: list[Process] = []
        self.examples = Examples()
        self._table = table

    def add(self, source: Path | BinaryIO, subtest: str = "") -> Process:
        """A trace that lies beside a file gives its sites their weights. Raises CaptureError."""
        weights = weights_of(source, self.window) if isinstance(source, Path) else None
        with jitdump.Reader(source) as reader:
            process = Process(
                subtest, reader.architecture, executions=weights.executions if weights else None
            )
            process.file = str(source) if isinstance(source, Path) else None
            for number, blob in enumerate(reader):
                self._add_blob(process, number, blob, weights)
            process.problem = reader.problem
        process.hot_sites = list(weights.hot_sites.values()) if weights else []
        self.processes.append(process)
        return process

    def _add_blob(
        self, process: Process, number: int, blob: jitdump.Blob, weights: Weights | None
    ) -> None:
        tier = tier_of(blob.name)
        totals = process.by_tier[tier]
        code = sites.decode(blob, process.architecture)
        sizes = totals.sizes
        sizes["code_objects"] += 1
        sizes["code_bytes"] += len(blob.code)
        sizes["instructions"] += code.instructions
        sizes[code.barrier] += len(code.barriers)
        found = sites.find_sites(blob, code, max(self.window, sites.HORIZON))
        weighed = weights.weigh(number, blob, code, found) if weights else Weighed()
        executed = weighed.executed
        totals.executions.update(weighed.shapes)
        for site in found:
            count, shape = executed.get(site.offset, 0), shape_of(site)
            totals.sites[shape] += 1
            totals.add_cost(site.kind, *site.added)
            self.examples.offer(
                count, process.subtest, tier, blob.name, blob.address + site.offset, site
            )
        for fence in sites.fences(blob, code):
            totals.add_cost(fence.kind, *fence.added)
            count = executed.get(fence.offset, 0)
            self.examples.offer(
                count, process.subtest, tier, blob.name, blob.address + fence.offset, fence
            )
        if self._table and found:
            file = None if self.arm else process.file
            sampled = int(process.executions.sizes.sum()) if process.executions else 0
            self._table.add(
                self.arm,
                process.subtest,
                tier,
                blob,
                found,
                executed,
                sampled,
                file,
                weighed.load_distances,
                self.window,
            )
