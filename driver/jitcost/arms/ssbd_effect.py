"""Whether SSBD does anything here. A hypervisor can accept the bit and ignore it."""

import json
from typing import TypedDict

from jitcost.core.errors import Unverified
from jitcost.core.paths import NODE, PAGE
from jitcost.harness.programs import ask
from specctl import host, status

#: Far above noise, and far below what a CPU that honours the bit shows.
_REAL_RATIO = 1.3


class Effect(TypedDict):
    """Each ratio is the loop's time with SSBD over its time without."""

    store_load_ratio: float
    arithmetic_ratio: float
    real: bool


def measure() -> Effect:
    runs: dict[bool, list[dict[str, float]]] = {False: [], True: []}
    for on in (False, True) * 3:
        command = [*host.wrapper_command("prctl" if on else "off"), NODE, str(PAGE / "store-load.cjs")]
        answer, complaint = ask(command, 60)
        if not answer or status.parse((run := json.loads(answer))["status"]).ssbd is not on:
            raise Unverified(f"the test loop did not run with SSBD {'on' if on else 'off'}. {complaint}")
        runs[on].append(run)
    store_load, arithmetic = (
        min(run[loop] for run in runs[True]) / min(run[loop] for run in runs[False])
        for loop in ("store_load", "arithmetic")
    )
    return Effect(store_load_ratio=store_load, arithmetic_ratio=arithmetic, real=store_load / arithmetic > _REAL_RATIO)
