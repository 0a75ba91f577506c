"""Energy from RAPL, through the kernel's powercap files."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from jitcost.core.readings import Reading
from jitcost.meters.base import Meter

#: The metric of each zone. The core and uncore zones are parts of a package, and are left out.
_METRICS = {"package": "package_energy", "psys": "platform_energy", "dram": "dram_energy"}
#: A counter can wrap in minutes, and two wraps between readings would look like one.
_POLL_SECONDS = 20.0


@dataclass(frozen=True)
class Zone:
    """Stands for one of RAPL's counters."""

    metric: str
    folder: Path

    def read(self, name: str = "energy_uj") -> int | None:
        try:
            return int((self.folder / name).read_text())
        except (OSError, ValueError):
            return None

    def used(self, before: int | None, now: int | None) -> int | None:
        """Returns the microjoules between two readings, between which the counter may wrap."""
        if before is None or now is None:
            return None
        if now >= before:
            return now - before
        limit = self.read("max_energy_range_uj")
        return limit - before + now if limit else None


def zones(powercap: Path) -> list[Zone]:
    """Returns the zones that have a metric."""
    # The MMIO interface shows the same packages again, so it serves only where it is alone.
    folders = sorted(powercap.glob("intel-rapl:*")) or sorted(powercap.glob("intel-rapl-mmio:*"))
    kinds = {}
    for folder in folders:
        with suppress(OSError):  # Inside a container the link leads nowhere.
            kinds[folder] = (folder / "name").read_text().strip().partition("-")[0]
    return [Zone(_METRICS[kind], folder) for folder, kind in kinds.items() if kind in _METRICS]


def _joules(steps: Sequence[int | None]) -> float | None:
    """Returns the sum of those microjoules in joules, unless one is missing."""
    known = [step for step in steps if step is not None]
    if len(known) < len(steps):
        return None
    return sum(known) / 1e6


class Energy(Meter):
    """Reads the energy that the whole machine uses."""

    name = "energy"
    machine_wide = True

    def __init__(self, powercap: Path = Path("/sys/class/powercap")) -> None:
        self._zones = zones(powercap)

    def unavailable(self) -> str | None:
        if not self._zones:
            return "This machine exposes no RAPL counters, which is usual for a virtual machine."
        if all(zone.read() is None for zone in self._zones):
            return (
                f"{self._zones[0].folder}/energy_uj cannot be read. "
                "Run as root, or make that file readable."
            )
        return None

    def _read_zones(self) -> list[int | None]:
        return [zone.read() for zone in self._zones]

    def start(self, pid: int, children: bool = False) -> Callable[[], list[Reading]]:
        history = [self._read_zones()]
        done = threading.Event()

        def poll() -> None:
            while not done.wait(_POLL_SECONDS):
                history.append(self._read_zones())

        def finish() -> list[Reading]:
            last = self._read_zones()
            done.set()
            steps: dict[str, list[int | None]] = {}
            for zone, *values in zip(self._zones, *history, last, strict=True):
                used = [zone.used(before, now) for before, now in pairwise(values)]
                steps.setdefault(zone.metric, []).extend(used)
            return [Reading(metric, "J", _joules(used)) for metric, used in steps.items()]

        threading.Thread(target=poll, daemon=True).start()
        return finish
