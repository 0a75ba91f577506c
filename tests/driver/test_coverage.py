"""The real schedule, stopping rule and estimator on arrays.

`-s` prints each case's coverage and width.
"""

import math
from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from helpers.machines import ARMS, SUBTESTS, InOrder, Lasting, Resampled, Simulated
from jitcost.experiments.explain.protocol import Explaining
from jitcost.protocols.base import PlannedCell, Protocol
from jitcost.run.schedule import Schedule
from jitcost.workloads.octane import Octane
from jitstats.stats.estimator import CellTable, estimate, loss, loss_pct, points_between
from jitstats.stats.stopping import MIN_ROUNDS, StoppingRule, least_rounds_by_cells
from jitstats.store.format import ArmInfo, CoreRecord, Manifest, WorkloadInfo
from jitstats.store.rounds import enough_rounds

pytestmark = pytest.mark.slow

STUDIES = 1000
LEAST_COVERAGE = 0.93
MOST_WIDTH = 1.5
OCTANE = np.arange(len(SUBTESTS))
INDEPENDENT = {
    "simulated": Simulated(),
    "Zen 3": Resampled("zen3"),
    "Skylake": Resampled("skylake"),
    "Xeon": Resampled("xeon"),
}
MACHINES = INDEPENDENT | {"lasting neighbours": Lasting("own"), "Zen 5 in order": InOrder("zen5")}


class Design:
    """The schedule of a study of so many subtests, with each round's cells as their strata."""

    def __init__(
        self, count, least_in_round=Protocol.least_in_round, whole=False, most_rounds=40, stay=False
    ):
        names = SUBTESTS if count == len(SUBTESTS) else list(map(str, range(count)))
        protocol = SimpleNamespace(
            cells=lambda: list(map(PlannedCell, names)), least_in_round=least_in_round
        )
        protocol.replicates = lambda name: 1
        schedule = Schedule(protocol, StoppingRule(1), 0, whole)
        least = (
            MIN_ROUNDS if whole else least_rounds_by_cells(schedule.replicates, Octane.least_cells)
        )
        self.schedule = replace(schedule, rule=StoppingRule(1, least=least))
        self.count, self.whole, self.stay = count, whole, stay
        cells = (self.schedule.cells(number) for number in range(1, most_rounds + 1))
        self.strata = [np.array([names.index(cell.subtest) for cell in order]) for order in cells]

    def on(self, machine):
        """Gives each arm the rounds that it needs in that machine's state of the core."""
        manifest = Manifest(
            kind="explanation" if self.stay else "costs",
            protocol="explain" if self.stay else "paired",
            metric="cpu_time",
            workload=WorkloadInfo(name="", subtests=[]),
            arms=[ArmInfo(name=arm, wanted={"ssbd": "ssbd" in arm}) for arm in ["none", *ARMS]],
            schedule="rounds" if self.whole else "cells",
            least_rounds=self.schedule.rule.least,
            core=CoreRecord(state=machine.core, is_settled=True),
        )
        self.schedule = replace(self.schedule, least_by_arm=enough_rounds(manifest))
        return self

    def run(self, launch, columns, contrasts):
        """Returns a study's cells and each arm's last interval. `launch` gives a round's values."""
        rows, found, settled = [], {}, set()
        for number, strata in enumerate(self.strata, 1):
            values = np.column_stack([np.zeros(len(strata)), launch(strata)])
            values[:, [column.removeprefix("parent:") in settled for column in columns]] = np.nan
            rows.append((np.full(len(strata), number), strata, values))
            if number >= self.schedule.rule.least:
                arrays = map(np.concatenate, zip(*rows, strict=True))
                table = CellTable(columns, range(self.count), *arrays, self.whole)
                for arm in contrasts.keys() - settled:
                    # Before its least rounds, an arm's width decides nothing.
                    is_due = number >= min(self.schedule.least_rounds(arm), len(self.strata))
                    found[arm] = contrasts[arm](table) if is_due else None
                if self.schedule.why_stop(number, found):
                    break
                settled = set() if self.stay else self.schedule.settled(number, found)
        return table, found


class Record:
    """How each arm's intervals fared. A width is a multiple of what the true scatter needs."""

    def __init__(self):
        self.covered = defaultdict(list)
        self.halves = defaultdict(list)
        self.squares = defaultdict(list)

    def add(self, arm, interval, truth, variance=None):
        """Without a `variance`, the true scatter is found from the errors of all studies."""
        self.covered[arm].append(interval.contains(truth))
        self.halves[arm].append((interval.high - interval.low) / 2)
        self.squares[arm].append(variance or (interval.estimate - truth) ** 2)

    def coverage(self):
        return {arm: np.mean(values) for arm, values in self.covered.items()}

    def judge(self, note=""):
        needed = {arm: 1.96 * math.sqrt(np.mean(values)) for arm, values in self.squares.items()}
        judge(
            self.coverage(),
            {arm: np.mean(values) / needed[arm] for arm, values in self.halves.items()},
            note,
        )


def judge(coverage, widths, note):
    print(
        "\n" + ", ".join(f"{arm} {coverage[arm]:.1%} at {widths[arm]:.2f}" for arm in coverage),
        note,
    )
    assert min(coverage.values()) >= LEAST_COVERAGE, coverage
    assert max(widths.values()) <= MOST_WIDTH, widths


def chosen(chance, count):
    return OCTANE if count == len(OCTANE) else chance.choice(OCTANE, count, replace=False)


