"""The probes that are read around every measured stretch, where the machine has them."""

from collections.abc import Sequence

from jitcost.probes.base import Probe
from jitcost.probes.counters import Counters
from jitcost.probes.energy import Energy

PROBES: list[type[Probe]] = [Counters, Energy]


def available(
    one_at_a_time: bool, kinds: Sequence[type[Probe]] = PROBES, *, threaded: bool = False
) -> tuple[list[Probe], dict[str, str]]:
    """Those that can be read, and the reason for each of the others."""
    usable, reasons = [], {}
    for probe in (kind() for kind in kinds):
        if reason := probe.unavailable():
            reasons[probe.name] = reason
        elif probe.machine_wide and not one_at_a_time:
            reasons[probe.name] = "Arms that run at once share it: use --protocol turns."
        elif threaded and not probe.machine_wide:
            reasons[probe.name] = "They follow the main thread, and this workload has others."
        else:
            usable.append(probe)
    return usable, reasons
