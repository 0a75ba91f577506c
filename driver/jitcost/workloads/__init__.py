"""The workloads, by the name that --workload takes."""

from collections.abc import Callable, Sequence

from jitcost.core import inputs
from jitcost.study import own_code
from jitcost.workloads import sources
from jitcost.workloads.base import Workload
from jitcost.workloads.frames import Frames
from jitcost.workloads.jetstream import JetStreamInSteps
from jitcost.workloads.octane import Octane
from jitcost.workloads.own import Own
from jitcost.workloads.suites import JetStream, Speedometer, SpeedometerInSteps

#: A workload is made from what follows the colon in --workload, and from the chosen subtests
#: (none means all). Its constructor raises BadInput.
WORKLOADS: dict[str, Callable[[str, Sequence[str]], Workload]] = {
    "octane": Octane,
    "speedometer3": SpeedometerInSteps,
    "jetstream3": JetStreamInSteps,
    "speedometer": Speedometer,
    "jetstream": JetStream,
    "frames": Frames,
}


def create(text: str, subtests: Sequence[str]) -> Workload:
    """Makes the workload that a value of --workload stands for: a URL, a path or a name."""
    if own_code.is_url(text):
        return Own(sources.of_url(text), subtests)
    if reference := own_code.reference(text):
        return Own(sources.of_path(reference), subtests)
    name, _, argument = text.partition(":")
    make = WORKLOADS[inputs.pick("workload", name, WORKLOADS)]
    return make(argument, subtests)
