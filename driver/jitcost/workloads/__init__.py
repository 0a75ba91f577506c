"""The workloads, by the name that --workload takes."""

from collections.abc import Sequence

from jitcost import inputs
from jitcost.workloads.base import Workload
from jitcost.workloads.octane import Octane

WORKLOADS: dict[str, type[Workload]] = {
    "octane": Octane,
}


def create(text: str, subtests: Sequence[str]) -> Workload:
    name, _, argument = text.partition(":")
    return WORKLOADS[inputs.pick("workload", name, WORKLOADS)](argument, subtests)
