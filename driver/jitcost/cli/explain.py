"""`jitcost explain`."""

from jitcost.arms.survey import Surveyor
from jitcost.cli.common import stated
from jitcost.cli.conducting import Experiment
from jitcost.cli.requests import Explain
from jitcost.cli.showing import show_results
from jitcost.core.errors import BadInput
from jitcost.experiments.explain.study import Options, explaining
from jitcost.run.plan import Plan, prepare
from jitcost.study.mitigations import ALL_JIT
from jitcost.study.model import Study
from jitstats.kinds.registry import report_of
from jitstats.store.writing import Store


class _Explanation(Experiment):
    def __init__(self, request: Explain) -> None:
        super().__init__(request)
        given = Options(
            what_if=request.what_if or [],
            top=request.top,
            counts=not request.no_counts,
            compiler=request.compiler,
        )
        asked = given.model_dump(exclude_defaults=True)
        self._options = Options.model_validate((self.stored.options if self.stored else {}) | asked)
        self._options.selections()  # A mistake is refused before a browser starts.

    def plan(self, study: Study, surveyor: Surveyor) -> Plan:
        study = study.model_copy(
            update={"protocol": None, "schedule": None, "attribution": False, "lanes": 1}
        )
        return explaining(prepare(study, surveyor), self._options, surveyor, install=self.install)

    def show(self, store: Store) -> None:
        show_results(report_of(store.results), self.request.json, json_names_files=True)


def run_explain(request: Explain) -> None:
    if request.arm and request.arms:
        raise BadInput("--arm B is short for --arms none,B. Give one of them.")
    given = stated(request)
    if request.arm or not (request.arms or request.resume):
        given.select = ["none", request.arm or ALL_JIT]
    _Explanation(request).conduct(given)
