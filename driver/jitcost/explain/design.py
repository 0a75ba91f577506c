"""Which process runs which variant in which stretch. It launches nothing and reads no clock."""

import math
import random
from collections.abc import Sequence

from jitstats.explanation.record import REFERENCE

#: Every estimate is a difference from the reference, so that is run more often than the rest.
_REFERENCES, _FEWEST_REFERENCES = 3, 2
#: With nothing to try, a cell still needs samples.
_PLAIN_STRETCHES = 10


def schedule(variants: Sequence[str], copies: int, affordable: int, chance: random.Random) -> list[tuple[str, ...]]:
    """For each stretch, the variant of each copy of the arm.

    These are rows of a Latin square, so every copy passes through every variant. Where one iteration is so long that
    there would be more stretches than are `affordable`, the copies share the variants out, and each keeps a reference.
    """
    if not variants:
        return [(REFERENCE,) * copies] * min(max(affordable, 1), _PLAIN_STRETCHES)
    if len(variants) + _REFERENCES <= affordable:
        order = chance.sample([*variants, *[REFERENCE] * _REFERENCES], len(variants) + _REFERENCES)
        starts = [copy * len(order) // copies for copy in range(copies)]
        return list(zip(*(order[start:] + order[:start] for start in starts), strict=True))
    order = chance.sample(variants, len(variants)) * 2
    share = min(max(math.ceil(len(variants) / copies), affordable - _FEWEST_REFERENCES), len(variants))
    starts = [copy * len(variants) // copies for copy in range(copies)]
    rows = [order[start : start + share] + [REFERENCE] * _FEWEST_REFERENCES for start in starts]
    return list(zip(*(chance.sample(row, len(row)) for row in rows), strict=True))
