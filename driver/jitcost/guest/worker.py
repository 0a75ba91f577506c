"""Runs inside a guest: one round of `exec` or `matrix`, measured and verified as anywhere else.

The host has planned it, so nothing here needs pandas or SciPy, whose import would take an emulator
a minute.
"""

import json
import os
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from jitcost import meters
from jitcost.arms import ssbd_effect
from jitcost.arms.arm import Arm
from jitcost.arms.session import SessionFailed
from jitcost.core.errors import JitcostError, Unverified
from jitcost.protocols import PROTOCOLS
from jitcost.protocols.base import Measurement
from jitcost.run import launching
from jitcost.run.launching import Attempt
from jitcost.workloads.base import Workload
from specctl.tree import Tree


class _Packer(pickle.Pickler):
    """Pickles engines and workloads without what they hold open, which stays with the host."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Tree):
            return SimpleNamespace, (), {"folder": value.folder}
        if isinstance(value, ExitStack):
            return ExitStack, ()
        return NotImplemented


@dataclass(frozen=True)
class GuestJob:
    """What the worker is to measure, and the host's user and environment to do it with."""

    arms: Sequence[Arm]
    workload: Workload
    protocol: str
    seed: int
    #: Whether the arms' machine code has yet to be seen under this boot.
    inspect: bool
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    user: int = field(default_factory=os.getuid)
    group: int = field(default_factory=os.getgid)
    other_groups: list[int] = field(default_factory=os.getgroups)

    def packed(self) -> bytes:
        """Returns the job as a pickle. Both ends run the same files, and only JSON comes back."""
        stream = BytesIO()
        _Packer(stream).dump(self)
        return stream.getvalue()


def _require_real_ssbd(arms: Sequence[Arm]) -> None:
    if not any(arm.settings.ssbd in ("prctl", "force") for arm in arms):
        return
    if reason := ssbd_effect.why_not_real():
        raise Unverified(reason)


def _as_json(measurement: Measurement) -> dict[str, object]:
    """Returns the fields of a measurement, with its arm's name in the place of its session."""
    return measurement._asdict() | {
        "session": measurement.session.arm.name,
        "readings": [asdict(reading) for reading in measurement.readings],
        "flags": list(measurement.flags),
        "core": None,
    }


def _measure_cells(job: GuestJob, attempt: Attempt) -> Iterator[Sequence[Measurement]]:
    """Measures every cell once, in random order, and yields the measurements of each."""
    _require_real_ssbd(job.arms)
    protocol = PROTOCOLS[job.protocol](job.workload)
    if job.inspect:
        launching.inspect_apart(attempt, job.arms, protocol, lambda _: None)
    cells = protocol.cells()
    with attempt.launched(job.arms, protocol.begin) as sessions:
        if job.inspect:
            launching.inspect_in_place(sessions, protocol, [])
        for cell in attempt.random.sample(cells, len(cells)):
            yield protocol.measure(cell, attempt.random.sample(sessions, len(sessions)))


def _answer(result: Mapping[str, object], attempt: Attempt) -> None:
    """Sends a result to the host, together with all that was observed of each arm so far."""
    observed: dict[str, dict[str, object]] = {}
    for launch in attempt.rows():
        observed.setdefault(launch.arm, {}).update(launch.observed)
    reply = {"result": {**result, "observed": observed}}
    print(f"\njitcost:{json.dumps(reply)}", flush=True)


def _answer_failure(arm_name: str | None, error: Exception, attempt: Attempt) -> None:
    result = {"arm": arm_name, "error": str(error), "unverified": isinstance(error, Unverified)}
    _answer(result, attempt)


def main(file: str) -> None:
    job: GuestJob = pickle.loads(Path(file).read_bytes())
    if os.getuid() != job.user:
        os.setgroups(job.other_groups)
        os.setgid(job.group)
        os.setuid(job.user)
    os.environ.update(job.environment, TMPDIR="/tmp")
    meters.METERS.clear()
    attempt = Attempt("samples", job.seed, 0, 1)
    try:
        for measurements in _measure_cells(job, attempt):
            _answer({"measured": list(map(_as_json, measurements))}, attempt)
    except SessionFailed as failure:
        _answer_failure(failure.session.arm.name, failure.error, attempt)
    except (JitcostError, OSError) as error:
        _answer_failure(None, error, attempt)


if __name__ == "__main__":
    main(sys.argv[1])
