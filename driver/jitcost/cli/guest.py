"""`jitcost guest`: it reads the command that is to run inside, and hands that the guests as its place."""

import sys
from pathlib import Path

from pydantic import ValidationError

from jitcost.arms.survey import Surveyor
from jitcost.cli import studying
from jitcost.cli.app import read_request
from jitcost.cli.progress import Progress
from jitcost.cli.requests import Exec, Guest, Matrix, Measuring, Micro
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.guest.arms import ForGuests
from jitcost.guest.plan import Guests, prepare_guests
from jitcost.run import resume
from jitcost.run.plan import Plan
from jitcost.study.model import Study
from jitstats.kinds.common.emulation import NO_TIMES

_INSIDE = {"micro": Micro, "exec": Exec, "matrix": Matrix}


class _InGuests(studying.Costs):
    def __init__(self, request: Measuring, asked: dict[str, object]) -> None:
        super().__init__(request, "guest")
        self.guests = Guests.model_validate((self.stored.guests if self.stored else {}) | asked)

    def surveyor(self, study: Study) -> Surveyor:
        return ForGuests(install=self.install, timeout=study.timeout_seconds)

    def place(self, study: Study, surveyor: Surveyor) -> Plan:
        return prepare_guests(
            study, surveyor, self.program, self.guests, Progress(), install=self.install
        )


def _given(request: Guest) -> dict[str, object]:
    counts = inputs.split_list(request.cpus, "--cpus") if request.cpus is not None else []
    if wrong := [
        count for count in counts if not (count.isascii() and count.isdigit() and len(count) < 6)
    ]:
        raise BadInput(f'--cpus takes whole numbers, such as 1,2, and was given "{wrong[0]}".')
    given = {
        "kernels": [str(Path(name).absolute()) for name in request.kernel or []],
        "appends": request.append,
        "ladder": request.ladder,
        "cpus": counts,
        "emulate": request.emulate,
    }
    return {key: value for key, value in given.items() if value}


def _stored_command(request: Guest) -> str:
    folder, manifest = resume.find(request.out, "guest")
    try:
        return Guests.model_validate(manifest.guests).inside
    except ValidationError:
        raise BadInput(
            f"{folder} does not say what ran in its guests, so guest cannot resume it."
        ) from None


def _inner(request: Guest) -> tuple[str, Measuring]:
    """An option of a study means the same before the command's name as after it."""
    if not (request.inside or request.resume):
        raise BadInput(
            "say what is to run in the guests after --: micro, exec or matrix, with its options."
        )
    name, *words = request.inside or [_stored_command(request)]
    inner = read_request(_INSIDE[name := inputs.pick("command for a guest", name, _INSIDE)], words)
    if not isinstance(inner, Measuring):
        sys.exit()
    stated = {
        key: value
        for key, value in vars(request).items()
        if value is not None and value is not False
    }
    vars(inner).update({key: value for key, value in stated.items() if key in vars(inner)})
    return name, inner


def run_guest(request: Guest) -> None:
    name, inner = _inner(request)
    costs = _InGuests(inner, _given(request) | {"inside": name})
    if costs.guests.emulate:
        if inner.precision or inner.fail_above:
            raise BadInput(f"--precision and --fail-above are about costs. {NO_TIMES}")
        if inner.rounds is None and not inner.resume:  # Counts need no more, and nothing narrows.
            inner.rounds = 1
    getattr(studying, f"run_{name}")(inner, costs)
