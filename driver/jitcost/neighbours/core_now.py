"""What `doctor` says of the core: whether it is free now, by a second or two of the gauge."""

from statistics import fmean, median
from typing import TypedDict

from jitcost.host.cores import Cores
from jitcost.neighbours import calibration
from jitcost.neighbours.gauge import NoGauge
from jitstats.store.format import CoreState

_LOOK_SECONDS = 1.0


class CoreNow(TypedDict):
    #: The state that the core was in for most of the time.
    state: CoreState
    own_pct_of_all_time: float | None
    ghz: float | None
    #: The gauge's reading on a free core, in instructions per cycle.
    level: float | None
    #: Why the state is unknown.
    reason: str | None


def _unknown(reason: str) -> CoreNow:
    return {
        "state": "unknown",
        "own_pct_of_all_time": None,
        "ghz": None,
        "level": None,
        "reason": reason,
    }


def look() -> CoreNow:
    cores = Cores.choose()
    try:
        gauge = calibration.calibrated(cores)
    except NoGauge as error:
        return _unknown(f"{error} Studies will run regardless of whether the core is shared.")
    readings = gauge.look(cores.choices, _LOOK_SECONDS)
    gauge.level.remember()
    if not gauge.level.is_settled:
        return _unknown(
            "The loop that detects a shared core (the gauge) works, and runs at up to "
            f"{gauge.level.rate:.1f} instructions per cycle. Another hyperthread may have been "
            "busy for the whole of this short check, so the first study calibrates the gauge for "
            "30 s."
        )
    own_share = fmean(is_own for is_own, _ in readings)
    return {
        "state": "own" if own_share >= 1 / 2 else "shared",
        "own_pct_of_all_time": round(100 * own_share, 1),
        "ghz": round(median(ghz for _, ghz in readings), 2),
        "level": round(gauge.level.rate, 2),
        "reason": None,
    }


def sentence(core: CoreNow) -> str:
    if core["state"] == "unknown":
        return f"Core: unknown. {core['reason']}"
    return (
        f"Core: {core['state']}. It was free of other hyperthreads for "
        f"{core['own_pct_of_all_time']:.0f}% of the last second, and ran at {core['ghz']} GHz. "
        "By default, studies measure only while the core is free."
    )
