"""A study made ready to run: every name resolved, and every arm checked against its engine."""

import math
import os
import random
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import get_args

from jitcost import workloads
from jitcost.arms import choosing
from jitcost.arms.arm import Arm
from jitcost.arms.resolving import SSBD_MODES, Resolver, mitigation_names
from jitcost.arms.survey import Surveyor
from jitcost.core import defaults, inputs
from jitcost.core.errors import BadInput
from jitcost.core.paths import VERSION
from jitcost.host import machine
from jitcost.host.cores import Cores
from jitcost.protocols import PROTOCOLS
from jitcost.protocols.base import Protocol
from jitcost.run import against
from jitcost.run.schedule import Schedule, Watched
from jitcost.study import files
from jitcost.study.mitigations import ALL_JIT, HARDENING, every_mitigation
from jitcost.study.model import ArmSpec, Study
from jitcost.workloads.base import Workload
from jitcost.workloads.command import Program
from jitstats.kinds.common import parents, shapley
from jitstats.render.sections import Caution
from jitstats.stats.stopping import StoppingRule, least_rounds, least_rounds_by_cells
from jitstats.store.format import Manifest, SharedCore, Skipped, WorkloadInfo
from jitstats.store.results import Results
from jitstats.store.writing import Store
from jitstats.warnings import Notice, builds, plans

#: This runs each cell of another protocol once, in those arms, unless it is stored already.
RunApart = Callable[[Protocol, Sequence[Arm]], None]


@dataclass(frozen=True)
class Ladders:
    baseline: Arm
    top: Arm
    seed: int
    #: Makes the arm that has the baseline's mitigations and these.
    rung: Callable[[list[str]], Arm]

    @property
    def mitigations(self) -> list[str]:
        return sorted(self.top.mitigations - self.baseline.mitigations)

    def of_round(self, finished: int) -> list[Arm]:
        order = random.Random(f"{self.seed}/ladder/{finished // 2}").sample(
            self.mitigations, len(self.mitigations)
        )
        order = order[::-1] if finished % 2 else order
        return [
            self.baseline,
            *(self.rung(sorted(order[:end])) for end in range(1, len(order))),
            self.top,
        ]


