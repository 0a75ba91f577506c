"""`jitcost guest`: it reads the command that is to run inside, and hands that the guests as its place."""

import sys
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from jitcost.arms.survey import Surveyor
from jitcost.cli import studying
from jitcost.cli.app import read_request
from jitcost.cli.progress import Progress
from jitcost.cli.requests.groups import Measuring
from jitcost.cli.requests.guest import Guest
from jitcost.cli.requests.studies import Exec, Matrix, Micro
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.guest.arms import ForGuests
from jitcost.guest.plan import Guests, prepare_guests
from jitcost.run import resume
from jitcost.run.plan import Plan
from jitcost.study.model import Study
from jitcost.workloads.base import Workload
from jitstats.guests import NO_TIMES
from jitstats.reading import read_manifest

_INSIDE = {"micro": Micro, "exec": Exec, "matrix": Matrix}


class _InGuests(studying.Place):
    command = "guest"
    surveyor = ForGuests

    def __init__(self, guests: Guests, *, install: bool) -> None:
        self._guests, self._install = guests, install

    def plan(self, study: Study, surveyor: Surveyor, program: Callable[[Study], Workload] | None) -> Plan:
        return prepare_guests(study, surveyor, program, self._guests, Progress(), install=self._install)


def _given(request: Guest) -> dict[str, object]:
    counts = inputs.split_list(request.cpus, "--cpus") if request.cpus is not None else []
    if wrong := [count for count in counts if not (count.isascii() and count.isdigit() and len(count) < 6)]:
        raise BadInput(f'--cpus takes whole numbers, such as 1,2, and was given "{wrong[0]}".')
    given = {
        "kernels": [str(Path(name).absolute()) for name in request.kernel or []],
        "appends": request.append,
        "ladder": request.ladder,
        "cpus": counts,
        "emulate": request.emulate,
    }
    return {key: value for key, value in given.items() if value}


def _stored(request: Measuring) -> dict[str, object]:
    folder = request.out or resume.newest_folder()
    try:
        return Guests.model_validate(read_manifest(folder).guests).model_dump()
    except ValidationError:
        raise BadInput(f"{folder} was not made by guest, so guest cannot resume it.") from None


def _inner(request: Guest) -> tuple[str, Measuring]:
    """An option of a study means the same before the command's name as after it."""
    if not (request.inside or request.resume):
        raise BadInput("say what is to run in the guests after --: micro, exec or matrix, with its options.")
    name, *words = request.inside or [str(_stored(request)["inside"])]
    inner = read_request(_INSIDE[name := inputs.pick("command for a guest", name, _INSIDE)], words)
    if not isinstance(inner, Measuring):
        sys.exit()
    stated = {key: value for key, value in vars(request).items() if value is not None and value is not False}
    vars(inner).update({key: value for key, value in stated.items() if key in vars(inner)})
    return name, inner


def run_guest(request: Guest) -> None:
    name, inner = _inner(request)
    guests = Guests.model_validate((_stored(inner) if inner.resume else {}) | _given(request) | {"inside": name})
    if guests.emulate:
        if inner.precision or inner.fail_above:
            raise BadInput(f"--precision and --fail-above are about costs. {NO_TIMES}")
        if inner.rounds is None and not inner.resume:  # Counts need no more, and nothing narrows.
            inner.rounds = 1
    getattr(studying, f"run_{name}")(inner, _InGuests(guests, install=not inner.no_install))
