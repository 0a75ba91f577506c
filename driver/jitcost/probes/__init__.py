"""The probes that are read around every measured stretch, where the machine has them."""

from jitcost.probes.base import Probe
from jitcost.probes.cpu_time import CpuTime

PROBES: list[type[Probe]] = [CpuTime]
