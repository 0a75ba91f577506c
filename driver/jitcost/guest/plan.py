"""A study in guests, made ready to run. The command inside is planned as ever, and then crossed with the boots."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from jitcost.arms.survey import Surveyor
from jitcost.core import defaults
from jitcost.core.errors import BadInput
from jitcost.core.events import Listener
from jitcost.guest import arms, state
from jitcost.guest.crossings import Crossings
from jitcost.guest.kernel import Kernel
from jitcost.guest.machine import Equipment, Qemu, choose_accelerator
from jitcost.guest.protocol import Boots
from jitcost.guest.survey import Rung, Survey, parse_options
from jitcost.host import machine
from jitcost.run.plan import Plan, prepare
from jitcost.study.model import Study
from jitcost.workloads.base import Workload
from jitstats.format import Manifest
from specctl import host

_IMMUNE = "Not affected"
_USUAL_CPUS, _MOST_CPUS = 2, 64
#: For the kernel, Python and the cache of the host's files, besides what the engines take.
_WORKER_BYTES = 1 << 30
#: What a study cannot have in guests, and what to do in its place.
_REFUSED = {
    "cores": "--cores is for the host. Give the guest's CPUs with --cpus.",
    "against": "--against does not run in guests. To compare two kernels, give --kernel twice.",
    "attribution": "an attribution does not run in guests. Choose the arms with --arms.",
}


class Guests(BaseModel):
    """What was asked of the guests. It is stored, so that a resume means the same."""

    inside: str
    kernels: list[str] = []
    appends: list[str] = []
    ladder: bool = False
    cpus: list[int] = []
    emulate: bool = False


@dataclass(frozen=True, kw_only=True)
class GuestPlan(Plan):
    guests: Guests
    qemu: Qemu

    def manifest(self, command: Sequence[str]) -> Manifest:
        """Its machine is the host. With what runs the guests there, that is what a resume and `compare` look at."""
        plain, name = super().manifest(command), self.qemu.accelerator.name
        facts = plain.machine | {"accelerator": name, "qemu": self.qemu.version}
        facts["guest_cpus"] = ",".join(map(str, self.guests.cpus))
        facts["guest_options"] = "; ".join(" ".join(line) or "none" for line in _lines(self.guests))
        own = {"accelerator": name, "guests": self.guests.model_dump(), "levels": len(self.guests.cpus)}
        return plain.model_copy(update=own | {"protocol": f"{plain.protocol} in guests", "machine": facts})


def _cpus(asked: Guests) -> list[int]:
    most = _MOST_CPUS if asked.emulate else len(os.sched_getaffinity(0))
    if wrong := [count for count in asked.cpus if not 1 <= count <= most]:
        raise BadInput(f"--cpus asks for {wrong[0]}, and a guest can have 1 to {most} here.")
    return list(dict.fromkeys(asked.cpus)) or [min(_USUAL_CPUS, most)]


def _lines(asked: Guests) -> list[tuple[str, ...]]:
    lines = [parse_options(text) for text in asked.appends or [""]]
    if len(set(lines)) < len(lines):
        raise BadInput("one boot line is given twice. Each --append is an arm, so they have to differ.")
    if asked.ladder and len(lines) > 1:
        raise BadInput("--ladder starts from one boot line. Give --append once, with all of its options.")
    return lines


def _inner_study(study: Study, asked: Guests) -> Study:
    """Where the boots differ, they are the arms, unless the user names others too."""
    if refused := [words for key, words in _REFUSED.items() if getattr(study, key)]:
        raise BadInput(refused[0])
    if study.lanes > 1 or study.schedule == "cells":
        raise BadInput("guests run whole rounds, one boot at a time. Leave out --lanes and the schedule.")
    filled: dict[str, object] = {"schedule": "rounds"}
    varied = asked.ladder or len(asked.kernels) > 1 or len(asked.appends) > 1
    if (varied or asked.inside == "micro") and not (study.select or study.arms):
        filled["select"] = ["none"]
    if asked.inside == "matrix" and min(asked.cpus) < 2 and (study.protocol or "").lower() in ("", "paired"):
        if study.protocol:
            raise BadInput("paired needs two CPUs, and a guest is to have one. Use --protocol turns.")
        filled["protocol"] = "turns"
    return study.model_copy(update=filled)


def _equipment(inner: Plan, asked: Guests) -> Equipment:
    if isinstance(work := inner.protocol.workload, Crossings):
        if len(inner.arms) > 1 or inner.arms[0].mitigations:
            raise BadInput("in guests, the arms of micro are the boots. Leave out --arms and --study, or use exec.")
        late = asked.emulate and max(asked.cpus) > 1
        return Equipment(files=work.files, disk=work.needs_disk, counting=asked.emulate, starts_cpus_late=late)
    needed = _WORKER_BYTES + sum(arm.engine.memory_bytes for arm in inner.arms)
    if needed > (free := machine.available_memory()):
        raise BadInput(f"a guest needs {needed >> 20} MiB, and {free >> 20} MiB is available. Choose fewer --arms.")
    return Equipment(memory_bytes=needed, disk=asked.inside == "exec", host_files=True)


def _alike(rungs: Sequence[Rung]) -> list[str]:
    first: dict[str, Rung] = {}
    return [
        f"{earlier.name} and {rung.name} show the same mitigations in the guest."
        for rung in rungs
        if (earlier := first.setdefault(f"{rung.boot.kernel.image}{rung.seen.effects}", rung)) is not rung
    ]


def _limits(rungs: Sequence[Rung], inner: Plan, host_states: Mapping[str, str]) -> list[str]:
    """Warns of what guests on this host's own CPU cannot price. `host_states` are the host's vulnerability files."""
    found, states = [], rungs[0].seen.vulnerabilities
    shared = sorted(states.keys() & host_states.keys())
    if differing := [name for name in shared if (states[name] == _IMMUNE) != (host_states[name] == _IMMUNE)]:
        found.append(
            f"The guest and its host disagree on whether this CPU is affected by {', '.join(differing)}. "
            "The guest may pay for a mitigation that the machine itself does not need, or lack one that it does."
        )
    if any(arm.wanted.get("stibp") for arm in inner.arms):
        found.append("A guest has no sibling threads, so stibp prices the barrier at each switch, and not STIBP.")
    if any("nosmt" in option for rung in rungs for option in rung.boot.options):
        found.append("A guest has no sibling threads, so nosmt takes none away, and its cost cannot be measured here.")
    return found


def prepare_guests(
    study: Study,
    surveyor: Surveyor,
    program: Callable[[Study], Workload] | None,
    asked: Guests,
    tell: Listener,
    *,
    install: bool,
) -> Plan:
    """What can be refused without a boot is refused first."""
    chosen = choose_accelerator(emulate=asked.emulate)
    asked = asked.model_copy(update={"cpus": _cpus(asked)})
    lines, study = _lines(asked), _inner_study(study, asked)
    kernels = Kernel.given(asked.kernels, install=install)
    if len({kernel.fingerprint.sha256 for kernel in kernels}) < len(kernels):
        raise BadInput("one kernel is given twice. Each --kernel is an arm, so they have to differ.")
    boot_seconds = study.timeout_seconds if study.timeout else defaults.TIMEOUT_SECONDS
    qemu = Qemu(chosen, boot_seconds, study.timeout_seconds, install=install)
    if asked.inside == "micro":
        inner = prepare(study, surveyor, Crossings(study.subtests, qemu.programs, min(asked.cpus), asked.emulate))
    else:
        inner = prepare(study, surveyor, program(study) if program else None)
    equipment, survey = _equipment(inner, asked), Survey(qemu, tell)
    rungs = survey.rungs(kernels, lines, climb=asked.ladder)
    states = [state.wanted(qemu, rung.boot, equipment, rung.seen) for rung in rungs]
    crossed, skipped = arms.cross(list(zip(rungs, states, strict=True)), inner.arms)
    protocol = Boots(qemu, equipment, asked.cpus, inner.protocol, inner.study.protocol or "", inner.study.seed or 0)
    skipped, notes = [*survey.skipped, *inner.skipped, *skipped], [*inner.notes, *_alike(rungs)]
    warnings = [*inner.warnings, *([] if asked.emulate else _limits(rungs, inner, host.vulnerabilities()))]
    return GuestPlan(inner.study, list(crossed), skipped, protocol, notes, warnings, guests=asked, qemu=qemu)
