"""A cell in guests: every boot once, in random order.

Each boot is verified from inside, and then given the whole workload.
"""

import os
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from jitcost.arms import verify
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session, SessionFailed
from jitcost.core.errors import LaunchFailure, Unverified
from jitcost.core.readings import Reading
from jitcost.guest import state
from jitcost.guest.agent import Agent, require_success
from jitcost.guest.arms import GuestArm
from jitcost.guest.crossings import Crossings
from jitcost.guest.machine import Boot, Equipment, Qemu
from jitcost.guest.worker import GuestJob
from jitcost.host import load
from jitcost.protocols.base import Measurement, PlannedCell, Protocol
from jitcost.setup import python_env
from jitstats.store.format import COMPLETED, COUNTED, Sample

#: Guesses for the forecast, by accelerator: the seconds of a boot, and how much slower work is.
_BOOT_SECONDS = {"kvm": 3, "emulated": 14}
_SLOWDOWN = {"kvm": 1, "emulated": 12}
#: The worker has a timeout for each of its own steps. A cell has fewer steps than this for each
#: arm and subtest.
_MOST_STEPS = 10


def _arm(session: Session) -> GuestArm:
    return cast(GuestArm, session.arm)


def _start_worker(agent: Agent) -> None:
    variables = [f"{name}={value}" for name, value in python_env.variables().items()]
    worker = [sys.executable, "-m", "jitcost.guest.worker", "/run/job"]
    agent.tell("run", "/usr/bin/env", *variables, *worker)


def _worker_failure(answer: Mapping[str, Any], session: Session) -> SessionFailed:
    kind = Unverified if answer["unverified"] else LaunchFailure
    message = f"in the guest {_arm(session).rung.name}, {answer['error']}"
    return SessionFailed(session, kind(message))


