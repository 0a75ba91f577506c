"""`jitcost guest`: reads the command that is to run inside, and runs it in the guests."""

import re
import sys
from pathlib import Path

from pydantic import ValidationError

from jitcost.cli import costs
from jitcost.cli.conducting import invocation_of
from jitcost.cli.options import Measuring
from jitcost.cli.parsing import read_request
from jitcost.cli.requests import ExecRequest, GuestRequest, MatrixRequest, MicroRequest
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.experiments.costs import GuestExperiment
from jitcost.guest.plan import Guests
from jitcost.run import resume
from jitcost.study.model import Study
from jitstats.kinds.common.emulation import NO_TIMES

_INSIDE = {"micro": MicroRequest, "exec": ExecRequest, "matrix": MatrixRequest}


def _cpu_counts(request: GuestRequest) -> list[str]:
    if request.cpus is None:
        return []
    counts = inputs.split_list(request.cpus, "--cpus")
    for count in counts:
        if not re.fullmatch("[0-9]{1,5}", count):
            raise BadInput(f'--cpus takes whole numbers, such as 1,2, and was given "{count}".')
    return counts


def _stated_guests(request: GuestRequest, inside: str) -> dict[str, object]:
    """Returns the fields of Guests that the options state."""
    given = {
        "kernels": [str(Path(name).absolute()) for name in request.kernel or []],
        "appends": request.append,
        "ladder": request.ladder,
        "cpus": _cpu_counts(request),
        "emulate": request.emulate,
        "inside": inside,
    }
    return {key: value for key, value in given.items() if value}


def _words_inside(request: GuestRequest) -> list[str]:
    """Returns the command that is to run in the guests. A resume finds its name in the folder."""
    if request.inside:
        return request.inside
    if not request.resume:
        raise BadInput(
            "give the command to run in the guests after --: micro, exec or matrix, with its "
            "options."
        )
    folder, manifest = resume.find(request.out, "guest")
    try:
        return [Guests.model_validate(manifest.guests).inside]
    except ValidationError:
        raise BadInput(
            f"{folder} does not record which command ran in its guests, so guest cannot resume "
            "it. Start a new study without --resume."
        ) from None


def _inner_request(request: GuestRequest, name: str, words: list[str]) -> Measuring:
    """Reads the inner command. A study's option means the same before its name as after it."""
    inner = read_request(name, _INSIDE[name], words, within="jitcost guest --")
    if not isinstance(inner, Measuring):  # Its help was asked for, and has been printed.
        sys.exit()
    for option, value in vars(request).items():
        is_given = value is not None and value is not False
        if is_given and option in vars(inner):
            setattr(inner, option, value)
    return inner


def _fit_to_emulation(inner: Measuring) -> None:
    if inner.precision or inner.fail_above:
        raise BadInput(
            f"--precision and --fail-above apply to measured times, so leave them out. {NO_TIMES}"
        )
    if inner.rounds is None and not inner.resume:  # Counts do not vary between rounds.
        inner.rounds = 1


def _study_of(inner: Measuring) -> Study:
    if isinstance(inner, MatrixRequest):
        return costs.matrix_study(inner)
    if isinstance(inner, ExecRequest):
        return costs.exec_study(inner)
    assert isinstance(inner, MicroRequest)
    if inner.predictor:
        raise BadInput(
            "--predictor does not run in guests. Run micro --predictor on the machine itself."
        )
    return costs.micro_study(inner)


def run_guest(request: GuestRequest) -> None:
    typed_name, *words = _words_inside(request)
    name = inputs.pick("command for a guest", typed_name, _INSIDE)
    inner = _inner_request(request, name, words)
    users_words = inner.argv if isinstance(inner, ExecRequest) else None
    invocation = invocation_of("guest", inner, users_words or [])
    experiment = GuestExperiment(invocation, costs.options_of(inner), _stated_guests(request, name))
    if experiment.guests.emulate:
        _fit_to_emulation(inner)
    costs.measure_costs(inner, experiment, _study_of(inner))
