"""The meters that are read around every measured stretch, where the machine has them."""

from collections.abc import Sequence

from jitcost.meters.base import Meter
from jitcost.meters.counters import Counters
from jitcost.meters.energy import Energy

METERS: list[type[Meter]] = [Counters, Energy]


def available(
    one_at_a_time: bool, kinds: Sequence[type[Meter]] = METERS, *, threaded: bool = False
) -> tuple[list[Meter], dict[str, str]]:
    """Returns the meters that can be read, and the reason for each of the others."""
    usable = []
    reasons = {}
    for kind in kinds:
        meter = kind()
        if reason := meter.unavailable():
            reasons[meter.name] = reason
        elif meter.machine_wide and not one_at_a_time:
            reasons[meter.name] = (
                "It is measured for the whole machine, so arms that run at the same time cannot "
                "be told apart. Use --protocol turns."
            )
        elif threaded and not meter.machine_wide:
            reasons[meter.name] = (
                "They count only the main thread, and this workload uses other threads too."
            )
        else:
            usable.append(meter)
    return usable, reasons
