"""Keeps a study to one state of the core, and its manifest up to date with the gauge."""

from collections.abc import Callable

from jitcost.core.errors import JitcostError
from jitcost.core.events import Listener, Said
from jitcost.neighbours import calibration
from jitcost.neighbours.gauge import NoGauge
from jitcost.neighbours.policy import Neighbours, first_record
from jitcost.run.plan import Plan
from jitstats.store.writing import Store

#: The keys of the manifest's record of the core that decide which samples count.
_DECIDING = {"mode", "state", "level", "is_settled"}
_STEADY_NEIGHBOUR = (
    "The core seemed free, but another hyperthread was using it the whole time. "
    "The affected measurements will be repeated."
)


def _neighbours(plan: Plan, store: Store, tell: Listener, clock: Callable[[], float]) -> Neighbours:
    protocol = plan.protocol
    record = store.results.manifest.core
    gauge = None
    why_unknown = protocol.why_any_state
    if protocol.watches_the_core:
        try:
            gauge = calibration.calibrated(protocol.cores)
        except NoGauge as error:
            why_unknown = str(error)
    if record.mode is None and (gauge or why_unknown):
        record = first_record(plan.study.shared_core, why_unknown)
    if record.state != "unknown" and not gauge:
        raise JitcostError(
            "this study measured only one state of the core (free or shared), and jitcost can no "
            f"longer tell the two apart. {why_unknown} Start a new study."
        )
    return Neighbours(gauge, record, clock, tell, plan.study.budget_seconds, plan.study.lanes)


class CoreKeeper:
    """Gives a plan's protocols their watch on the core, and stores what that has seen."""

    def __init__(
        self, plan: Plan, store: Store, tell: Listener, clock: Callable[[], float]
    ) -> None:
        self._store = store
        self._tell = tell
        self._cpus = plan.protocol.cores.choices
        self.neighbours = _neighbours(plan, store, tell, clock)
        for protocol in (plan.protocol, *plan.lanes):
            protocol.core.neighbours = self.neighbours
        #: How often stored cells have ceased to count.
        self.restarts = 0

    def update(self, *, always: bool = False) -> None:
        """Writes the manifest if other samples may count now. Those that do not are taken again."""
        before = self._store.results
        stored = before.manifest.core
        record = self.neighbours.record()
        is_same = record.model_dump(include=_DECIDING) == stored.model_dump(include=_DECIDING)
        if is_same and not always:
            return
        self._store.update(core=record)
        self.neighbours.remember()
        if record.state != stored.state:
            self.restarts += 1
        elif len(self._store.results.verified_rows) < len(before.verified_rows):
            self.restarts += 1
            self._tell(Said(_STEADY_NEIGHBOUR))

    def settle(self) -> bool:
        """Makes sure of the gauge's level at the end, and tells whether all cells still count."""
        restarts = self.restarts
        self.neighbours.settle(self._cpus)
        self.update()
        return self.restarts == restarts
