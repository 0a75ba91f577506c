"""The experiment of `explain`: it finds the code that a mitigation slows down."""

from jitcost.arms.survey import Surveyor
from jitcost.experiments.base import Experiment, with_default_protocol
from jitcost.experiments.explain.protocol import ExplainOptions
from jitcost.experiments.explain.study import explaining
from jitcost.experiments.invocation import Invocation
from jitcost.run.plan import Plan, prepare
from jitcost.study.model import Study
from jitstats.kinds.common.report import Report
from jitstats.kinds.registry import report_of
from jitstats.store.writing import Store


class ExplainExperiment(Experiment[Report]):
    """Samples two arms, and times what removing guards from the live code saves."""

    def __init__(self, invocation: Invocation, given: ExplainOptions) -> None:
        """An option that `given` leaves at its default keeps its stored value."""
        super().__init__(invocation)
        stated = given.model_dump(exclude_defaults=True)
        self._options = ExplainOptions.model_validate(self.stored_options() | stated)
        self._options.selections()  # A mistake is refused before a browser starts.

    def plan(self, study: Study, surveyor: Surveyor) -> Plan:
        study = with_default_protocol(study)
        study.attribution = False
        return explaining(prepare(study, surveyor), self._options, surveyor, install=self.install)

    def conclude(self, store: Store) -> Report:
        return report_of(store.results)