def _ladders(arms: list[Arm], baseline: ArmSpec, resolver: Resolver, seed: int) -> Ladders:
    first, last = arms[0], arms[-1]
    if (
        len(arms) != 2
        or first.engine is not last.engine
        or len(last.mitigations - first.mitigations) < 2
    ):
        raise BadInput(
            "an attribution needs two arms that can run here: a baseline, and one that adds two or more "
            "mitigations to it. Name them with --arms, such as --arms none,all-jit."
        )

    def rung(added: list[str]) -> Arm:
        spec = {"name": "+".join(added), "mitigations": [*baseline.mitigations, *added]}
        return resolver.arm(baseline.model_copy(update=spec))

    whole = rung(sorted(last.mitigations - first.mitigations))
    if (whole.mitigations, whole.settings) != (last.mitigations, last.settings):
        raise BadInput(
            f"{last.name} differs from {first.name} by more than added mitigations, and that would go into their "
            "shares. Give both the same prefs and flags, and the second all mitigations of the first."
        )
    return Ladders(first, last, seed, rung)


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
    warnings: list[Notice]
    ladders: Ladders | None = None
    #: The protocol on each lane's cores, if there are several.
    lanes: Sequence[Protocol] = ()

    @cached_property
    def schedule(self) -> Schedule:
        study = self.study
        whole_rounds = study.schedule == "rounds"
        rule = StoppingRule(
            study.precision, study.budget_seconds, study.rounds, least_rounds(study.attribution)
        )
        schedule = Schedule(
            self.protocol, rule, study.seed or 0, whole_rounds or bool(study.rounds)
        )
        if whole_rounds:
            return schedule
        least = least_rounds_by_cells(schedule.replicates, self.protocol.least_cells)
        return replace(schedule, rule=replace(rule, least=least))

    @property
    def expected_seconds(self) -> float:
        """This is the time of the fewest blocks that could end it."""
        rule = self.schedule.rule
        blocks = (rule.rounds or rule.least) / self.study.lanes
        seconds = blocks * self.schedule.block_seconds(len(self.arms_of_round(0)))
        return min(seconds, rule.budget_seconds or seconds)

    def shortfall(self, seconds_needed: float, *, is_least: bool) -> str:
        """Says that the budget will not reach the precision, and what would be quicker.

        With `is_least`, no width is known yet, and the seconds are those of the fewest blocks that give one.
        """
        study, budget = self.study, self.study.budget_seconds or seconds_needed
        quicker = []
        if not is_least:
            reached = study.precision * math.sqrt(seconds_needed / budget)
            quicker.append(
                f"--precision {math.ceil(10 * reached) / 10:g}, which the budget should reach"
            )
        if (
            len(own := [arm.name for arm in self.arms if not arm.parent_of]) > 2
            and not self.ladders
        ):
            quicker.append("fewer --arms")
        if is_least and len(self.protocol.workload.subtests) > 1:
            quicker.append("fewer --subtests")
        if study.protocol == "official" and "paired" in self.protocol.workload.protocols:
            quicker.append("--protocol paired")
        if (
            study.protocol == "paired"
            and study.lanes == 1
            and len(own) > 1
            and len(self.protocol.cores.allowed) > 3
        ):
            quicker.append("--lanes 2")
        advice = f" Quicker would be: {'; '.join(quicker)}." if quicker else ""
        return Caution(
            f"±{study.precision:g} points will not be reached within the budget of {inputs.duration(budget)}: it would "
            f"take {'at least' if is_least else 'about'} {inputs.rough_duration(seconds_needed)}. "
            f"Raise --budget, or go on afterwards with the command that is printed then.{advice}"
        )

    def arms_of_round(self, finished: int) -> list[Arm]:
        return self.ladders.of_round(finished) if self.ladders else self.arms

    def watched(self, results: Results) -> Watched:
        """Returns the intervals that have to be narrow before it stops."""
        manifest = results.manifest
        if manifest.has_changes:
            return {arm.name: parents.change(results, arm.name) for arm in manifest.own_arms[1:]}
        if not manifest.has_costs:
            return {}
        shares = {f"share of {name}": share for name, share in shapley.shares(results).items()}
        return {arm.name: results.score_loss(arm.name) for arm in manifest.arms[1:]} | shares

    def start(self, store: Store, run_apart: RunApart) -> None:
        """The runner calls this before the first block of each run."""

    def finish(self, store: Store, run_apart: RunApart) -> None:
        """The runner calls this after the last block."""

    def manifest(self, command: Sequence[str]) -> Manifest:
        workload = self.protocol.workload
        attributed = self.ladders.mitigations if self.ladders else []
        kind = self.protocol.folder_kind
        if kind == "costs" and any(arm.parent_of for arm in self.arms):
            kind = "change"
        return Manifest(
            kind=kind,
            tool_version=VERSION,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            command=list(command),
            study=self.study.model_dump(exclude_defaults=True),
            seed=self.study.seed or 0,
            protocol=(self.study.protocol or "")
            if self.protocol.purpose == "samples"
            else self.protocol.purpose,
            options=self.protocol.options.model_dump() if self.protocol.options else {},
            collector="pinned" if self.study.collector == "pinned" else "shipped",
            schedule="cells" if self.study.schedule == "cells" else "rounds",
            replicates=self.schedule.replicates,
            least_rounds=self.schedule.rule.least,
            metric=self.protocol.metric,
            workload=WorkloadInfo(
                name=f"{workload.title} (first runs)" if workload.cold else workload.title,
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
    name = (
        inputs.pick("protocol", study.protocol, PROTOCOLS)
        if study.protocol
        else workload.protocols[0]
    )
    if name not in workload.protocols:
        raise BadInput(
            f"{workload.title} runs only with --protocol {' or '.join(workload.protocols)}."
        )
    if name == "paired" and len(os.sched_getaffinity(0)) < 2:
        if study.protocol:
            raise BadInput("paired needs two CPUs, and this process has one. Use --protocol turns.")
        notes.append("There is only one CPU here, so the arms take turns.")
        return "turns"
    return name


def _filled_in(study: Study, protocol: str) -> Study:
    """Returns the study with each default that depends on the protocol, so that a resume means the same."""
    lockstep = PROTOCOLS[protocol].shares_memory
    by_cells = lockstep and not study.attribution
    usual = "cells" if by_cells and not study.rounds else "rounds"
    filled = {
        "protocol": protocol,
        "seed": secrets.randbelow(10**9) if study.seed is None else study.seed,
        "ssbd": inputs.pick("--ssbd mode", study.ssbd, SSBD_MODES),
        "shared_core": inputs.pick(
            "--shared-core mode", study.shared_core or defaults.SHARED_CORE, get_args(SharedCore)
        ),
        "collector": inputs.pick(
            "collector", study.collector or ("pinned" if lockstep else "shipped"), _COLLECTORS
        ),
        "schedule": inputs.pick("schedule", study.schedule or usual, ["cells", "rounds"]),
    }
    if filled["schedule"] == "cells" and not by_cells:
        raise BadInput(
            'schedule = "cells" needs paired or turns, and no attribution. Leave it out.'
        )
    if study.cold and not lockstep:
        raise BadInput(
            f"--cold needs the protocol paired or turns: {protocol} times whole runs. Leave it out."
        )
    if study.lanes > 1 and protocol != "paired":
        raise BadInput(
            f"--lanes needs the protocol paired: {protocol} runs one arm at a time. Leave it out."
        )
    return study.model_copy(update=filled)


def _warnings(workload: Workload, arms: Sequence[Arm], protocol: Protocol) -> list[Notice]:
    """Names what may mislead about a study, as far as that is known before the first cell."""
    engines = list(dict.fromkeys(arm.engine for arm in arms))
    found = workload.cautions(
        {f"{each.title} {each.version}": each.compiles_asm_js for each in engines}
    )
    for each in engines:
        if special := each.shipped.get("special_build"):
            found.append(builds.SPECIAL_BUILD(binary=str(each.binary), traits=str(special)))
    for arm in arms:
        if arm.unverified and not (arm.control or arm.parent_of):
            found.append(plans.UNVERIFIED_SETTINGS(arm=arm.name, names=", ".join(arm.unverified)))
        if "jitless" in arm.mitigations and workload.may_use_wasm():
            found.append(plans.WASM_STILL_COMPILED(arm=arm.name, engine=arm.engine.title))
    passed = {
        name
        for arm in arms
        for name, value in arm.settings.env.items()
        if os.environ.get(name) == value
    }
    prefixes = tuple(prefix for each in engines for prefix in each.variables)
    if dropped := sorted(name for name in os.environ.keys() - passed if name.startswith(prefixes)):
        found.append(plans.DROPPED_VARIABLES(names=", ".join(dropped)))
    quota = machine.cpu_quota()
    if quota and quota < len(os.sched_getaffinity(0)):
        kind = (
            plans.CPU_QUOTA if protocol.metric.endswith("cpu_time") else plans.CPU_QUOTA_IN_FIGURES
        )
        found.append(kind(cpus=quota))
    return [*found, *workload.warnings]


def _mismatch(workload: Workload, arm: Arm) -> str | None:
    """Says why an arm's hardening cannot act on the workload, or would take its wasm away."""
    hardening = arm.mitigations & HARDENING.keys()
    if not hardening:
        return None
    if not workload.may_use_wasm():
        if "wasm-bounds" in hardening:
            return f"{workload.title} has no wasm, so wasm-bounds has nothing to act on."
        return None
    switches = (arm.engine.switch(HARDENING[name]) for name in hardening)
    if any(switch and switch.removes_wasm for switch in switches):
        return f"{arm.engine.title} has no WebAssembly in this arm, and {workload.title} uses it."
    return None


def _fitting(workload: Workload, arms: Sequence[Arm]) -> tuple[list[Arm], list[Skipped]]:
    """Returns the arms that fit the workload, and the others. An arm goes together with its parent's."""
    if reason := _mismatch(workload, arms[0]):
        raise BadInput(f"the baseline, {arms[0].name}, cannot be run here. {reason}")
    reasons = {
        arm.parent_of or arm.name: reason for arm in arms if (reason := _mismatch(workload, arm))
    }
    kept = [arm for arm in arms if (arm.parent_of or arm.name) not in reasons]
    return kept, [Skipped(name=name, reason=reason) for name, reason in reasons.items()]


def _of_prefs(unknown: Collection[str]) -> list[str]:
    if not unknown:
        return []
    named = ", ".join(sorted(unknown)[:3]) + (", ..." if len(unknown) > 3 else "")
    return [
        f"This build has no default for {len(unknown)} of your prefs, and may ignore them: {named}"
    ]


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
    workload.cold = study.cold
    needs_browser = workload.needs_browser or (
        workload.whole_needs_browser and protocol == "official"
    )
    content_of = workload.whole_content if protocol == "official" else workload.content
    surveyor.is_isolated = content_of(workload.subtests).isolated
    lanes = Cores.lanes(study.lanes) if study.lanes > 1 else []
    for spec in study.arms:
        mitigation_names([*spec.mitigations, *spec.each])
    resolver = Resolver(
        study, surveyor, surveyor.native(workload.binary) if isinstance(workload, Program) else None
    )
    if not study.arms:
        default = files.load(resolver.engine_of(ArmSpec(name="none")).default_study())
        study = study.model_copy(
            update=default.model_dump(include={"name", "description"}) | {"arms": default.arms}
        )
        if (
            study.against and not study.select
        ):  # Every arm takes twice the time, so only the one that matters runs.
            study.select = [
                "none",
                ALL_JIT if any(arm.name == ALL_JIT for arm in default.arms) else "ssbd",
            ]
    specs, baseline = choosing.choose_arms(study, resolver)
    if study.against:
        arms, skipped, resolver.unknown_prefs = against.arms(study, surveyor, specs, baseline)
    else:
        arms, skipped = resolver.arms(specs, baseline)
    engines = list(dict.fromkeys(arm.engine for arm in arms))
    for each in engines:
        if needs_browser and not each.is_browser:
            raise BadInput(
                f"{workload.title} needs a browser for {protocol}, and {each.title} is a shell."
            )
        against.try_on(study, workload, each, parent=arms[-1].engine)
    study = study.model_copy(update={"subtests": workload.subtests})
    arms, unfitting = _fitting(workload, arms)
    skipped = [*skipped, *unfitting]
    ladders = _ladders(arms, baseline, resolver, study.seed or 0) if study.attribution else None
    notes += _of_prefs(resolver.unknown_prefs)
    if protocol == "paired" and len({bool(arm.wanted.get("stibp")) for arm in arms}) > 1:
        if asked_for_paired or lanes:
            raise BadInput(
                f"{_BARRIERS}, so it cannot share a core. Start a study with --protocol turns."
            )
        notes.append(f"{_BARRIERS}, so the arms take turns.")
        study = study.model_copy(update={"protocol": (protocol := "turns")})
    made = [PROTOCOLS[protocol](workload, cores) for cores in (None, *lanes)]
    warnings = [*_warnings(workload, arms, made[0]), *against.warnings(study, arms)]
    if protocol != "official":
        notes += workload.meaning()
    if lanes:
        notes.append(f"{len(lanes)} lanes measured at once, and shared the caches and memory.")
    return Plan(
        study, arms, skipped, made[0], [*notes, *workload.notes], warnings, ladders, made[1:]
    )
