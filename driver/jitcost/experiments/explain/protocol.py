"""The options of `explain`, and the protocol that measures its cells."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from random import Random

from pydantic import BaseModel

from jitasm.decode.record_names import nearest
from jitasm.patching.selection import Selection, parse_selection
from jitcost.arms import cell
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput, JitcostError
from jitcost.core.readings import Reading
from jitcost.experiments.explain import abilities, loads
from jitcost.experiments.explain.abilities import Abilities
from jitcost.experiments.explain.crossover import Cast, Crossover
from jitcost.experiments.explain.sampled import Variant
from jitcost.experiments.explain.trials import Chooser, Trial
from jitcost.neighbours.policy import CoreUse
from jitcost.protocols.base import Measurement, PlannedCell, Protocol
from jitcost.run import schedule
from jitcost.study.model import Study
from jitcost.workloads.base import Workload
from jitstats.kinds.explanation import ranking, record, stored
from jitstats.kinds.explanation.estimates import Estimates
from jitstats.kinds.explanation.record import BASELINE, Explanation, variant

#: A cell takes about as long as a launch, so a round has at least this many.
_LEAST_CELLS = 3
#: Work that differs much between processes needs more.
_LEAST_UNEVEN_CELLS = 6
#: A cell has a second process of the baseline and of the arm.
_SECOND_PROCESSES = 2
#: Patching makes a cell take about this many times as long.
_PATCHING_SLOWDOWN = 1.2


class ExplainOptions(BaseModel):
    what_if: list[str] = []
    top: int = 10
    #: Whether to count the executed guards.
    counts: bool = True
    #: Whether to run the arm without each class too.
    compiler: bool = False

    def selections(self) -> list[Selection]:
        try:
            return list(dict.fromkeys(map(parse_selection, self.what_if)))
        except ValueError as error:
            raise BadInput(f"--what-if {error}") from None


def _variants(trials: Sequence[Trial]) -> dict[str, Variant]:
    variants = {}
    for trial in trials:
        for view in trial.views:
            name = variant(trial.experiment.key, view)
            variants[name] = Variant(trial.selection, view, leads=view in trial.leading_views)
    return variants


class Explaining(Protocol):
    """Measures each cell with the crossover, which samples the pages and patches their code."""

    shares_memory = True
    purpose = "explain"
    folder_kind = "explanation"
    watches_the_core = True
    options: ExplainOptions

    def __init__(
        self,
        workload: Workload,
        study: Study,
        arms: Sequence[Arm],
        without: Mapping[str, Arm],
        options: ExplainOptions,
    ) -> None:
        """Takes the baseline and the arm, and for each class any arm that lacks only that one."""
        super().__init__(workload)
        self.metric = "process_cpu_time" if workload.threaded else "cpu_time"
        self.unavailable = {}
        self.options = options
        # Pages that draw would share their browser's compositor, and so hold each other up.
        self.shares_browsers = not workload.needs_browser
        is_uneven = any(map(workload.is_uneven, workload.subtests))
        self.least_in_round = _LEAST_UNEVEN_CELLS if is_uneven else _LEAST_CELLS
        self.abilities: Abilities | None = None
        self.content = workload.content(workload.subtests)
        self._baseline, self._arm = arms
        self._without = without
        self._random = Random(study.seed or 0)
        self._precision_pct = None if study.rounds else study.precision
        #: What was stored when the launch began.
        self._earlier: Explanation | None = None

    def _may_patch(self) -> bool:
        if self.abilities:
            return "what_if" not in self.abilities.unavailable
        return bool(self._arm.sequences()) and not self.content.compiles_anew

    def to_launch(self, arms: Sequence[Arm]) -> list[Arm]:
        """Launches the baseline and the arm twice each, where memory allows.

        The cost varies as much with the baseline's process as with the arm's.
        """
        pair = [self._baseline, self._arm]
        if len(arms) < len(pair) + len(self._without):
            raise JitcostError(
                "not enough memory to run all the arms of --compiler together. "
                "Close other programs, or leave out --compiler."
            )
        doubled = [*arms, *pair]
        if schedule.capacity(doubled) >= len(doubled):
            arms = doubled
        return [arm.capturing() for arm in arms]

    def _cast(self, sessions: Sequence[Session]) -> Cast:
        def sessions_of(arm: Arm) -> list[Session]:
            return [session for session in sessions if session.arm.name == arm.name]

        baseline, *again = sessions_of(self._baseline)
        others = {BASELINE: again[0]} if again else {}
        for kind, arm in self._without.items():
            others[kind] = sessions_of(arm)[0]
        return Cast(baseline, sessions_of(self._arm), others)

    def _compiled(self, session: Session, able: Abilities) -> dict[str, dict[str, set[str]]]:
        """Returns the functions that each subtest compiles, if --what-if names any function.

        A name that no subtest compiles is refused.
        """
        selections = self.options.selections()
        named = [selection.function for selection in selections if selection.function]
        if not named or "names" in able.unavailable:
            return {}
        compiled = {}
        known: set[str] = set()
        for subtest in self.sample_names:
            compiled[subtest] = abilities.compiled(session, self.workload, subtest, able, named)
            known.update(compiled[subtest])
        for name in named:
            if name not in known:
                raise BadInput(
                    f'no function "{name}" has machine code in {self.workload.title}. '
                    f"{nearest(name, known)}"
                )
        return compiled

    def _find_abilities(self, cast: Cast) -> None:
        """Finds out what this engine and this host allow, and stores the reasons for the rest."""
        able = abilities.find(cast.baseline, cast.copies[0], self.content)
        compiled = self._compiled(cast.copies[0], able)
        selections = self.options.selections()
        self._chooser = Chooser(selections, self._precision_pct, able.unavailable, compiled)
        manifest = self.store.results.manifest
        unavailable = dict(able.unavailable)
        if "counts" in manifest.unavailable:
            unavailable["counts"] = manifest.unavailable["counts"]
        options = manifest.options | {"sampler": able.sampler}
        self.store.update(unavailable=unavailable, options=options)
        self.abilities = able

    def begin(self, sessions: Sequence[Session]) -> None:
        super().begin(sessions)
        self._earlier = stored.explanation_of(self.store.results)
        if not self.abilities:
            self._find_abilities(self._cast(sessions))

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        slowdown = _PATCHING_SLOWDOWN if self._may_patch() else 1
        return (arms + _SECOND_PROCESSES) * slowdown * self.workload.cell_seconds(cell.subtest)

    def _add_cell(self, subtest: record.Subtest, cast: Cast, trials: Sequence[Trial]) -> Crossover:
        """Runs those trials in one cell, adds it to the subtest, and returns its instrument."""
        assert self.abilities
        name = subtest.name
        ranks_loads = loads.adds_ssbd(self._baseline, self._arm) and not self.content.compiles_anew
        with ExitStack() as resources:
            crossover = Crossover(
                subtest,
                cast,
                _variants(trials),
                self.abilities,
                self.core,
                self._random,
                resources,
                ranks_loads=ranks_loads,
            )
            content = self.workload.content([name])
            parts = cell.run(crossover, cast.in_order(), content, name, self.workload.label(name))
            sites = crossover.sites({trial.experiment.key: trial.selection for trial in trials})
        subtest.cells.append(record.ExplainedCell(parts=parts, sites=sites))
        return crossover

    def measure(self, planned: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        name = planned.subtest
        cast = self._cast(sessions)
        earlier = stored.subtest_of(self._earlier, name)
        before = stored.subtest_of(stored.explanation_of(self.store.results), name)
        subtest = before.model_copy(deep=True)
        trials = [trial for trial in self._chooser.trials(subtest, earlier) if trial.views]
        crossover = self._add_cell(subtest, cast, trials)
        ranked = list(ranking.ranked(subtest, Estimates(subtest).shares()))
        crossover.places.describe(ranked[: self.options.top])
        subtest.experiments = [trial.experiment for trial in self._chooser.trials(subtest, earlier)]

        timed = [cast.baseline, cast.copies[0], *(cast.others[kind] for kind in self._without)]
        core = CoreUse.of_all(crossover.core_uses)
        measurements = []
        for session, cpu_ns in zip(timed, stored.times_of(subtest.cells[-1]), strict=True):
            files = stored.attachment(before, subtest) if session is cast.copies[0] else None
            measurement = Measurement(
                session,
                name,
                [Reading(self.metric, "ns", cpu_ns)],
                crossover.flags,
                seconds=crossover.seconds,
                files=files,
                core=core,
            )
            measurements.append(measurement)
        return measurements
