"""Whether SSBD does anything here. A hypervisor can accept the bit and ignore it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from jitcost.core.errors import Unverified
from jitcost.core.paths import NODE, PAGE
from jitcost.harness.programs import ask
from jitcost.setup import cache
from specctl import host, status

#: Far above noise, and far below what a CPU that honours the bit shows.
_REAL_RATIO = 1.3


class Effect(TypedDict):
    """Each ratio is the loop's time with SSBD over its time without."""

    store_load_ratio: float
    arithmetic_ratio: float
    real: bool


def measure(repeats: int = 3) -> Effect:
    runs: dict[bool, list[dict[str, float]]] = {False: [], True: []}
    for on in (False, True) * repeats:
        command = [
            *host.wrapper_command("prctl" if on else "off"),
            NODE,
            str(PAGE / "store-load.cjs"),
        ]
        answer, complaint = ask(command, 60)
        if not answer or status.parse((run := json.loads(answer))["status"]).ssbd is not on:
            raise Unverified(
                f"the test loop did not run with SSBD {'on' if on else 'off'}. {complaint}"
            )
        runs[on].append(run)
    store_load, arithmetic = (
        min(run[loop] for run in runs[True]) / min(run[loop] for run in runs[False])
        for loop in ("store_load", "arithmetic")
    )
    return Effect(
        store_load_ratio=store_load,
        arithmetic_ratio=arithmetic,
        real=store_load / arithmetic > _REAL_RATIO,
    )


def why_not_real() -> str | None:
    """None if SSBD is seen to act. Once it has been, that holds until the next boot."""
    boot, seen = Path("/proc/sys/kernel/random/boot_id").read_text(), cache.root() / "ssbd-acts"
    if seen.exists() and seen.read_text() == boot:
        return None
    if not (effect := measure(2))["real"] and not (effect := measure(6))["real"]:
        return (
            f"The kernel accepts SSBD, but a store-then-load loop takes only {effect['store_load_ratio']:.2f} times "
            "as long under it, so a hypervisor may ignore the bit. Measure on the host, or on another kind of guest."
        )
    with suppress(OSError):
        seen.write_text(boot)
    return None
