"""Streams jitdump files through the decoder and the classifier, into totals and the sites table."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from jitasm.capture.rates import Executions
from jitasm.capture.table import Origin, SitesTable
from jitasm.capture.tally import Examples, Totals, shape_of
from jitasm.capture.weights import Weighed, Weights, weights_of
from jitasm.classify import sites
from jitasm.decode import jitdump
from jitasm.decode.tiers import tier_of


@dataclass
class Process:
    """What one jitdump file holds."""

    subtest: str
    architecture: str
    file: str | None
    by_tier: dict[str, Totals] = field(default_factory=lambda: defaultdict(Totals))
    problem: str | None = None
    executions: Executions | None = None
    #: The executions of each mitigation site that ran at all.
    hot_sites: list[int] = field(default_factory=list)
    #: What a live capture could not attribute.
    accounting: dict[str, int] = field(default_factory=dict)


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
        """Reads a jitdump, weighted by the counts that lie beside it, if any do.

        Raises CaptureError.
        """
        file = None
        weights = None
        if isinstance(source, Path):
            file = str(source)
            weights = weights_of(source, self.window)
        with jitdump.Reader(source) as reader:
            process = Process(subtest, reader.architecture, file)
            for number, blob in enumerate(reader):
                self._add_blob(process, number, blob, weights)
            process.problem = reader.problem
        if weights:
            process.executions = weights.executions
            process.hot_sites = list(weights.hot_sites.values())
        self.processes.append(process)
        return process

    def _add_blob(
        self, process: Process, number: int, blob: jitdump.Blob, weights: Weights | None
    ) -> None:
        tier = tier_of(blob.name)
        code = sites.decode(blob, process.architecture)
        blob_sites = sites.find_sites(blob, code, max(self.window, sites.HORIZON))
        weighed = weights.weigh(number, blob, code, blob_sites) if weights else Weighed()

        totals = process.by_tier[tier]
        totals.sizes["code_objects"] += 1
        totals.sizes["code_bytes"] += len(blob.code)
        totals.sizes["instructions"] += code.instructions
        totals.sizes[code.barrier] += len(code.barriers)
        totals.executions.update(weighed.shapes)
        for site in blob_sites:
            totals.sites[shape_of(site)] += 1
        for site in blob_sites + sites.fences(blob, code):
            totals.add_cost(site.kind, *site.added)
            executions = weighed.executed.get(site.offset, 0)
            self.examples.offer(executions, process.subtest, tier, blob, site)

        if self._table and blob_sites:
            origin = Origin(self.arm, process.subtest, tier, None if self.arm else process.file)
            instructions = weights.executions.total("instructions") if weights else 0
            self._table.add(origin, blob, blob_sites, weighed, instructions, self.window)
