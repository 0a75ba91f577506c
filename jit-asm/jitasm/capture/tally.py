"""Keeps the running totals of a capture. Their size does not grow with the amount of code."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from jitasm.capture.documents import CodeGrowth, Counts
from jitasm.classify.rules import CLASSES, MASK, MITIGATIONS
from jitasm.classify.sites import Site
from jitasm.decode.jitdump import Blob
from jitasm.decode.tiers import OPTIMISING

#: Sites kept for each class, for --show.
HOTTEST = 10
#: The barriers of x86-64 and of ARM64.
BARRIERS = ("lfence", "csdb")


class Shape(NamedTuple):
    """All that the statistics need to know of a site."""

    kind: str
    idiom: str
    guarded: bool
    first_use: str | None
    distance: int | None
    role: str | None
    load_distance: int | None

    @property
    def is_move(self) -> bool:
        return self.idiom != MASK

    def loads_within(self, window: int) -> bool:
        """Tells whether it is a conditional move with a dependent load that near."""
        return self.is_move and self.load_distance is not None and self.load_distance <= window


def shape_of(site: Site) -> Shape:
    return Shape(
        site.kind,
        site.idiom,
        site.guarded,
        site.first_use,
        site.distance,
        site.role,
        site.load_distance,
    )


@dataclass
class Totals:
    """The counts of one tier in one file, or the sum of several."""

    sizes: Counter[str] = field(default_factory=Counter)
    sites: Counter[Shape] = field(default_factory=Counter)
    executions: Counter[Shape] = field(default_factory=Counter)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            sizes=self.sizes + other.sizes,
            sites=self.sites + other.sites,
            executions=self.executions + other.executions,
        )

    def add_cost(self, kind: str, instructions: int, size: int) -> None:
        """Counts the instructions and the bytes that a guard of some class adds."""
        self.sizes[f"{kind} instructions"] += instructions
        self.sizes[f"{kind} code_bytes"] += size

    def mitigations(self) -> list[str]:
        return [kind for kind in (*MITIGATIONS, *BARRIERS) if self.sizes[f"{kind} instructions"]]

    def _added_pct(self, kind: str, unit: str) -> float:
        added_by_all = sum(self.sizes[f"{other} {unit}"] for other in self.mitigations())
        rest = self.sizes[unit] - added_by_all
        return 100 * self.sizes[f"{kind} {unit}"] / max(rest, 1)

    def growth_pct(self) -> dict[str, CodeGrowth]:
        """Returns what each class adds to the code that would be there without any guard."""
        return {
            kind: CodeGrowth(
                code_bytes=self._added_pct(kind, "code_bytes"),
                instructions=self._added_pct(kind, "instructions"),
            )
            for kind in self.mitigations()
        }

    def _moves_with_load(self, window: int) -> int:
        return sum(count for shape, count in self.sites.items() if shape.loads_within(window))

    def as_json(self, window: int) -> Counts:
        classes = dict.fromkeys(CLASSES, 0)
        for shape, count in self.sites.items():
            classes[shape.kind] += count
        return {
            "code_objects": self.sizes["code_objects"],
            "code_bytes": self.sizes["code_bytes"],
            "instructions": self.sizes["instructions"],
            "cmov": sum(count for shape, count in self.sites.items() if shape.is_move),
            "cmov_load": self._moves_with_load(window),
            "cmov_load_adjacent": self._moves_with_load(1),
            "lfence": self.sizes["lfence"],
            "csdb": self.sizes["csdb"],
            "classes": classes,
        }


class Merit(NamedTuple):
    """Orders examples. Without weights, earlier sites in optimised code come first."""

    executions: int
    is_optimised: bool
    earliness: int


class ExampleSite(NamedTuple):
    #: It comes first, so that examples sort by it. No two have the same.
    merit: Merit
    subtest: str
    tier: str
    function: str
    address: int
    shape: Shape
    code: bytes
    listing: str


class Examples:
    """The hottest sites of each class, and the hottest of each idiom."""

    def __init__(self) -> None:
        #: A heap for each class, with the least of its examples first.
        self.by_class: dict[str, list[ExampleSite]] = defaultdict(list)
        self.by_idiom: dict[str, ExampleSite] = {}
        self._offered = 0

    def offer(self, executions: int, subtest: str, tier: str, blob: Blob, site: Site) -> None:
        """Keeps a site if it is among the best so far."""
        self._offered += 1
        merit = (executions, tier in OPTIMISING, -self._offered)
        heap = self.by_class[site.kind]
        rival = self.by_idiom.get(site.idiom)
        is_best_of_idiom = rival is None or merit > rival.merit
        has_room = len(heap) < HOTTEST
        if not (is_best_of_idiom or has_room or merit > heap[0].merit):
            return
        example = ExampleSite(
            merit=Merit(*merit),
            subtest=subtest,
            tier=tier,
            function=blob.name,
            address=blob.address + site.offset,
            shape=shape_of(site),
            code=site.code,
            listing=site.listing(),
        )
        if has_room:
            heapq.heappush(heap, example)
        else:
            heapq.heappushpop(heap, example)
        if is_best_of_idiom:
            self.by_idiom[site.idiom] = example
