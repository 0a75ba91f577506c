"""A study made ready to run: every name resolved, and every arm checked against its engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import ClassVar

from jitcost import workloads
from jitcost.arms import choosing
from jitcost.arms.arm import Arm
from jitcost.arms.resolving import Resolver, mitigation_names
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.core.paths import VERSION
from jitcost.host import machine
from jitcost.host.cores import Cores
from jitcost.protocols import PROTOCOLS
from jitcost.protocols.base import Protocol
from jitcost.run import against, cautions, commands, method
from jitcost.run.against import ResolvedArms
from jitcost.run.ladders import Ladders, ladders_between
from jitcost.run.schedule import Schedule, Watched
from jitcost.study import files
from jitcost.study.mitigations import ALL_JIT, every_mitigation
from jitcost.study.model import ArmSpec, Study
from jitcost.workloads.base import Workload
from jitcost.workloads.command import Command
from jitcost.workloads.program import Program
from jitstats.kinds.common import parents, shapley
from jitstats.stats.stopping import StoppingRule, least_rounds, least_rounds_by_cells
from jitstats.store.format import Manifest, Skipped, WorkloadInfo
from jitstats.store.results import Results
from jitstats.store.writing import Store
from jitstats.warnings import Notice

#: Runs each cell of another protocol once, in those arms, unless it is stored already.
RunApart = Callable[[Protocol, Sequence[Arm]], None]
#: Gives the seconds until that share of the budget is spent.
SecondsUntil = Callable[[float], float]


@dataclass(frozen=True)
class Plan:
    """All that the runner needs to know of a study."""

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
    #: Whether the budget bounds the whole command. The planning then counts, and no cell is begun
    #: that would end after it.
    has_strict_budget: ClassVar[bool] = False

    @property
    def share_for_rounds(self) -> float:
        """The rounds end with this share of the budget, and leave the rest to `finish`."""
        return 1

    @cached_property
    def schedule(self) -> Schedule:
        study = self.study
        has_whole_rounds = study.schedule == "rounds"
        least = least_rounds(study.attribution)
        rule = StoppingRule(study.precision, study.budget_seconds, study.rounds, least)
        is_uniform = has_whole_rounds or bool(study.rounds)
        schedule = Schedule(self.protocol, rule, study.seed or 0, is_uniform)
        if has_whole_rounds:
            return schedule
        least = least_rounds_by_cells(schedule.replicates, self.protocol.least_cells)
        return replace(schedule, rule=replace(rule, least=least))

    @property
    def expected_seconds(self) -> float:
        """The time of the fewest rounds that could end the study."""
        rule = self.schedule.rule
        rounds_in_a_lane = (rule.rounds or rule.least) / self.study.lanes
        seconds = rounds_in_a_lane * self.schedule.round_seconds(len(self.arms_of_round(0)))
        return min(seconds, rule.budget_seconds or seconds)

    def arms_of_round(self, finished: int) -> list[Arm]:
        """Returns the arms of the next round. They vary between rounds only in an attribution."""
        return self.ladders.of_round(finished) if self.ladders else self.arms

    def watched(self, results: Results) -> Watched:
        """Returns the intervals that have to be narrow before the study stops."""
        manifest = results.manifest
        if manifest.has_changes:
            return {arm.name: parents.change(results, arm.name) for arm in manifest.own_arms[1:]}
        if not manifest.has_costs:
            return {}
        losses = {arm.name: results.score_loss(arm.name) for arm in manifest.arms[1:]}
        shares = {f"share of {name}": share for name, share in shapley.shares(results).items()}
        return losses | shares

    def start(self, store: Store, run_apart: RunApart, seconds_until: SecondsUntil) -> None:
        """Does a subclass's work before the first round of each run."""

    def finish(self, store: Store, run_apart: RunApart, seconds_until: SecondsUntil) -> None:
        """Does a subclass's work after the last round."""

    def _workload_info(self) -> WorkloadInfo:
        workload = self.protocol.workload
        return WorkloadInfo(
            name=f"{workload.title} (first runs)" if workload.cold else workload.title,
            subtests=self.protocol.sample_names,
            sha256=workload.sha256,
            groups=dict(workload.groups),
        )

    def _protocol_name(self) -> str:
        """Returns the protocol as a manifest names it. One that times nothing has its purpose."""
        if self.protocol.purpose == "samples":
            return self.study.protocol or ""
        return self.protocol.purpose

    def manifest(self, command: Sequence[str]) -> Manifest:
        """Returns the manifest of a new folder for this plan."""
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
            protocol=self._protocol_name(),
            options=self.protocol.options.model_dump() if self.protocol.options else {},
            collector="pinned" if self.study.collector == "pinned" else "shipped",
            schedule="cells" if self.study.schedule == "cells" else "rounds",
            replicates=self.schedule.replicates,
            least_rounds=self.schedule.rule.least,
            metric=self.protocol.metric,
            workload=self._workload_info(),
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