def losses(machine, design, arms=ARMS, studies=STUDIES):
    """Returns the record of that many studies, and the cells of each."""
    chance, kept = np.random.default_rng(2022), [ARMS.index(arm) for arm in arms]
    contrasts = {arm: lambda table, arm=arm: loss(table, {arm: 1}) for arm in arms}
    record, tables = Record(), []
    design.on(machine)
    for _ in range(studies):
        subtests = chosen(chance, design.count)
        machine.begin_study(chance)

        def launch(strata, subtests=subtests):
            return machine.launch(chance, subtests[strata])[:, kept]

        table, found = design.run(launch, ["none", *arms], contrasts)
        tables.append(table)
        for arm in arms:
            truth = loss_pct(machine.truth[subtests, ARMS.index(arm)].mean())
            rounds = len(table.having([arm]).counts)
            record.add(arm, found[arm], truth, machine.variance_of_loss(arm, rounds))
    return record, tables


def judge_losses(machine, design, arms=ARMS):
    record, studies = losses(machine, design, arms)
    record.judge(
        f"after a median of {np.median([len(table.round) for table in studies]):.0f} cells"
    )
    return studies


def scatter_of_a_launch(machine, strata):
    """Returns the true standard deviation of one launch's mean, for each subtest and arm."""
    chance, means = np.random.default_rng(1), []
    membership = np.eye(len(OCTANE))[strata]
    for _ in range(5000):
        machine.begin_study(chance)
        means.append(
            membership.T @ machine.launch(chance, strata) / membership.sum(axis=0)[:, None]
        )
    return np.std(means, axis=0)


@pytest.mark.parametrize("name", MACHINES)
def test_a_loss_covers_and_is_tight_and_so_is_each_single_subtest(name):
    machine, design = MACHINES[name], Design(15, most_rounds=20)
    studies = judge_losses(machine, design)[:200]
    scatter = scatter_of_a_launch(machine, design.strata[0])
    covered, widths = defaultdict(list), defaultdict(lambda: np.zeros(len(OCTANE)))
    for table in studies:
        for column, arm in enumerate(ARMS):
            cells = table.having([arm])
            for subtest in OCTANE:
                found = estimate(cells, {arm: 1}, [subtest]).interval()
                covered[arm].append(found.contains(machine.truth[subtest, column]))
                needed = 1.96 * scatter[subtest, column] / math.sqrt(len(cells.counts))
                widths[arm][subtest] += found.half_width / needed / len(studies)
    coverage = {arm: np.mean(values) for arm, values in covered.items()}
    judge(
        coverage,
        {arm: values.max() for arm, values in widths.items()},
        "for single subtests, at the widest one",
    )


def test_lasting_neighbours_spoil_the_interval_of_ssbd_unless_the_work_is_held():
    coverage = losses(Lasting("unknown"), Design(15, most_rounds=20), studies=100)[0].coverage()
    assert coverage["all-jit+ssbd"] < 0.5 < 0.9 < coverage["all-jit"]


def test_a_noisy_arm_widens_no_other():
    chance, strata = np.random.default_rng(1), np.tile(OCTANE, 5)
    values = np.column_stack([np.zeros(len(strata)), chance.normal(0, 0.004, (len(strata), 2))])

    def intervals(noise):
        table = CellTable(
            ["none", "control", "ssbd"],
            range(15),
            np.arange(len(strata)) // 15,
            strata,
            values * [1, 1, noise],
        )
        return [loss(table, {"control": 1}, subtests) for subtests in (None, [13])]

    assert intervals(100) == intervals(1)


@pytest.mark.parametrize(
    ("design", "arms"),
    [
        (Design(15), ARMS[1:2]),
        (Design(2, most_rounds=8), ARMS),
        (Design(1, whole=True, most_rounds=14), ARMS),
    ],
    ids=["two arms", "two subtests", "whole rounds"],
)
def test_a_loss_covers_in_smaller_studies(design, arms):
    judge_losses(MACHINES["simulated"], design, arms)


@pytest.mark.parametrize("name", INDEPENDENT)
def test_a_change_between_builds_covers(name):
    """Each build has its values cells, and the two baselines lie as far apart as `control` does."""
    machine = MACHINES[name]
    design = Design(15, most_rounds=6).on(machine)
    chance, record = np.random.default_rng(2023), Record()
    columns = ["none", *ARMS, "parent:none", *(f"parent:{arm}" for arm in ARMS)]
    contrasts = {
        arm: lambda table, arm=arm: points_between(
            table, {f"parent:{arm}": 1, "parent:none": -1}, {arm: 1}
        )
        for arm in ARMS
    }

    def launch(strata):
        after, before = machine.launch(chance, strata), machine.launch(chance, strata)
        return np.column_stack([after, before[:, 2], before + before[:, 2:] - 0.03])

    true_costs = dict(zip(ARMS, machine.truth.mean(axis=0), strict=True))
    for _ in range(STUDIES):
        for arm, change in design.run(launch, columns, contrasts)[1].items():
            record.add(arm, change, loss_pct(true_costs[arm]) - loss_pct(true_costs[arm] - 0.03))
    record.judge()


@pytest.mark.parametrize("name", INDEPENDENT)
def test_time_won_covers(name):
    """Each study explains one subtest, with the arms as variants, until its budget ends it."""
    judge_losses(MACHINES[name], Design(1, Explaining.least_in_round, most_rounds=5, stay=True))
