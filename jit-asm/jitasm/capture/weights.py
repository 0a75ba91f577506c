"""Gives the sites of a jitdump their executions, from the counts that are stored beside it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jitasm import CaptureError
from jitasm.capture import executions
from jitasm.capture.executions import Counted, Object, Reach
from jitasm.capture.rates import Executions
from jitasm.capture.tally import Shape, shape_of
from jitasm.classify.rules import MITIGATIONS
from jitasm.classify.sites import Site
from jitasm.decode import jitdump
from jitasm.decode.jitdump import Blob
from jitasm.decode.ops import Code
from jitasm.decode.record_names import function_of
from jitasm.decode.tiers import tier_of


@dataclass
class Weighed:
    """Of one code object."""

    #: By offset.
    executed: Counter[int] = field(default_factory=Counter)
    #: By offset, how often a dependent load followed at each distance.
    load_distances: dict[int, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    #: With the distances of the paths that were taken.
    shapes: Counter[Shape] = field(default_factory=Counter)


def _from_addresses(
    hits: Sequence[tuple[int, int, int]], code: Code, found: Sequence[Site]
) -> Object:
    """Where no path was stored, that of the code as it stands has to do."""
    reaches = {
        site.offset: Reach(site.first_use, site.distance, site.role, site.load_distance)
        for site in found
    }
    fences = set(map(code.offset, code.barriers))
    return Object.model_construct(
        instructions=[(window, count) for _, window, count in hits],
        fences=[hit for hit in hits if hit[0] in fences],
        selects=[(*hit, reaches[hit[0]]) for hit in hits if hit[0] in reaches],
    )


class Weights:
    def __init__(self, counted: Counted, window: int, hits: executions.Hits | None = None) -> None:
        """`hits` takes the place of the counted objects in the files of earlier releases."""
        self._objects, self._hits = counted.objects, hits.by_blob if hits else {}
        self._reaches = {"cmov_load": window, "cmov_load_adjacent": 1}
        self.executions = Executions(np.array(counted.sizes, np.int64), counted.work)
        #: The executions of each mitigation site that ran at all. A function's copies in one tier share theirs.
        self.hot_sites: Counter[Hashable] = Counter()

    def _keys(self, shape: Shape) -> list[str]:
        within = [key for key, distance in self._reaches.items() if shape.loads_within(distance)]
        keys = [shape.kind, "cmov", *within] if shape.is_move else [shape.kind]
        return [*keys, f"{shape.kind} cmov_load"] if "cmov_load" in within else keys

    def _note_sites(
        self, number: int, blob: Blob, found: Sequence[Site], executed: Counter[int]
    ) -> None:
        """Offsets move when a function is compiled again, so a site is known by its rank among those like it."""
        tier, function = tier_of(blob.name), function_of(blob.name)
        origin = (tier, function) if function and not tier.endswith("IC") else number
        ranks: Counter[str] = Counter()
        for site in found:
            ranks[site.idiom] += 1
            if site.kind in MITIGATIONS and executed[site.offset]:
                self.hot_sites[origin, site.idiom, ranks[site.idiom]] += executed[site.offset]

    def weigh(self, number: int, blob: Blob, code: Code, found: Sequence[Site]) -> Weighed:
        """`number` is that of the blob in its file."""
        weighed = Weighed()
        ran = (
            _from_addresses(self._hits[number], code, found)
            if number in self._hits
            else self._objects.get(number)
        )
        if not ran:
            return weighed
        rows = [("instructions", window, count) for window, count in ran.instructions]
        for offset, window, count in ran.fences:
            weighed.executed[offset] += count
            rows.append(("lfence", window, count))
        shapes = {site.offset: shape_of(site) for site in found}
        added = {site.offset: site.added[0] for site in found}
        for offset, window, count, reach in (row for row in ran.selects if row[0] in shapes):
            shape = shapes[offset]._replace(**reach._asdict())
            weighed.executed[offset] += count
            weighed.shapes[shape] += count
            if reach.load_distance:
                weighed.load_distances[offset][reach.load_distance] += count
            rows += [(key, window, count) for key in self._keys(shape)]
            rows.append((f"{shape.kind} instructions", window, count * added[offset]))
        self.executions.add(tier_of(blob.name), function_of(blob.name), rows)
        self._note_sites(number, blob, found, weighed.executed)
        return weighed


def _require_same_code(file: Path, sha256: str | None) -> None:
    """What ran in code that is missing would count as the engine's own."""
    with jitdump.Reader(file) as reader:
        found = executions.digest(reader)
    if reader.problem or sha256 not in (None, found):
        raise CaptureError(
            f"{file} is damaged, or is not the code that {executions.beside(file).name} counts. Copy the two again from "
            "one capture, or move the counts away to read the code without weights."
        )


def weights_of(file: Path, window: int) -> Weights | None:
    """None if nothing is stored beside that jitdump. Raises CaptureError."""
    if not (file.is_file() and executions.beside(file).is_file()):
        return None
    stored = executions.read(executions.beside(file))
    _require_same_code(file, None if isinstance(stored, list) else stored.code_sha256)
    if isinstance(stored, list):
        with jitdump.Reader(file) as reader:
            hits = executions.attribute(stored, reader)
        return Weights(
            Counted.model_construct(sizes=hits.sizes.tolist(), objects={}, work=None), window, hits
        )
    if window > stored.horizon:
        raise CaptureError(
            f"in {file}, cmovs were followed for {stored.horizon} instructions. "
            f"Give --window {stored.horizon} or less, or capture it again with --window {window}."
        )
    return Weights(stored, window)
