"""Running totals of a capture. Their size does not grow with the amount of code."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from jitasm.capture.documents import CodeGrowth, Counts
from jitasm.classify.rules import CLASSES, MASK, MITIGATIONS
from jitasm.classify.sites import Site
from jitasm.decode.tiers import OPTIMISING

#: Sites kept for each class, for --show.
HOTTEST = 10
#: Of x86-64 and of ARM64.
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
        """Whether it is a conditional move with a dependent load that near."""
        return self.is_move and self.load_distance is not None and self.load_distance <= window


def shape_of(site: Site) -> Shape:
    return Shape(*site[1:8])


@dataclass
class Totals:
    """Of one tier in one file, or the sum of several."""

    sizes: Counter[str] = field(default_factory=Counter)
    sites: Counter[Shape] = field(default_factory=Counter)
    executions: Counter[Shape] = field(default_factory=Counter)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.sizes + other.sizes, self.sites + other.sites, self.executions + other.executions
        )

    def add_cost(self, kind: str, instructions: int, size: int) -> None:
        self.sizes[f"{kind} instructions"] += instructions
        self.sizes[f"{kind} code_bytes"] += size

    def mitigations(self) -> list[str]:
        return [kind for kind in (*MITIGATIONS, *BARRIERS) if self.sizes[f"{kind} instructions"]]

    def growth_pct(self) -> dict[str, CodeGrowth]:
        """What each class's own instructions add to the code that would be there without any of them."""
        kinds, keys = self.mitigations(), ("code_bytes", "instructions")
        rest = {
            key: self.sizes[key] - sum(self.sizes[f"{kind} {key}"] for kind in kinds)
            for key in keys
        }

        def pct(kind: str, key: str) -> float:
            return 100 * self.sizes[f"{kind} {key}"] / max(rest[key], 1)

        return {
            kind: CodeGrowth(
                code_bytes=pct(kind, "code_bytes"), instructions=pct(kind, "instructions")
            )
            for kind in kinds
        }

    def as_json(self, window: int) -> Counts:
        classes = dict.fromkeys(CLASSES, 0)
        for shape, count in self.sites.items():
            classes[shape.kind] += count
        return {
            "code_objects": self.sizes["code_objects"],
            "code_bytes": self.sizes["code_bytes"],
            "instructions": self.sizes["instructions"],
            "cmov": sum(count for shape, count in self.sites.items() if shape.is_move),
            "cmov_load": sum(
                count for shape, count in self.sites.items() if shape.loads_within(window)
            ),
            "cmov_load_adjacent": sum(
                count for shape, count in self.sites.items() if shape.loads_within(1)
            ),
            "lfence": self.sizes["lfence"],
            "csdb": self.sizes["csdb"],
            "classes": classes,
        }


class Example(NamedTuple):
    executions: int
    #: Without weights, earlier sites in optimised code come first.
    rank: tuple[bool, int]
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
        self.by_class: dict[str, list[Example]] = defaultdict(list)
        self.by_idiom: dict[str, Example] = {}
        self._offered = 0

    def offer(
        self, executions: int, subtest: str, tier: str, function: str, address: int, site: Site
    ) -> None:
        self._offered += 1
        merit = executions, (tier in OPTIMISING, -self._offered)
        heap, known = self.by_class[site.kind], self.by_idiom.get(site.idiom)
        best_of_idiom = known is None or merit > known[:2]
        if best_of_idiom or len(heap) < HOTTEST or merit > heap[0][:2]:
            example = Example(
                *merit, subtest, tier, function, address, shape_of(site), site.code, site.listing()
            )
            (heapq.heappush if len(heap) < HOTTEST else heapq.heappushpop)(heap, example)
            if best_of_idiom:
                self.by_idiom[site.idiom] = example
