"""Tests whether SSBD does anything here. A hypervisor can accept the bit and ignore it."""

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
_LOOP_TIMEOUT_SECONDS = 60


class Effect(TypedDict):
    """Holds each test loop's time with SSBD over its time without."""

    store_load_ratio: float
    arithmetic_ratio: float
    real: bool


def _time_loops(*, with_ssbd: bool) -> dict[str, float]:
    """Returns the time of each test loop, from a process whose SSBD state was verified."""
    wrapper = host.wrapper_command("prctl" if with_ssbd else "off")
    answer, complaint = ask([*wrapper, NODE, str(PAGE / "store-load.cjs")], _LOOP_TIMEOUT_SECONDS)
    if answer:
        run = json.loads(answer)
        if status.parse(run["status"]).ssbd is with_ssbd:
            return {loop: run[loop] for loop in ("store_load", "arithmetic")}
    state = "on" if with_ssbd else "off"
    raise Unverified(f"the test loop did not run with SSBD {state}. {complaint}")


def measure(repeats: int = 3) -> Effect:
    """Times the loops with and without SSBD in turn, and compares the fastest runs."""
    runs_without = []
    runs_with = []
    for _ in range(repeats):
        runs_without.append(_time_loops(with_ssbd=False))
        runs_with.append(_time_loops(with_ssbd=True))

    def ratio(loop: str) -> float:
        return min(run[loop] for run in runs_with) / min(run[loop] for run in runs_without)

    return Effect(
        store_load_ratio=ratio("store_load"),
        arithmetic_ratio=ratio("arithmetic"),
        real=ratio("store_load") / ratio("arithmetic") > _REAL_RATIO,
    )


def why_not_real() -> str | None:
    """Returns why SSBD has no effect, or None if it has one. None is cached until the next boot."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    last_seen = cache.root() / "ssbd-acts"
    if last_seen.exists() and last_seen.read_text() == boot:
        return None
    effect = measure(repeats=2)
    if not effect["real"]:
        effect = measure(repeats=6)
    if not effect["real"]:
        return (
            "The kernel accepts SSBD, but a store-then-load loop takes only "
            f"{effect['store_load_ratio']:.2f} times as long with it, so a hypervisor may be "
            "ignoring the setting. Measure on the host, or on another kind of virtual machine."
        )
    with suppress(OSError):
        last_seen.write_text(boot)
    return None