def _workload_of(study: Study, given: Workload | None) -> Workload:
    if not isinstance(given, Command):
        commands.require_no_commands(study)
    if given:
        if study.against:
            raise BadInput(
                'only matrix supports the key "against". '
                "Remove it from the study file, or use matrix."
            )
        return given
    if study.command or study.cores:
        raise BadInput(
            'only exec and micro support the keys "command" and "cores". '
            "Remove them from the study file, or use one of those commands."
        )
    return workloads.create(study.workload, study.subtests)


def _resolver(study: Study, surveyor: Surveyor, workload: Workload) -> Resolver:
    """Returns the resolver of the study's arms, once their mitigations are known to exist."""
    for spec in study.arms:
        mitigation_names([*spec.mitigations, *spec.each])
    if isinstance(workload, Command):
        return commands.CommandResolver(study, surveyor, workload)
    native = surveyor.native(workload.binary) if isinstance(workload, Program) else None
    return Resolver(study, surveyor, native)


def _with_default_arms(study: Study, resolver: Resolver) -> Study:
    """Returns the study with the name and the arms of its engine's default study."""
    default = files.load(resolver.engine_of(ArmSpec(name="none")).default_study())
    taken = {"name": default.name, "description": default.description, "arms": default.arms}
    study = study.model_copy(update=taken)
    if study.against and not study.select:
        # Every arm takes twice the time, so only the one that matters runs.
        has_jit_arm = any(arm.name == ALL_JIT for arm in default.arms)
        study.select = ["none", ALL_JIT if has_jit_arm else "ssbd"]
    return study


def _try_workload(study: Study, workload: Workload, arms: Sequence[Arm]) -> None:
    """Tries the workload on every engine of the arms."""
    is_whole = study.protocol == "official"
    needs_browser = workload.needs_browser or (is_whole and workload.whole_needs_browser)
    for engine in cautions.engines_of(arms):
        if needs_browser and not engine.is_browser:
            raise BadInput(
                f"{workload.title} needs a browser with the protocol {study.protocol}, but "
                f"{engine.title} is a shell. Use --browser firefox or --browser chromium."
            )
        against.try_on(study, workload, engine, parent=arms[-1].engine)


def prepare(study: Study, surveyor: Surveyor, workload: Workload | None = None) -> Plan:
    """Makes a study's plan. What can be refused without starting a browser is refused first.

    A workload that is given is used as it is.
    """
    notes: list[str] = []
    if description := files.own_description(study):
        notes.append(f"About this study: {description}")
    workload = _workload_of(study, workload)
    names_its_protocol = bool(study.protocol)
    protocol_name = method.protocol_for_workload(study, workload, notes)
    study = method.filled_in(study, protocol_name)
    workload.cold = study.cold
    content_of = workload.whole_content if protocol_name == "official" else workload.content
    surveyor.flags = study.flags
    surveyor.is_isolated = content_of(workload.subtests).isolated
    lane_cores = Cores.lanes(study.lanes) if study.lanes > 1 else []

    resolver = _resolver(study, surveyor, workload)
    if not study.arms:
        study = _with_default_arms(study, resolver)
    specs, baseline = choosing.choose_arms(study, resolver)
    if study.against:
        resolved = against.arms(study, surveyor, specs, baseline)
    else:
        resolved = ResolvedArms.by(resolver, specs, baseline)
    _try_workload(study, workload, resolved.arms)
    arms, unfitting = cautions.fitting(workload, resolved.arms)
    ladders = None
    if study.attribution:
        ladders = ladders_between(arms, baseline, resolver, study.seed or 0)
    notes += cautions.notes_on_prefs(resolved.unknown_prefs)

    may_change = not (names_its_protocol or lane_cores)
    protocol_name = method.protocol_for_arms(protocol_name, arms, notes, may_change=may_change)
    study = study.model_copy(update={"subtests": workload.subtests, "protocol": protocol_name})
    protocol = PROTOCOLS[protocol_name](workload, None)
    lanes = [PROTOCOLS[protocol_name](workload, cores) for cores in lane_cores]
    warnings = [*cautions.warnings(workload, arms, protocol), *against.warnings(study, arms)]
    if protocol_name != "official":
        notes += workload.meaning()
    if lanes:
        notes.append(
            f"{len(lanes)} lanes measured in parallel, so they shared caches and memory bandwidth."
        )
    notes += workload.notes
    skipped = [*resolved.skipped, *unfitting]
    return Plan(study, arms, skipped, protocol, notes, warnings, ladders, lanes)
