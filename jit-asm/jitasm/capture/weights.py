"""Gives the sites of a jitdump their executions, from the counts that are stored beside it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jitasm import CaptureError
from jitasm.capture import executions
from jitasm.capture.executions import Counted, Hits, Object, Reach
from jitasm.capture.rates import Executions
from jitasm.capture.tally import Shape
from jitasm.classify.rules import MITIGATIONS
from jitasm.classify.sites import Site
from jitasm.decode import jitdump
from jitasm.decode.jitdump import Blob
from jitasm.decode.ops import Code
from jitasm.decode.record_names import function_of
from jitasm.decode.tiers import tier_of


@dataclass
class Weighed:
    """The executions of one code object's sites and fences."""

    #: By offset.
    executed: Counter[int] = field(default_factory=Counter)
    #: By offset, how often a dependent load followed at each distance.
    load_distances: dict[int, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    #: With the distances of the paths that were taken.
    shapes: Counter[Shape] = field(default_factory=Counter)


def _from_addresses(
    hits: Sequence[tuple[int, int, int]], code: Code, sites: Sequence[Site]
) -> Object:
    """Converts counts that have no paths. Each site gets the path that the code alone shows."""
    reaches = {
        site.offset: Reach(site.first_use, site.distance, site.role, site.load_distance)
        for site in sites
    }
    fences = {code.offset(position) for position in code.barriers}
    ran = Object()
    for offset, window, count in hits:
        ran.instructions.append((window, count))
        if offset in fences:
            ran.fences.append((offset, window, count))
        if offset in reaches:
            ran.selects.append((offset, window, count, reaches[offset]))
    return ran


class Weights:
    """Weighs the code objects of one file, and sums up their executions as it goes."""

    def __init__(self, stored: Counted | Hits, window: int) -> None:
        """Takes the counts of a file. Those of earlier releases come as `Hits`."""
        self._stored = stored
        self._window = window
        work = stored.work if isinstance(stored, Counted) else None
        self.executions = Executions(np.array(stored.sizes, np.int64), work)
        if isinstance(stored, Counted):
            self.executions.gadgets = stored.gadgets
        #: The executions of each mitigation site that ran at all, by its address.
        self.hot_sites: Counter[int] = Counter()

    def _what_ran(self, number: int, code: Code, sites: Sequence[Site]) -> Object | None:
        if isinstance(self._stored, Counted):
            return self._stored.objects.get(number)
        hits = self._stored.by_blob.get(number)
        return _from_addresses(hits, code, sites) if hits else None

    def _keys(self, shape: Shape) -> list[str]:
        """Returns the keys under which an execution of a site is counted."""
        keys = [shape.kind]
        if shape.is_move:
            keys.append("cmov")
        if shape.loads_within(self._window):
            keys += ["cmov_load", f"{shape.kind} cmov_load"]
        if shape.loads_within(1):
            keys.append("cmov_load_adjacent")
        return keys

    def weigh(self, number: int, blob: Blob, code: Code, sites: Sequence[Site]) -> Weighed:
        """Returns the executions of the code object that has that `number` in its file."""
        weighed = Weighed()
        ran = self._what_ran(number, code, sites)
        if ran is None:
            return weighed
        rows = [("instructions", window, count) for window, count in ran.instructions]
        for offset, window, count in ran.fences:
            weighed.executed[offset] += count
            rows.append((code.barrier, window, count))
        by_offset = {site.offset: site for site in sites}
        for offset, window, count, reach in ran.selects:
            site = by_offset.get(offset)
            if site is None:
                continue
            shape = Shape(site.kind, site.idiom, site.guarded, *reach)
            weighed.executed[offset] += count
            weighed.shapes[shape] += count
            if site.kind in MITIGATIONS:
                self.hot_sites[blob.address + offset] += count
            if reach.load_distance:
                weighed.load_distances[offset][reach.load_distance] += count
            rows += [(key, window, count) for key in self._keys(shape)]
            added_instructions, _ = site.added
            rows.append((f"{shape.kind} instructions", window, count * added_instructions))
        self.executions.add(tier_of(blob.name), function_of(blob.name), rows)
        return weighed


def _require_same_code(file: Path, sha256: str | None) -> None:
    """Refuses a jitdump that is damaged or has another digest.

    What ran in code that is missing would count as the engine's own.
    """
    with jitdump.Reader(file) as reader:
        digest = executions.digest(reader)
    if reader.problem or sha256 not in (None, digest):
        raise CaptureError(
            f"{file} is damaged, or does not match the execution counts in "
            f"{executions.beside(file).name}. Copy both files again from the same capture, or "
            "move the counts away to read the code without them."
        )


def weights_of(file: Path, window: int) -> Weights | None:
    """Returns a jitdump's weights, or None if nothing is stored beside it. Raises CaptureError."""
    if not file.is_file() or not executions.beside(file).is_file():
        return None
    stored = executions.read(executions.beside(file))
    if isinstance(stored, list):
        _require_same_code(file, None)
        with jitdump.Reader(file) as reader:
            return Weights(executions.attribute(stored, reader), window)
    _require_same_code(file, stored.code_sha256)
    if window > stored.horizon:
        raise CaptureError(
            f"{file} was captured with a window of {stored.horizon} instructions after each cmov. "
            f"Give --window {stored.horizon} or less, or capture it again with --window {window}."
        )
    return Weights(stored, window)
