"""The arms of an attribution: in each round, a ladder that adds the mitigations in a new order."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jitcost.arms.arm import Arm
from jitcost.arms.resolving import Resolver
from jitcost.core.errors import BadInput
from jitcost.study.model import ArmSpec


@dataclass(frozen=True)
class Ladders:
    """All the ladders from a baseline to a top arm, from which Shapley values are estimated."""

    baseline: Arm
    top: Arm
    seed: int
    #: Makes the arm that has the baseline's mitigations and these.
    rung: Callable[[list[str]], Arm]

    @property
    def mitigations(self) -> list[str]:
        """The mitigations that the top arm adds."""
        return sorted(self.top.mitigations - self.baseline.mitigations)

    def of_round(self, finished: int) -> list[Arm]:
        """Returns the arms of the next round. A random order is followed by its reverse."""
        pair, is_second = divmod(finished, 2)
        chance = random.Random(f"{self.seed}/ladder/{pair}")
        order = chance.sample(self.mitigations, len(self.mitigations))
        if is_second:
            order.reverse()
        between = [self.rung(sorted(order[:end])) for end in range(1, len(order))]
        return [self.baseline, *between, self.top]


def ladders_between(
    arms: Sequence[Arm], baseline: ArmSpec, resolver: Resolver, seed: int
) -> Ladders:
    """Returns the ladders between two arms, which must differ only by added mitigations."""
    first = arms[0]
    last = arms[-1]
    all_added = sorted(last.mitigations - first.mitigations)
    if len(arms) != 2 or first.engine is not last.engine or len(all_added) < 2:
        raise BadInput(
            "an attribution needs two arms that can run here: a baseline, and one that adds two or "
            "more mitigations to it. Name them with --arms, such as --arms none,all-jit."
        )

    def rung(added: list[str]) -> Arm:
        spec = {"name": "+".join(added), "mitigations": [*baseline.mitigations, *added]}
        return resolver.arm(baseline.model_copy(update=spec))

    top_rung = rung(all_added)
    if top_rung.mitigations != last.mitigations or top_rung.settings != last.settings:
        raise BadInput(
            f"{last.name} differs from {first.name} by more than added mitigations, and the other "
            "differences would be attributed to those mitigations. Give both arms the same prefs "
            "and flags, and give the second arm all mitigations of the first."
        )
    return Ladders(first, last, seed, rung)
