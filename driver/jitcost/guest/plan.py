"""A study in guests, made ready to run.

The command inside is planned as ever, and its arms are then crossed with the boots.
"""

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
from jitcost.guest.options import Options, parse_options
from jitcost.guest.protocol import Boots
from jitcost.guest.survey import Rung, Survey
from jitcost.host import machine
from jitcost.run.plan import Plan, prepare
from jitcost.study.model import Study
from jitcost.workloads.base import Workload
from jitstats.store.format import Manifest, Skipped
from jitstats.warnings import Notice, plans
from specctl import host

_IMMUNE = "Not affected"
_NO_SIBLINGS = (
    "A guest has no sibling hyperthreads, so nosmt has no effect in it. "
    "Measure nosmt on the machine itself, before and after a reboot."
)
_USUAL_CPUS = 2
_MOST_EMULATED_CPUS = 64
#: The memory for the kernel, Python and the cache of the host's files, besides the engines'.
_WORKER_BYTES = 1 << 30


class Guests(BaseModel):
    """What was asked of the guests. It is stored, so that a resume means the same."""

    #: The command that runs in the guests: matrix, exec or micro.
    inside: str
    kernels: list[str] = []
    appends: list[str] = []
    ladder: bool = False
    cpus: list[int] = []
    emulate: bool = False


@dataclass(frozen=True, kw_only=True)
class GuestPlan(Plan):
    """A plan whose arms run in guests."""

    guests: Guests
    qemu: Qemu

    def manifest(self, command: Sequence[str]) -> Manifest:
        """Returns a manifest whose machine is the host, with what runs the guests there.

        Those facts are what a resume and `compare` look at.
        """
        manifest = super().manifest(command)
        accelerator = self.qemu.accelerator.name
        lines = [" ".join(options) or "none" for options in _boot_lines(self.guests)]
        facts = {
            "accelerator": accelerator,
            "qemu": self.qemu.version,
            "guest_cpus": ",".join(map(str, self.guests.cpus)),
            "guest_options": "; ".join(lines),
        }
        changes = {
            "accelerator": accelerator,
            "guests": self.guests.model_dump(),
            "levels": len(self.guests.cpus),
            "protocol": f"{manifest.protocol} in guests",
            "machine": manifest.machine | facts,
        }
        return manifest.model_copy(update=changes)


def _cpu_counts(asked: Guests) -> list[int]:
    most = _MOST_EMULATED_CPUS if asked.emulate else len(os.sched_getaffinity(0))
    for count in asked.cpus:
        if not 1 <= count <= most:
            raise BadInput(
                f"--cpus asks for {count}, but a guest can have 1 to {most} CPUs on this machine."
            )
    return list(dict.fromkeys(asked.cpus)) or [min(_USUAL_CPUS, most)]


def _boot_lines(asked: Guests) -> list[Options]:
    lines = [parse_options(text) for text in asked.appends or [""]]
    if len(set(lines)) < len(lines):
        raise BadInput(
            "the same boot options are given twice. "
            "Each --append is an arm, so they have to differ."
        )
    if asked.ladder and len(lines) > 1:
        raise BadInput(
            "--ladder starts from one set of boot options. "
            "Give --append once, with all of those options."
        )
    return lines


def _kernels(asked: Guests, *, install: bool) -> list[Kernel]:
    kernels = Kernel.given(asked.kernels, install=install)
    if len({kernel.fingerprint.sha256 for kernel in kernels}) < len(kernels):
        raise BadInput(
            "the same kernel is given twice. Each --kernel is an arm, so they have to differ."
        )
    return kernels


def _has_nosmt(line: Options) -> bool:
    """Finds nosmt as an option of its own, or as a word in a value: mitigations=auto,nosmt."""
    return any("nosmt" in re.split("[=,]", option) for option in line)


def _measurable(lines: Sequence[Options]) -> tuple[list[Options], list[Skipped]]:
    """Returns the boot lines to measure, and those whose cost would lack that of nosmt."""
    with_nosmt = [line for line in lines if _has_nosmt(line)]
    if len(with_nosmt) == len(lines):
        return list(lines), []
    if lines[0] in with_nosmt:
        raise BadInput(f"the baseline, {' '.join(lines[0])}, cannot be run here. {_NO_SIBLINGS}")
    skipped = [Skipped(name=" ".join(line), reason=_NO_SIBLINGS) for line in with_nosmt]
    return [line for line in lines if line not in with_nosmt], skipped


def _require_possible_in_guests(study: Study) -> None:
    if study.cores:
        raise BadInput(
            "--cores does not apply in guests. Set the number of a guest's CPUs with --cpus."
        )
    if study.against:
        raise BadInput(
            "--against does not run in guests. To compare two kernels, give --kernel twice."
        )
    if study.attribution:
        raise BadInput("an attribution does not run in guests. Choose the arms with --arms.")
    if study.lanes > 1 or study.schedule == "cells":
        raise BadInput(
            'guests run whole rounds, one boot at a time. Leave out --lanes and schedule = "cells".'
        )


