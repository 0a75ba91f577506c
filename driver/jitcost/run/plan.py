"""A study made ready to run: every name resolved, and every arm checked against its engine."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from jitcost import workloads
from jitcost.arms import selection
from jitcost.arms.arm import Arm
from jitcost.arms.resolving import SSBD_MODES, Resolver, mitigation_names
from jitcost.arms.survey import Surveyor
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.core.paths import VERSION
from jitcost.host import machine
from jitcost.host.cores import Cores
from jitcost.protocols import PROTOCOLS
from jitcost.protocols.base import Protocol
from jitcost.run import against, attribution, cautions
from jitcost.run.by_cells import ByCells
from jitcost.run.by_change import ByChange
from jitcost.run.scheduler import ByRounds, Clock, Scheduler
from jitcost.study import files
from jitcost.study.mitigations import ALL_JIT, every_mitigation
from jitcost.study.model import ArmSpec, Study
from jitcost.workloads.base import Workload
from jitcost.workloads.program import Program
from jitstats.format import Manifest, Skipped, WorkloadInfo
from jitstats.results import Results
from jitstats.stopping import StoppingRule, least_rounds

_BARRIERS = "An arm with stibp flushes the branch predictor at every switch, which slows the others"
_COLLECTORS = ("pinned", "shipped")


@dataclass(frozen=True)
class Plan:
    #: With its arms, subtests, protocol and seed filled in.
    study: Study
    arms: list[Arm]
    skipped: list[Skipped]
    protocol: Protocol
    notes: list[str]
    warnings: list[str]
    ladders: attribution.Ladders | None = None
    #: The protocol on each lane's cores, if there are several.
    lanes: Sequence[Protocol] = ()

    @property
    def rule(self) -> StoppingRule:
        return StoppingRule(
            self.study.precision, self.study.budget_seconds, self.study.rounds, least_rounds(self.study.attribution)
        )

    @property
    def scheduler(self) -> Scheduler:
        by_cells = ByChange if self.study.against and len(self.arms) > 2 else ByCells
        kind = ByRounds if self.study.rounds or self.study.schedule == "rounds" else by_cells
        return kind(self.protocol, self.rule, self.study.seed or 0, len(self.arms_of_round(0)), self.study.lanes)

    @property
    def expected_seconds(self) -> float:
        return self.scheduler.outlook(Results(Path(), self.manifest([]), [], []), Clock()).seconds_left

    def arms_of_round(self, finished: int) -> list[Arm]:
        return self.ladders.of_round(finished) if self.ladders else self.arms

    def manifest(self, command: Sequence[str]) -> Manifest:
        workload = self.protocol.workload
        attributed = self.ladders.mitigations if self.ladders else []
        return Manifest(
            tool_version=VERSION,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            command=list(command),
            study=self.study.model_dump(exclude_defaults=True),
            seed=self.study.seed or 0,
            protocol=self.study.protocol or "",
            collector="pinned" if self.study.collector == "pinned" else "shipped",
            schedule="cells" if self.study.schedule == "cells" else "rounds",
            metric=self.protocol.metric,
            workload=WorkloadInfo(
                name=workload.title,
                subtests=self.protocol.sample_names,
                sha256=workload.sha256,
                groups=dict(workload.groups),
            ),
            levels=len(workload.cores),
            partial=workload.partial,
            inputs=dict(workload.inputs),
            arms=[arm.info(self.arms[:index]) for index, arm in enumerate(self.arms)],
            skipped=self.skipped,
            attribution=attributed,
            layers={name: every_mitigation()[name] for name in attributed},
            machine=machine.describe(),
            precision_pct=self.study.precision,
            unavailable=self.protocol.unavailable,
            notes=self.notes,
            warnings=self.warnings,
        )


def _protocol_name(study: Study, workload: Workload, notes: list[str]) -> str:
    name = inputs.pick("protocol", study.protocol, PROTOCOLS) if study.protocol else workload.protocols[0]
    if name not in workload.protocols:
        raise BadInput(f"{workload.title} runs only with --protocol {' or '.join(workload.protocols)}.")
    if name == "paired" and len(os.sched_getaffinity(0)) < 2:
        if study.protocol:
            raise BadInput("paired needs two CPUs, and this process has one. Use --protocol turns.")
        notes.append("There is only one CPU here, so the arms take turns.")
        return "turns"
    return name


def _filled_in(study: Study, protocol: str) -> Study:
    """With each default that depends on the protocol, so that a resume means the same."""
    lockstep = PROTOCOLS[protocol].shares_memory
    by_cells = lockstep and not study.attribution
    usual = "cells" if by_cells and not study.rounds else "rounds"
    filled = {
        "protocol": protocol,
        "seed": secrets.randbelow(10**9) if study.seed is None else study.seed,
        "ssbd": inputs.pick("--ssbd mode", study.ssbd, SSBD_MODES),
        "collector": inputs.pick("collector", study.collector or ("pinned" if lockstep else "shipped"), _COLLECTORS),
        "schedule": inputs.pick("schedule", study.schedule or usual, ["cells", "rounds"]),
    }
    if filled["schedule"] == "cells" and not by_cells:
        raise BadInput('schedule = "cells" needs paired or turns, and no attribution. Leave it out.')
    if study.lanes > 1 and protocol != "paired":
        raise BadInput(f"--lanes needs the protocol paired: {protocol} runs one arm at a time. Leave it out.")
    return study.model_copy(update=filled)


def prepare(study: Study, surveyor: Surveyor, workload: Workload | None = None) -> Plan:
    """What can be refused without starting a browser is refused first. A given workload is used as it is."""
    notes: list[str] = []
    if not workload and (study.command or study.cores):
        raise BadInput("command and cores belong to a study for exec or micro.")
    if workload and study.against:
        raise BadInput("against belongs to a study for matrix.")
    workload = workload or workloads.create(study.workload, study.subtests)
    asked_for_paired, surveyor.flags = bool(study.protocol), study.flags
    study = _filled_in(study, protocol := _protocol_name(study, workload, notes))
    lanes = Cores.lanes(study.lanes) if study.lanes > 1 else []
    for spec in study.arms:
        mitigation_names([*spec.mitigations, *spec.each])
    resolver = Resolver(study, surveyor, surveyor.native(workload.binary) if isinstance(workload, Program) else None)
    if not study.arms:
        default = files.load(resolver.engine_of(ArmSpec(name="none")).default_study())
        study = study.model_copy(update=default.model_dump(include={"name", "description"}) | {"arms": default.arms})
        if study.against and not study.select:  # Every arm takes twice the time, so only the one that matters runs.
            study.select = ["none", ALL_JIT if any(arm.name == ALL_JIT for arm in default.arms) else "ssbd"]
    specs, baseline = selection.choose(study, resolver)
    if study.against:
        arms, skipped, resolver.unknown_prefs = against.arms(study, surveyor, specs, baseline)
    else:
        arms, skipped = resolver.arms(specs, baseline)
    engines = list(dict.fromkeys(arm.engine for arm in arms))
    for each in engines:
        if workload.needs_browser and not each.is_browser:
            raise BadInput(f"{workload.title} needs a browser, and {each.title} is a shell.")
        workload.try_on(each.title, each.plain_page)
    study = study.model_copy(update={"subtests": workload.subtests})
    ladders = attribution.ladders(arms, baseline, resolver, study.seed or 0) if study.attribution else None
    warnings, notes = cautions.warnings(workload, arms), notes + cautions.of_prefs(resolver.unknown_prefs)
    warnings += against.warnings(study, arms)
    if protocol == "paired" and len({bool(arm.wanted.get("stibp")) for arm in arms}) > 1:
        if asked_for_paired or lanes:
            raise BadInput(f"{_BARRIERS}, so it cannot share a core. Start a study with --protocol turns.")
        notes.append(f"{_BARRIERS}, so the arms take turns.")
        study = study.model_copy(update={"protocol": (protocol := "turns")})
    made = [PROTOCOLS[protocol](workload, cores) for cores in (None, *lanes)]
    notes += [f"{len(lanes)} lanes measured at once, and shared the caches and memory."] * bool(lanes)
    return Plan(study, arms, skipped, made[0], [*notes, *workload.notes], warnings, ladders, made[1:])
