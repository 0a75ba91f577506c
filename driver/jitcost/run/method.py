"""Chooses how a study is measured: its protocol, and the defaults that depend on that."""

import os
import secrets
from collections.abc import Sequence
from typing import get_args

from jitcost.arms.arm import Arm
from jitcost.arms.resolving import SSBD_MODES
from jitcost.core import defaults, inputs
from jitcost.core.errors import BadInput
from jitcost.protocols import PROTOCOLS
from jitcost.study.model import Study
from jitcost.workloads.base import Workload
from jitstats.store.format import SharedCore

_BARRIERS = (
    "An arm with stibp flushes the branch predictor at every context switch, which slows the "
    "other arms"
)
_COLLECTORS = ("pinned", "shipped")
_SCHEDULES = ("cells", "rounds")
#: A seed that is not given is drawn from this many.
_SEEDS = 10**9


def protocol_for_workload(study: Study, workload: Workload, notes: list[str]) -> str:
    """Returns the protocol's name, and adds a note where that is not the usual one."""
    if study.protocol:
        name = inputs.pick("protocol", study.protocol, PROTOCOLS)
    else:
        name = workload.protocols[0]
    if name not in workload.protocols:
        raise BadInput(
            f"{workload.title} runs only with --protocol {' or '.join(workload.protocols)}."
        )
    if name == "paired" and len(os.sched_getaffinity(0)) < 2:
        if study.protocol:
            raise BadInput(
                "the paired protocol needs two CPUs, but this process may use only one. "
                "Use --protocol turns."
            )
        notes.append("Only one CPU is available, so the arms take turns.")
        return "turns"
    return name


def protocol_for_arms(
    protocol: str, arms: Sequence[Arm], notes: list[str], *, may_change: bool
) -> str:
    """Returns `turns` in place of `paired`, with a note, where the arms cannot share a core."""
    stibp_states = {bool(arm.wanted.get("stibp")) for arm in arms}
    if protocol != "paired" or len(stibp_states) == 1:
        return protocol
    if not may_change:
        raise BadInput(
            f"{_BARRIERS}, so the arms cannot run on one core at the same time. "
            "Start a new study with --protocol turns."
        )
    notes.append(f"{_BARRIERS}, so the arms take turns.")
    return "turns"


def filled_in(study: Study, protocol: str) -> Study:
    """Returns the study with its protocol's defaults stated, so that a resume means the same."""
    is_lockstep = PROTOCOLS[protocol].shares_memory
    may_go_by_cells = is_lockstep and not study.attribution
    usual_schedule = "cells" if may_go_by_cells and not study.rounds else "rounds"
    usual_collector = "pinned" if is_lockstep else "shipped"
    shared_core = study.shared_core or defaults.SHARED_CORE
    filled = {
        "protocol": protocol,
        "seed": secrets.randbelow(_SEEDS) if study.seed is None else study.seed,
        "ssbd": inputs.pick("--ssbd mode", study.ssbd, SSBD_MODES),
        "shared_core": inputs.pick("--shared-core mode", shared_core, get_args(SharedCore)),
        "collector": inputs.pick("collector", study.collector or usual_collector, _COLLECTORS),
        "schedule": inputs.pick("schedule", study.schedule or usual_schedule, _SCHEDULES),
    }
    if filled["schedule"] == "cells" and not may_go_by_cells:
        raise BadInput(
            'schedule = "cells" needs the protocol paired or turns, and does not work in an '
            "attribution. Leave it out."
        )
    if study.cold and not is_lockstep:
        raise BadInput(
            f"--cold needs the protocol paired or turns, because {protocol} times whole runs. "
            "Leave out --cold."
        )
    if study.lanes > 1 and protocol != "paired":
        raise BadInput(
            f"--lanes needs the protocol paired, because {protocol} runs one arm at a time. "
            "Leave out --lanes."
        )
    return study.model_copy(update=filled)
