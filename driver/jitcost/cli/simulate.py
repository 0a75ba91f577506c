"""`jitcost simulate`: traces each arm, and simulates the traces."""

from functools import partial

from jitcost.cli import showing
from jitcost.cli.conducting import conduct, invocation_of
from jitcost.cli.printing import named_files
from jitcost.cli.requests import SimulateRequest
from jitcost.cli.stating import with_usual_arms
from jitcost.experiments.simulating import SimulateExperiment, SimulationOptions
from jitcost.study.mitigations import ALL_JIT
from jitstats.kinds.simulation.report import SimulationReport
from jitstats.render.terminal import on_terminal


def _show(report: SimulationReport, *, as_json: bool) -> None:
    showing.answer_and_report(report, as_json=as_json)
    for earlier in report.earlier_sweep_files():
        earlier.unlink()
    written = showing.write(report.sweep_files(), report.results.folder)
    if written and not as_json:
        on_terminal(named_files(written))


def run_simulate(request: SimulateRequest) -> None:
    given = with_usual_arms(request, ["none", ALL_JIT])
    tracing = {
        "regions": request.regions,
        "instructions": request.instructions,
        "standalone": request.standalone,
    }
    experiment = SimulateExperiment(
        invocation_of("simulate", request),
        {key: value for key, value in tracing.items() if value},
        SimulationOptions(
            what_if=request.what_if or [],
            detectors=request.detector or [],
            sweep=request.set or [],
            champsim=str(request.champsim) if request.champsim else None,
        ),
        traces_only=request.traces_only,
    )
    conduct(experiment, given, partial(_show, as_json=request.json))
