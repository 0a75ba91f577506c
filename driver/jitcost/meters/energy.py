"""Energy from RAPL, through the kernel's powercap files."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jitcost.core.readings import Reading
from jitcost.meters.base import Meter

#: By a zone's name. The core and uncore zones are parts of a package, so they are not added to it.
_METRICS = {"package": "package_energy", "psys": "platform_energy", "dram": "dram_energy"}
#: A counter can wrap in minutes, and two wraps between readings would look like one.
_POLL_SECONDS = 20.0


@dataclass(frozen=True)
class Zone:
    metric: str
    folder: Path

    def read(self, name: str = "energy_uj") -> int | None:
        try:
            return int((self.folder / name).read_text())
        except (OSError, ValueError):
            return None

    def used(self, before: int | None, now: int | None) -> int | None:
        if before is None or now is None:
            return None
        if now >= before:
            return now - before
        limit = self.read("max_energy_range_uj")
        return limit - before + now if limit else None


def zones(powercap: Path) -> list[Zone]:
    """The MMIO interface shows the same packages again, so it serves only where it is alone."""
    folders = sorted(powercap.glob("intel-rapl:*")) or sorted(powercap.glob("intel-rapl-mmio:*"))
    kinds = {}
    for folder in folders:
        with suppress(OSError):  # Inside a container the link leads nowhere.
            kinds[folder] = (folder / "name").read_text().strip().partition("-")[0]
    return [Zone(_METRICS[kind], folder) for folder, kind in kinds.items() if kind in _METRICS]


class Energy(Meter):
    name = "energy"
    machine_wide = True

    def __init__(self, powercap: Path = Path("/sys/class/powercap")) -> None:
        self._zones = zones(powercap)

    def unavailable(self) -> str | None:
        if not self._zones:
            return "This machine shows no RAPL counters; virtual machines seldom do."
        if all(zone.read() is None for zone in self._zones):
            return f"{self._zones[0].folder}/energy_uj cannot be read. Only root may, unless its mode is changed."
        return None

    def start(self, pid: int, children: bool = False) -> Callable[[], list[Reading]]:
        history = [[zone.read() for zone in self._zones]]
        done = threading.Event()

        def poll() -> None:
            while not done.wait(_POLL_SECONDS):
                history.append([zone.read() for zone in self._zones])

        def finish() -> list[Reading]:
            last = [zone.read() for zone in self._zones]
            done.set()
            steps: dict[str, list[int | None]] = {}
            for zone, *values in zip(self._zones, *history, last, strict=True):
                steps.setdefault(zone.metric, []).extend(map(zone.used, values, values[1:]))
            return [
                Reading(metric, "J", None if None in used else sum(filter(None, used)) / 1e6)
                for metric, used in steps.items()
            ]

        threading.Thread(target=poll, daemon=True).start()
        return finish
