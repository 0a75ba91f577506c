"""`jitcost simulate`: traces each arm, and simulates the traces."""

from functools import partial

from jitcost.cli import showing
from jitcost.cli.conducting import conduct, invocation_of
from jitcost.cli.requests import SimulateRequest
from jitcost.cli.stating import with_usual_arms
from jitcost.experiments.simulating import SimulateExperiment, SimulationOptions
from jitcost.study.mitigations import ALL_JIT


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
    conduct(experiment, given, partial(showing.answer_and_report, as_json=request.json))
