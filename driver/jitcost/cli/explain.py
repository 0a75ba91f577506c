"""`jitcost explain`: shows which functions a mitigation slows down."""

from functools import partial

from jitcost.cli import showing
from jitcost.cli.conducting import conduct, invocation_of
from jitcost.cli.requests import ExplainRequest
from jitcost.cli.stating import stated
from jitcost.core.errors import BadInput
from jitcost.experiments.explain.protocol import ExplainOptions
from jitcost.experiments.explaining import ExplainExperiment
from jitcost.study.mitigations import ALL_JIT
from jitstats.kinds.common.report import Report


def _present(request: ExplainRequest, report: Report) -> None:
    if not request.json:
        showing.answer_and_report(report, as_json=False)
        return
    written = showing.write_report(report)  # The document names the files, so they come first.
    showing.print_document({**report.document, "written": list(map(str, written))})


def run_explain(request: ExplainRequest) -> None:
    if request.arm and request.arms:
        raise BadInput("--arm B is short for --arms none,B. Give only one of the two options.")
    given = stated(request)
    if request.arm or not (request.arms or request.resume):
        given.select = ["none", request.arm or ALL_JIT]
    options = ExplainOptions(
        what_if=request.what_if or [],
        top=request.top,
        counts=not request.no_counts,
        compiler=request.compiler,
    )
    experiment = ExplainExperiment(invocation_of("explain", request), options)
    conduct(experiment, given, partial(_present, request))
