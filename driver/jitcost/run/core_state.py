"""Keeps a study to one state of the core, and its manifest up to date with what the gauge has seen."""

from collections.abc import Callable

from jitcost.core.errors import JitcostError
from jitcost.core.events import Listener, Said
from jitcost.neighbours import calibration
from jitcost.neighbours.gauge import NoGauge
from jitcost.neighbours.policy import Neighbours, first_record
from jitcost.run.plan import Plan
from jitstats.store.writing import Store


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
            f"this study kept to one state of the core, and now cannot. {why_unknown}"
        )
    return Neighbours(gauge, record, clock, tell, plan.study.budget_seconds, plan.study.lanes)


class CoreKeeper:
    def __init__(
        self, plan: Plan, store: Store, tell: Listener, clock: Callable[[], float]
    ) -> None:
        self._store = store
        self._tell = tell
        self._cpus = plan.protocol.cores.choices
        self.neighbours = _neighbours(plan, store, tell, clock)
        for protocol in (plan.protocol, *plan.lanes):
            protocol.core.neighbours = self.neighbours
        #: This counts the times that stored cells ceased to count.
        self.restarts = 0

    def update(self, *, always: bool = False) -> None:
        """Writes the manifest if other samples may count now. Cells that no longer do are measured again."""
        before = self._store.results
        stored = before.manifest.core
        record = self.neighbours.record()
        deciding = {"mode", "state", "level", "is_settled"}
        if not always and record.model_dump(include=deciding) == stored.model_dump(
            include=deciding
        ):
            return
        self._store.update(core=record)
        self.neighbours.remember()
        if record.state != stored.state:
            self.restarts += 1
        elif len(self._store.results.verified_rows) < len(before.verified_rows):
            self.restarts += 1
            self._tell(
                Said(
                    "What was taken for a free core had a steady neighbour. Those cells are measured again."
                )
            )

    def settle(self) -> bool:
        """Before a study ends: makes sure of the gauge's level, and tells whether all cells still count."""
        restarts = self.restarts
        self.neighbours.settle(self._cpus)
        self.update()
        return self.restarts == restarts
