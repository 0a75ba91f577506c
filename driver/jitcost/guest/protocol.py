"""A cell in guests: every boot once, in random order, each verified from inside and then given the whole workload."""

import os
import random
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from jitcost.arms import verify
from jitcost.arms.session import Session, SessionFailed
from jitcost.core.errors import LaunchFailure, Unverified
from jitcost.core.readings import Reading
from jitcost.guest import state
from jitcost.guest.agent import Agent, require_success
from jitcost.guest.arms import GuestArm
from jitcost.guest.crossings import Crossings
from jitcost.guest.machine import Boot, Equipment, Qemu
from jitcost.guest.worker import Job
from jitcost.host import load
from jitcost.protocols.base import Measurement, PlannedCell, Protocol
from jitcost.setup import python_env
from jitstats.store.format import COMPLETED, COUNTED, Sample

#: Guesses, for the forecast: the seconds of a boot, and how much slower work is, by accelerator.
_BOOT_SECONDS, _SLOWER = {"kvm": 3, "emulated": 14}, {"kvm": 1, "emulated": 12}
#: The worker times each of its own steps. A cell has fewer than this for each arm and subtest.
_STEPS = 10


def _arm(session: Session) -> GuestArm:
    return cast(GuestArm, session.arm)


class Boots(Protocol):
    why_any_state = "The gauge is not read for a guest."

    def __init__(
        self,
        qemu: Qemu,
        equipment: Equipment,
        cpus: Sequence[int],
        inner: Protocol,
        name: str,
        seed: int,
    ) -> None:
        """`inner` is the protocol inside a guest, and `name` its name."""
        super().__init__(inner.workload)
        self._qemu, self._equipment, self._cpus, self._inner, self._name = (
            qemu,
            equipment,
            cpus,
            inner,
            name,
        )
        self.metric, self.sample_names = inner.metric, inner.sample_names
        if qemu.accelerator.emulated:
            self.metric = COUNTED if equipment.counting else COMPLETED
        self.unavailable["energy and hardware counters"] = "They are not read in a guest."
        self._random, self._inspected = random.Random(seed), set[Boot]()

    def cells(self) -> list[PlannedCell]:
        return [PlannedCell("", count if len(self._cpus) > 1 else None) for count in self._cpus]

    def cell_of(self, sample: Sample) -> PlannedCell:
        return super().cell_of(sample)._replace(subtest="")

    def begin(self, sessions: Sequence[Session]) -> None:
        """Each guest boots only when the one before it has ended."""

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        accelerator = self._qemu.accelerator.name
        inside = self._inner.launch_seconds(1) + sum(
            self._inner.cell_seconds(each, 1) for each in self._inner.cells()
        )
        return arms * (_BOOT_SECONDS[accelerator] + _SLOWER[accelerator] * inside)

    def _verify(self, agent: Agent, equipment: Equipment, sessions: Sequence[Session]) -> None:
        arm = _arm(sessions[0])
        seen = state.look(agent, arm.rung.boot)
        for session in sessions:
            session.observed.update(seen.observed())
        wanted = state.wanted(self._qemu, arm.rung.boot, equipment, arm.rung.seen)
        verify.check(
            arm.name,
            arm.engine,
            wanted | {"cpus": equipment.cpus},
            seen.state() | {"cpus": seen.cpus},
        )

    def _crossings(self, agent: Agent, work: Crossings, session: Session) -> Iterator[Measurement]:
        if self._equipment.counting:
            work.require_counting(agent)
        for subtest in work.subtests:
            session.task = subtest
            readings, operations = (work.count if self._equipment.counting else work.time)(
                agent, subtest
            )
            yield Measurement(session, subtest, readings, [], operations)

    def _from_worker(self, agent: Agent, sessions: Sequence[Session]) -> Iterator[Measurement]:
        by_name = {_arm(session).inner.name: session for session in sessions}
        variables = [f"{name}={value}" for name, value in python_env.variables().items()]
        agent.tell(
            "run",
            "/usr/bin/env",
            *variables,
            sys.executable,
            "-m",
            "jitcost.guest.worker",
            "/run/job",
        )
        patience = agent.timeout * _STEPS * len(sessions) * len(self.sample_names)
        while isinstance(answer := agent.receive(patience), dict):
            for name, observed in answer["observed"].items():
                by_name[name].observed.update(observed)
            if "error" in answer:
                kind = Unverified if answer["unverified"] else LaunchFailure
                session = by_name.get(answer["arm"], sessions[0])
                raise SessionFailed(
                    session, kind(f"in the guest {_arm(session).rung.name}, {answer['error']}")
                )
            for each in answer["measured"]:
                readings = [Reading(**reading) for reading in each["readings"]]
                found = Measurement(
                    **each | {"session": by_name[each["session"]], "readings": readings}
                )
                # An emulated time is never stored, so nothing can ever show it as a cost.
                done = Measurement(
                    found.session, found.subtest, [Reading(COMPLETED, "count", 1)], []
                )
                yield done if self._qemu.accelerator.emulated else found
        require_success("jitcost's worker", answer)

    def _boot(self, boot: Boot, cpus: int, sessions: Sequence[Session]) -> list[Measurement]:
        equipment, work = replace(self._equipment, cpus=cpus), self.workload
        inner = [_arm(each).inner for each in sessions]
        if not isinstance(work, Crossings):
            job = Job(
                inner, work, self._name, self._random.getrandbits(32), boot not in self._inspected
            )
            equipment = replace(equipment, files={"job": job.packed()})
        sessions[0].task = ""
        with sessions[0].naming_failures(), self._qemu.running(boot, equipment) as agent:
            self._verify(agent, equipment, sessions)
            disturbance = load.Disturbance(os.sched_getaffinity(0), [agent.tree.reaper_pid])
            if isinstance(work, Crossings):
                measured = list(self._crossings(agent, work, sessions[0]))
            else:
                measured = list(self._from_worker(agent, sessions))
            flags = [] if self._qemu.accelerator.emulated else disturbance.flags()
        self._inspected.add(boot)
        for arm in inner:
            arm.engine.fingerprint.require_unchanged()
        return [each._replace(flags={*each.flags, *flags}) for each in measured]

    def measure(self, cell: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        boots: dict[Boot, list[Session]] = {}
        for session in sessions:
            boots.setdefault(_arm(session).rung.boot, []).append(session)
        return [
            each
            for boot, own in boots.items()
            for each in self._boot(boot, cell.cores or self._cpus[0], own)
        ]
