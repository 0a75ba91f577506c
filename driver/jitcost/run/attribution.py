"""The arms of an attribution study: a ladder in random order, and in the next round its reverse."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from jitcost.arms.arm import Arm
from jitcost.arms.resolving import Resolver
from jitcost.core.errors import BadInput
from jitcost.study.model import ArmSpec


@dataclass(frozen=True)
class Ladders:
    baseline: Arm
    top: Arm
    seed: int
    #: Makes the arm that has the baseline's mitigations and these.
    rung: Callable[[list[str]], Arm]

    @property
    def mitigations(self) -> list[str]:
        return sorted(self.top.mitigations - self.baseline.mitigations)

    def of_round(self, finished: int) -> list[Arm]:
        order = random.Random(f"{self.seed}/ladder/{finished // 2}").sample(self.mitigations, len(self.mitigations))
        order = order[::-1] if finished % 2 else order
        return [self.baseline, *(self.rung(sorted(order[:end])) for end in range(1, len(order))), self.top]


def ladders(arms: list[Arm], baseline: ArmSpec, resolver: Resolver, seed: int) -> Ladders:
    first, last = arms[0], arms[-1]
    if len(arms) != 2 or first.engine is not last.engine or len(last.mitigations - first.mitigations) < 2:
        raise BadInput(
            "an attribution needs two arms that can run here: a baseline, and one that adds two or more "
            "mitigations to it. Name them with --arms, such as --arms none,all-jit."
        )

    def rung(added: list[str]) -> Arm:
        spec = {"name": "+".join(added), "mitigations": [*baseline.mitigations, *added]}
        return resolver.arm(baseline.model_copy(update=spec))

    whole = rung(sorted(last.mitigations - first.mitigations))
    if (whole.mitigations, whole.settings) != (last.mitigations, last.settings):
        raise BadInput(
            f"{last.name} differs from {first.name} by more than added mitigations, and that would go into their "
            "shares. Give both the same prefs and flags, and the second all mitigations of the first."
        )
    return Ladders(first, last, seed, rung)
