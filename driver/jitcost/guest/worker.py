"""Runs inside a guest: one round of `exec` or `matrix`, by the same protocols and verification as anywhere.

The host has planned it, so nothing here needs pandas or SciPy, whose import would take an emulator a minute.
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
from jitcost.run import launching
from jitcost.run.launching import Attempt
from jitcost.workloads.base import Workload
from specctl.tree import Tree


class _Packer(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """What an engine or a workload holds open stays with the host."""
        if isinstance(value, Tree):
            return SimpleNamespace, (), {"folder": value.folder}
        return (ExitStack, ()) if isinstance(value, ExitStack) else NotImplemented


@dataclass(frozen=True)
class Job:
    arms: Sequence[Arm]
    workload: Workload
    protocol: str
    seed: int
    #: Whether the arms' machine code has yet to be seen under this boot.
    inspect: bool
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    user: tuple[int, int, list[int]] = field(
        default_factory=lambda: (os.getuid(), os.getgid(), os.getgroups())
    )

    def packed(self) -> bytes:
        """Both ends run the same files. Only JSON comes back."""
        _Packer(stream := BytesIO()).dump(self)
        return stream.getvalue()


def _cells(job: Job, attempt: Attempt) -> Iterator[dict[str, object]]:
    """Each as the rows that it gave, by arm."""
    if any(arm.settings.ssbd in ("prctl", "force") for arm in job.arms) and (
        reason := ssbd_effect.why_not_real()
    ):
        raise Unverified(reason)
    protocol = PROTOCOLS[job.protocol](job.workload)
    if job.inspect:
        launching.inspect_apart(attempt, job.arms, protocol, lambda _: None)
    cells = protocol.cells()
    with attempt.launched(job.arms, protocol.begin) as sessions:
        if job.inspect:
            launching.inspect_in_place(sessions, protocol, [])
        for cell in attempt.random.sample(cells, len(cells)):
            measured = protocol.measure(cell, attempt.random.sample(sessions, len(sessions)))
            yield {
                "measured": [
                    each._asdict()
                    | {"session": each.session.arm.name, "flags": list(each.flags), "core": None}
                    | {"readings": [asdict(reading) for reading in each.readings]}
                    for each in measured
                ]
            }


def _answer(result: Mapping[str, object], attempt: Attempt) -> None:
    observed: dict[str, dict[str, object]] = {}
    for launch in attempt.rows():
        observed.setdefault(launch.arm, {}).update(launch.observed)
    print(f"\njitcost:{json.dumps({'result': {**result, 'observed': observed}})}", flush=True)


def main(file: str) -> None:
    job: Job = pickle.loads(Path(file).read_bytes())
    user, group, groups = job.user
    if os.getuid() != user:
        os.setgroups(groups)
        os.setgid(group)
        os.setuid(user)
    os.environ.update(job.environment, TMPDIR="/tmp")
    meters.METERS.clear()
    attempt = Attempt("samples", job.seed, 0, 1)
    try:
        for cell in _cells(job, attempt):
            _answer(cell, attempt)
    except (SessionFailed, JitcostError, OSError) as failure:
        arm, error = (
            (failure.session.arm, failure.error)
            if isinstance(failure, SessionFailed)
            else (None, failure)
        )
        _answer(
            {
                "arm": arm and arm.name,
                "error": str(error),
                "unverified": isinstance(error, Unverified),
            },
            attempt,
        )


if __name__ == "__main__":
    main(sys.argv[1])