def _inner_study(study: Study, asked: Guests) -> Study:
    """Returns the study of the command inside.

    Where the boots differ, they alone are the arms, unless the user names others too.
    """
    _require_possible_in_guests(study)
    changes: dict[str, object] = {"schedule": "rounds"}
    boots_differ = asked.ladder or len(asked.kernels) > 1 or len(asked.appends) > 1
    names_arms = bool(study.select or study.arms)
    if (boots_differ or asked.inside == "micro") and not names_arms:
        changes["select"] = ["none"]
    if asked.inside == "matrix" and min(asked.cpus) < 2:
        if not study.protocol:
            changes["protocol"] = "turns"
        elif study.protocol.lower() == "paired":
            raise BadInput(
                "the paired protocol needs two CPUs, but --cpus asks for a guest with one. "
                "Use --protocol turns."
            )
    return study.model_copy(update=changes)


def _equipment(inner: Plan, asked: Guests) -> Equipment:
    workload = inner.protocol.workload
    if isinstance(workload, Crossings):
        if len(inner.arms) > 1 or inner.arms[0].mitigations:
            raise BadInput(
                "when micro runs in guests, the arms come from --kernel, --append and --ladder. "
                "Leave out --arms and --study, or use exec."
            )
        return Equipment(
            files=workload.files,
            disk=workload.needs_disk,
            counting=asked.emulate,
            starts_cpus_late=asked.emulate and max(asked.cpus) > 1,
        )
    needed_bytes = _WORKER_BYTES + sum(arm.engine.memory_bytes for arm in inner.arms)
    free_bytes = machine.available_memory()
    if needed_bytes > free_bytes:
        raise BadInput(
            f"a guest needs {needed_bytes >> 20} MiB of memory, but only {free_bytes >> 20} MiB "
            "is available. Choose fewer --arms."
        )
    return Equipment(memory_bytes=needed_bytes, disk=asked.inside == "exec", host_files=True)


def _notes_on_alike(rungs: Sequence[Rung]) -> list[str]:
    """Names each boot that shows the same state as an earlier boot of its kernel."""
    first_by_state: dict[str, Rung] = {}
    notes = []
    for rung in rungs:
        first = first_by_state.setdefault(f"{rung.boot.kernel.image}{rung.seen.effects}", rung)
        if first is not rung:
            notes.append(f"{first.name} and {rung.name} show the same mitigations in the guest.")
    return notes


def _disagreement(in_guest: Mapping[str, str], on_host: Mapping[str, str]) -> list[Notice]:
    """Warns where the vulnerability files of a guest and its host differ on what affects a CPU."""
    differing = [
        name
        for name in sorted(in_guest.keys() & on_host.keys())
        if (in_guest[name] == _IMMUNE) != (on_host[name] == _IMMUNE)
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
    """Plans a study in guests. What can be refused without a boot is refused first."""
    accelerator = choose_accelerator(emulate=asked.emulate)
    asked = asked.model_copy(update={"cpus": _cpu_counts(asked)})
    lines, skipped_lines = _measurable(_boot_lines(asked))
    study = _inner_study(study, asked)
    kernels = _kernels(asked, install=install)
    boot_seconds = study.timeout_seconds if study.timeout else defaults.TIMEOUT_SECONDS
    qemu = Qemu(accelerator, boot_seconds, study.timeout_seconds, install=install)

    workload: Workload | None = None
    if asked.inside == "micro":
        workload = Crossings(study.subtests, qemu.programs, min(asked.cpus), asked.emulate)
    elif program:
        workload = program(study)
    inner = prepare(study, surveyor, workload)
    equipment = _equipment(inner, asked)

    survey = Survey(qemu, tell)
    rungs = survey.rungs(kernels, lines, climb=asked.ladder)
    states = [state.wanted(qemu, rung.boot, equipment, rung.seen) for rung in rungs]
    guest_arms, skipped_arms = arms.cross(rungs, states, inner.arms)
    protocol = Boots(
        qemu,
        equipment,
        asked.cpus,
        inner.protocol,
        inner_name=inner.study.protocol or "",
        seed=inner.study.seed or 0,
    )
    warnings = list(inner.warnings)
    if not asked.emulate:  # Only under KVM does a guest have the host's own CPU.
        warnings += _disagreement(rungs[0].seen.vulnerabilities, host.vulnerabilities())
    return GuestPlan(
        study=inner.study,
        arms=list(guest_arms),
        skipped=[*skipped_lines, *survey.skipped, *inner.skipped, *skipped_arms],
        protocol=protocol,
        notes=[*inner.notes, *_notes_on_alike(rungs)],
        warnings=warnings,
        guests=asked,
        qemu=qemu,
    )
