"""`jitcost matrix`, `exec` and `micro`: the commands that measure costs."""

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

from jitcost.cli import gates, showing
from jitcost.cli.conducting import conduct, dry_run, invocation_of
from jitcost.cli.options import Measuring
from jitcost.cli.printing import print_json
from jitcost.cli.requests import ExecRequest, MatrixRequest, MicroRequest
from jitcost.cli.stating import against_of, stated
from jitcost.core import defaults, inputs
from jitcost.core.errors import BadInput
from jitcost.experiments.costs import CostsExperiment, CostsOptions, MicroExperiment
from jitcost.run.against import BrokenByThePatch
from jitcost.study.model import CommandSpec, DecimalMark, Study
from jitcost.workloads.base import Workload
from jitcost.workloads.command import Command
from jitcost.workloads.micro import Micro
from jitstats import gate
from jitstats.gate import Verdict
from jitstats.store.format import FORMAT, Better, Limits, Manifest
from jitstats.warnings import builds

_SHELL_OPERATORS = ("&&", "||", "|", ";", ">", ">>", "<")


def _stated(request: Measuring, usual_rounds: int | None = None, **more: object) -> Study:
    """Returns the stated study. `usual_rounds` holds without --rounds and --quick."""
    rounds = request.rounds
    if rounds is None:
        rounds = defaults.QUICK_ROUNDS if request.quick else usual_rounds
    return stated(request, rounds=rounds, **more)


def _against(request: MatrixRequest) -> dict[str, object] | None:
    against = against_of(request) or {}
    needs_parent = request.no_code or request.exact or request.allow_lost or request.waivers
    may_have_parent = against or request.study or request.resume
    if needs_parent and not may_have_parent:
        raise BadInput(
            "--no-code, --exact, --allow-lost and --waivers apply to a comparison of two builds. "
            "Add --against PARENT, or leave them out."
        )
    if request.no_code and request.exact:
        raise BadInput(
            "--exact counts the instructions that the machine code executes, but --no-code skips "
            "the machine code. Give only one of them."
        )
    if request.no_code:
        against["code"] = False
    if request.exact:
        against["exact"] = True
    return against or None


def matrix_study(request: MatrixRequest) -> Study:
    """Returns the study that the options of `matrix` state."""
    given = _stated(request, against=_against(request))
    if request.quick and not given.subtests and given.workload.lower() == defaults.WORKLOAD:
        given.subtests = defaults.QUICK_SUBTESTS
    return given


def micro_study(request: MicroRequest) -> Study:
    """Returns the study that the options of `micro` state."""
    knows_when_to_stop = request.precision or request.budget or request.resume or request.study
    return _stated(request, None if knows_when_to_stop else defaults.MICRO_ROUNDS)


def _preparation(text: str) -> list[str]:
    """Splits the value of --prepare into words."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise BadInput(
            f"--prepare cannot be split into words: {error}. Check its quotes."
        ) from None
    for word in words:
        if word in _SHELL_OPERATORS:
            raise BadInput(
                f"--prepare runs without a shell, so it cannot use {word}. "
                "Write --prepare \"sh -c '...'\"."
            )
    return words


def _command_spec(request: ExecRequest) -> CommandSpec | None:
    if not request.argv:
        if request.metric or request.better or request.decimal_mark or request.prepare:
            raise BadInput(
                "--metric, --better, --decimal-mark and --prepare need a command. Give the "
                "command after --, or set these options in the [command] table of the study file."
            )
        return None
    if request.better and not request.metric:
        raise BadInput(
            "--better says whether a higher or a lower --metric is better. "
            "Add --metric, or leave out --better to measure wall time."
        )
    if request.decimal_mark and not request.metric:
        raise BadInput(
            "--decimal-mark says how to read the number that --metric finds. "
            "Add --metric, or leave out --decimal-mark to measure wall time."
        )
    spec = CommandSpec(
        argv=request.argv,
        directory=str(Path.cwd()),
        prepare=_preparation(request.prepare or ""),
        metric=request.metric,
        better=inputs.pick("direction", request.better or "higher", get_args(Better)),
    )
    if request.decimal_mark:
        spec.decimal_mark = inputs.pick("decimal mark", request.decimal_mark, get_args(DecimalMark))
    return spec


def exec_study(request: ExecRequest) -> Study:
    """Returns the study that the options of `exec` state."""
    return _stated(request, command=_command_spec(request))


def _program_for(request: Measuring) -> Callable[[Study], Workload] | None:
    if isinstance(request, MicroRequest):
        return lambda study: Micro(study.subtests, study.cores, install=not request.no_install)
    if isinstance(request, ExecRequest):
        return lambda study: Command.of_study(study)
    return None


def options_of(request: Measuring) -> CostsOptions:
    """Returns what the experiment needs of a request, beside its study."""

    def limits_for(study: Study, manifest: Manifest) -> Limits:
        return gates.asked(request, manifest, has_before=bool(study.against))

    return CostsOptions(limits_for, _program_for(request))


def _fail_before_measuring(failure: BrokenByThePatch, *, as_json: bool) -> Verdict:
    """Gives a verdict and no folder, since a subtest that was named cannot be left out."""
    gates.say([str(failure)], on_stderr=True)
    broken = builds.BROKEN_SUBTESTS(names=failure.name, first=failure.name)
    verdict = gate.judge(gate.Evidence(gate.findings_of([broken])), Limits())
    if as_json:
        print_json({"format": FORMAT, "verdict": verdict})
    return verdict


def measure_costs(request: Measuring, experiment: CostsExperiment, given: Study) -> None:
    """Runs the study, prints its answer, writes its report, and ends with its verdict."""
    verdict = None
    try:
        if request.dry_run:
            dry_run(experiment, given, as_json=request.json)
            return
        present = partial(showing.answer_and_report, as_json=request.json)
        if report := conduct(experiment, given, present):
            verdict = report.summary.get("verdict")
    except BrokenByThePatch as failure:
        if not gates.is_gated(request):
            raise
        verdict = _fail_before_measuring(failure, as_json=request.json)
    if verdict:
        gates.end_with(verdict, on_stderr=request.json)


def run_matrix(request: MatrixRequest) -> None:
    given = matrix_study(request)
    experiment = CostsExperiment(invocation_of("matrix", request), options_of(request))
    measure_costs(request, experiment, given)


def run_micro(request: MicroRequest) -> None:
    given = micro_study(request)
    invocation = invocation_of("micro", request)
    experiment = MicroExperiment(invocation, options_of(request), predictor=request.predictor)
    measure_costs(request, experiment, given)


def run_exec(request: ExecRequest) -> None:
    given = exec_study(request)
    invocation = invocation_of("exec", request, request.argv or [])
    measure_costs(request, CostsExperiment(invocation, options_of(request)), given)
