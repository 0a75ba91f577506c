"""A study in guests, made ready to run. The command inside is planned as ever, and then crossed with the boots."""

import os
import re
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
from jitstats.store.format import Manifest, Skipped
from jitstats.warnings import Notice, plans
from specctl import host

_IMMUNE = "Not affected"
_NO_SIBLINGS = "A guest has no sibling threads, so nosmt takes none away. Measure it on the machine itself, across a reboot."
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
        own = {
            "accelerator": name,
            "guests": self.guests.model_dump(),
            "levels": len(self.guests.cpus),
        }
        return plain.model_copy(
            update=own | {"protocol": f"{plain.protocol} in guests", "machine": facts}
        )


def _cpus(asked: Guests) -> list[int]:
    most = _MOST_CPUS if asked.emulate else len(os.sched_getaffinity(0))
    if wrong := [count for count in asked.cpus if not 1 <= count <= most]:
        raise BadInput(f"--cpus asks for {wrong[0]}, and a guest can have 1 to {most} here.")
    return list(dict.fromkeys(asked.cpus)) or [min(_USUAL_CPUS, most)]


def _lines(asked: Guests) -> list[tuple[str, ...]]:
    lines = [parse_options(text) for text in asked.appends or [""]]
    if len(set(lines)) < len(lines):
        raise BadInput(
            "one boot line is given twice. Each --append is an arm, so they have to differ."
        )
    if asked.ladder and len(lines) > 1:
        raise BadInput(
            "--ladder starts from one boot line. Give --append once, with all of its options."
        )
    return lines


def _has_nosmt(line: Sequence[str]) -> bool:
    """It is an option of its own, and a word in the values of others, as in mitigations=auto,nosmt."""
    return any("nosmt" in re.split("[=,]", option) for option in line)


def _measurable(lines: Sequence[tuple[str, ...]]) -> tuple[list[tuple[str, ...]], list[Skipped]]:
    """Returns the boot lines to measure, and those whose cost would lack that of nosmt."""
    with_nosmt = [line for line in lines if _has_nosmt(line)]
    if len(with_nosmt) == len(lines):
        return list(lines), []
    if lines[0] in with_nosmt:
        raise BadInput(f"the baseline, {' '.join(lines[0])}, cannot be run here. {_NO_SIBLINGS}")
    skipped = [Skipped(name=" ".join(line), reason=_NO_SIBLINGS) for line in with_nosmt]
    return [line for line in lines if line not in with_nosmt], skipped


def _inner_study(study: Study, asked: Guests) -> Study:
    """Where the boots differ, they are the arms, unless the user names others too."""
    if refused := [words for key, words in _REFUSED.items() if getattr(study, key)]:
        raise BadInput(refused[0])
    if study.lanes > 1 or study.schedule == "cells":
        raise BadInput(
            "guests run whole rounds, one boot at a time. Leave out --lanes and the schedule."
        )
    filled: dict[str, object] = {"schedule": "rounds"}
    varied = asked.ladder or len(asked.kernels) > 1 or len(asked.appends) > 1
    if (varied or asked.inside == "micro") and not (study.select or study.arms):
        filled["select"] = ["none"]
    if (
        asked.inside == "matrix"
        and min(asked.cpus) < 2
        and (study.protocol or "").lower() in ("", "paired")
    ):
        if study.protocol:
            raise BadInput(
                "paired needs two CPUs, and a guest is to have one. Use --protocol turns."
            )
        filled["protocol"] = "turns"
    return study.model_copy(update=filled)


def _equipment(inner: Plan, asked: Guests) -> Equipment:
    if isinstance(work := inner.protocol.workload, Crossings):
        if len(inner.arms) > 1 or inner.arms[0].mitigations:
            raise BadInput(
                "in guests, the arms of micro are the boots. Leave out --arms and --study, or use exec."
            )
        late = asked.emulate and max(asked.cpus) > 1
        return Equipment(
            files=work.files, disk=work.needs_disk, counting=asked.emulate, starts_cpus_late=late
        )
    needed = _WORKER_BYTES + sum(arm.engine.memory_bytes for arm in inner.arms)
    if needed > (free := machine.available_memory()):
        raise BadInput(
            f"a guest needs {needed >> 20} MiB, and {free >> 20} MiB is available. Choose fewer --arms."
        )
    return Equipment(memory_bytes=needed, disk=asked.inside == "exec", host_files=True)


def _alike(rungs: Sequence[Rung]) -> list[str]:
    first: dict[str, Rung] = {}
    return [
        f"{earlier.name} and {rung.name} show the same mitigations in the guest."
        for rung in rungs
        if (earlier := first.setdefault(f"{rung.boot.kernel.image}{rung.seen.effects}", rung))
        is not rung
    ]


def _disagreement(rung: Rung, host_states: Mapping[str, str]) -> list[Notice]:
    """Warns where a guest on this host's own CPU needs other mitigations. `host_states` are the host's files."""
    states = rung.seen.vulnerabilities
    shared = sorted(states.keys() & host_states.keys())
    differing = [
        name for name in shared if (states[name] == _IMMUNE) != (host_states[name] == _IMMUNE)
    ]
    return [plans.GUEST_DISAGREES(names=", ".join(differing))] if differing else []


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
    lines, without_effect = _measurable(_lines(asked))
    study = _inner_study(study, asked)
    kernels = Kernel.given(asked.kernels, install=install)
    if len({kernel.fingerprint.sha256 for kernel in kernels}) < len(kernels):
        raise BadInput(
            "one kernel is given twice. Each --kernel is an arm, so they have to differ."
        )
    boot_seconds = study.timeout_seconds if study.timeout else defaults.TIMEOUT_SECONDS
    qemu = Qemu(chosen, boot_seconds, study.timeout_seconds, install=install)
    if asked.inside == "micro":
        inner = prepare(
            study,
            surveyor,
            Crossings(study.subtests, qemu.programs, min(asked.cpus), asked.emulate),
        )
    else:
        inner = prepare(study, surveyor, program(study) if program else None)
    equipment, survey = _equipment(inner, asked), Survey(qemu, tell)
    rungs = survey.rungs(kernels, lines, climb=asked.ladder)
    states = [state.wanted(qemu, rung.boot, equipment, rung.seen) for rung in rungs]
    crossed, skipped = arms.cross(list(zip(rungs, states, strict=True)), inner.arms)
    protocol = Boots(
        qemu,
        equipment,
        asked.cpus,
        inner.protocol,
        inner.study.protocol or "",
        inner.study.seed or 0,
    )
    skipped, notes = (
        [*without_effect, *survey.skipped, *inner.skipped, *skipped],
        [*inner.notes, *_alike(rungs)],
    )
    warnings = [
        *inner.warnings,
        *([] if asked.emulate else _disagreement(rungs[0], host.vulnerabilities())),
    ]
    return GuestPlan(
        inner.study, list(crossed), skipped, protocol, notes, warnings, guests=asked, qemu=qemu
    )
