"""What a protocol is: it turns one round of launched arms into samples."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from jitcost.attempt import Attempt
from jitcost.study.arms import Arm
from jitcost.workloads.base import Workload


class Protocol(ABC):
    #: The metric that score loss is computed from.
    metric: str
    #: The subtests that a whole round has samples of.
    sample_names: list[str]

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        #: What cannot be read here, with the reasons.
        self.unavailable = dict(workload.unavailable)

    @abstractmethod
    def forecast(self, arms: int) -> float:
        """A guess at the seconds of one round."""

    @abstractmethod
    def measure(self, attempt: Attempt, arms: Sequence[Arm]) -> None:
        """Record a sample of each arm and subtest. The first arm is the baseline."""