class Boots(Protocol):
    """Measures each cell in fresh guests, one for all arms that share a kernel and a boot line."""

    why_any_state = "jitcost does not check whether the core is shared while a guest runs."

    def __init__(
        self,
        qemu: Qemu,
        equipment: Equipment,
        cpus: Sequence[int],
        inner: Protocol,
        inner_name: str,
        seed: int,
    ) -> None:
        """`inner` is the protocol inside a guest, and `cpus` has the sizes of the guests."""
        super().__init__(inner.workload)
        self._qemu = qemu
        self._equipment = equipment
        self._cpus = cpus
        self._inner = inner
        self._inner_name = inner_name
        self.sample_names = inner.sample_names
        self.metric = inner.metric
        if qemu.accelerator.emulated:
            self.metric = COUNTED if equipment.counting else COMPLETED
        self.unavailable["energy and hardware counters"] = "jitcost does not read them in a guest."
        self._random = random.Random(seed)
        #: The boots under which the arms' machine code has been seen.
        self._inspected: set[Boot] = set()

    def cells(self) -> list[PlannedCell]:
        if len(self._cpus) == 1:
            return [PlannedCell()]
        return [PlannedCell(cores=count) for count in self._cpus]

    def cell_of(self, sample: Sample) -> PlannedCell:
        return super().cell_of(sample)._replace(subtest="")

    def begin(self, sessions: Sequence[Session]) -> None:
        """Does nothing, since each guest boots only when the one before it has ended."""

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        accelerator = self._qemu.accelerator.name
        work_seconds = sum(self._inner.cell_seconds(inner, 1) for inner in self._inner.cells())
        inside_seconds = self._inner.launch_seconds(1) + work_seconds
        return arms * (_BOOT_SECONDS[accelerator] + _SLOWDOWN[accelerator] * inside_seconds)

    def _verify(self, agent: Agent, equipment: Equipment, sessions: Sequence[Session]) -> None:
        arm = _arm(sessions[0])
        seen = state.look(agent, arm.rung.boot)
        for session in sessions:
            session.observed.update(seen.observed())
        wanted = state.wanted(self._qemu, arm.rung.boot, equipment, arm.rung.seen)
        wanted["cpus"] = equipment.cpus
        verify.check(arm.name, arm.engine, wanted, seen.state() | {"cpus": seen.cpus})

    def _from_init(
        self, agent: Agent, workload: Crossings, session: Session
    ) -> Iterator[Measurement]:
        """Has the guest's init run each microbenchmark."""
        if self._equipment.counting:
            workload.require_counting(agent)
        measure = workload.count if self._equipment.counting else workload.time
        for subtest in workload.subtests:
            session.task = subtest
            readings, operations = measure(agent, subtest)
            yield Measurement(session, subtest, readings, [], operations)

    def _measurement(self, fields: dict[str, Any], session: Session) -> Measurement:
        """Makes a measurement of the fields that the worker sent."""
        if self._qemu.accelerator.emulated:
            # An emulated time is never stored, so nothing can ever show it as a cost.
            return Measurement(session, fields["subtest"], [Reading(COMPLETED, "count", 1)], [])
        readings = [Reading(**reading) for reading in fields["readings"]]
        return Measurement(**fields)._replace(session=session, readings=readings)

    def _from_worker(self, agent: Agent, sessions: Sequence[Session]) -> Iterator[Measurement]:
        """Runs the worker in the guest. It answers once for each cell, and then init does."""
        by_name = {_arm(session).inner.name: session for session in sessions}
        timeout = agent.timeout * _MOST_STEPS * len(sessions) * len(self.sample_names)
        _start_worker(agent)
        while True:
            answer = agent.receive(timeout)
            if not isinstance(answer, dict):  # It is init's answer: the worker's wait status.
                require_success("jitcost's worker", answer)
                return
            for name, observed in answer["observed"].items():
                by_name[name].observed.update(observed)
            if "error" in answer:
                raise _worker_failure(answer, by_name.get(answer["arm"], sessions[0]))
            for fields in answer["measured"]:
                yield self._measurement(fields, by_name[fields["session"]])

    def _equipment_for(self, boot: Boot, cpus: int, inner_arms: Sequence[Arm]) -> Equipment:
        equipment = replace(self._equipment, cpus=cpus)
        if isinstance(self.workload, Crossings):
            return equipment
        job = GuestJob(
            arms=inner_arms,
            workload=self.workload,
            protocol=self._inner_name,
            seed=self._random.getrandbits(32),
            inspect=boot not in self._inspected,
        )
        return replace(equipment, files={"job": job.packed()})

    def _measure_boot(
        self, boot: Boot, cpus: int, sessions: Sequence[Session]
    ) -> list[Measurement]:
        inner_arms = [_arm(session).inner for session in sessions]
        equipment = self._equipment_for(boot, cpus, inner_arms)
        first = sessions[0]
        first.task = ""
        with first.naming_failures(), self._qemu.running(boot, equipment) as agent:
            self._verify(agent, equipment, sessions)
            disturbance = load.Disturbance(os.sched_getaffinity(0), [agent.tree.reaper_pid])
            if isinstance(self.workload, Crossings):
                measurements = list(self._from_init(agent, self.workload, first))
            else:
                measurements = list(self._from_worker(agent, sessions))
            host_flags = [] if self._qemu.accelerator.emulated else disturbance.flags()
        self._inspected.add(boot)
        for arm in inner_arms:
            arm.engine.fingerprint.require_unchanged()
        return [
            measurement._replace(flags={*measurement.flags, *host_flags})
            for measurement in measurements
        ]

    def measure(self, cell: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        sessions_by_boot: dict[Boot, list[Session]] = {}
        for session in sessions:
            sessions_by_boot.setdefault(_arm(session).rung.boot, []).append(session)
        cpus = cell.cores or self._cpus[0]
        measurements = []
        for boot, sessions_of_boot in sessions_by_boot.items():
            measurements += self._measure_boot(boot, cpus, sessions_of_boot)
        return measurements
