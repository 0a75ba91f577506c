"""The real schedule, stopping rule and estimator on arrays. `-s` prints the coverage of each case."""

import json
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from jitcost.explain.study import Explaining
from jitcost.protocols.base import Cell, Protocol
from jitcost.run.schedule import Schedule
from jitcost.workloads.octane import FILES, Octane
from jitstats._cells import LEAST_BLOCKS
from jitstats._estimator import Blocks, loss, loss_pct, points_between
from jitstats.stopping import MIN_ROUNDS, StoppingRule

STUDIES, BOUND = 1000, 0.93
ARMS, SUBTESTS = ["all-jit", "all-jit+ssbd", "control"], list(FILES)
OCTANE = np.arange(len(SUBTESTS))


class Simulated:
    """Its noise has heavy tails and stalls, SSBD's cost moves with the host, and each launch has its own effect."""

    #: These are of one arm's log time, about as in Octane's subtests.
    spreads = np.array([28, 25, 10, 9, 14, 16, 15, 7, 11, 38, 12, 6, 10, 15, 10]) / 1000
    truth = np.tile([0.08, 0.2, 0], (len(SUBTESTS), 1))

    def launch(self, chance, subtests):
        shape, spreads = (len(subtests), 1 + len(ARMS)), self.spreads[subtests]
        stalls = chance.exponential(15, shape) * (chance.random(shape) < 0.005)
        logs = chance.normal(0, 0.002, shape[1]) + spreads[:, None] * (chance.standard_t(3, shape) / 1.73 + stalls)
        logs[:, 2] += 2 * spreads * chance.normal(size=len(subtests))
        return self.truth[subtests] + logs[:, 1:] - logs[:, :1]


class Replayed:
    """Each launch replays one real launch. No cell comes twice in it: a subtest's later ones are from any launch."""

    def __init__(self, name):
        real = json.loads((Path(__file__).with_name("fixtures") / f"real-cells-{name}.json").read_text())
        assert real["arms"] == ARMS
        letters = [chr(ord("A") + index) for index in OCTANE]
        anywhere = {letter: [row for each in real["launches"] for row in each.get(letter, [])] for letter in letters}
        pools = [[each.get(letter) or anywhere[letter] for letter in letters] for each in real["launches"]]
        self.cells = np.array([row for launch in pools for pool in launch for row in pool])
        self.sizes = np.array([list(map(len, launch)) for launch in pools])
        self.starts = self.sizes.cumsum().reshape(self.sizes.shape) - self.sizes
        self.truth = np.mean([[np.mean(pool, axis=0) for pool in launch] for launch in pools], axis=0)

    def launch(self, chance, subtests):
        launches = chance.integers(len(self.sizes), size=len(subtests))
        launches[np.unique(subtests, return_index=True)[1]] = chance.integers(len(self.sizes))
        return self.cells[self.starts[launches, subtests] + chance.integers(self.sizes[launches, subtests])]


MACHINES = {
    "simulated": Simulated(),
    "Zen 3": Replayed("zen3"),
    "Skylake": Replayed("skylake"),
    "Xeon": Replayed("xeon"),
}


class Design:
    """This is the schedule of a study of so many subtests, with each block's cells as an array of strata."""

    def __init__(self, count, least_in_block=Protocol.least_in_block, whole=False, most_blocks=40, stay=False):
        names = SUBTESTS if count == len(SUBTESTS) else list(map(str, range(count)))
        protocol = SimpleNamespace(cells=lambda: list(map(Cell, names)), least_in_block=least_in_block)
        protocol.replicates = (lambda name: 1) if stay else lambda name: Octane.replicates(None, name)
        rule = StoppingRule(1, least=MIN_ROUNDS if whole else LEAST_BLOCKS)
        self.schedule = Schedule(protocol, rule, 0, whole, [] if stay else ["all-jit+ssbd"])
        self.count, self.whole, self.stay = count, whole, stay
        cells = (self.schedule.cells(number) for number in range(1, most_blocks + 1))
        self.strata = [np.array([names.index(cell.subtest) for cell in each]) for each in cells]

    def run(self, launch, columns, contrasts):
        """`launch` gives a block's values. Returns the last blocks, and the interval with which each arm ended."""
        rows, found, settled = [], {}, set()
        for number, strata in enumerate(self.strata, 1):
            values = np.column_stack([np.zeros(len(strata)), launch(strata)])
            values[:, [column.removeprefix("parent:") in settled for column in columns]] = np.nan
            rows.append((np.full(len(strata), number), strata, values))
            if number >= self.schedule.rule.least:
                arrays = map(np.concatenate, zip(*rows, strict=True))
                blocks = Blocks(columns, range(self.count), *arrays, self.whole)
                for arm in contrasts.keys() - settled:  # Before its least blocks, an arm's width decides nothing.
                    is_due = number >= min(self.schedule.least_blocks(arm), len(self.strata))
                    found[arm] = contrasts[arm](blocks) if is_due else None
                if self.schedule.why_stop(number, found):
                    break
                settled = set() if self.stay else self.schedule.settled(number, found)
        return blocks, found


def judge(covered, note=""):
    shares = {arm: np.mean(own) for arm, own in covered.items()}
    print("\n" + ", ".join(f"{arm} {share:.1%}" for arm, share in shares.items()), note)
    assert min(shares.values()) >= BOUND, shares


def chosen(chance, count):
    return OCTANE if count == len(OCTANE) else chance.choice(OCTANE, count, replace=False)


def losses(machine, design, arms=ARMS):
    """Yields each study's subtests, blocks and intervals."""
    chance, kept = np.random.default_rng(2022), [ARMS.index(arm) for arm in arms]
    contrasts = {arm: lambda blocks, arm=arm: loss(blocks, {arm: 1}) for arm in arms}
    for _ in range(STUDIES):
        subtests = chosen(chance, design.count)

        def launch(strata, subtests=subtests):
            return machine.launch(chance, subtests[strata])[:, kept]

        yield subtests, *design.run(launch, ["none", *arms], contrasts)


def judge_losses(machine, design, arms=ARMS):
    """Returns the blocks of each study."""
    covered, studies = defaultdict(list), []
    for subtests, blocks, found in losses(machine, design, arms):
        studies.append(blocks)
        for arm in arms:
            covered[arm].append(found[arm].contains(loss_pct(machine.truth[subtests, ARMS.index(arm)].mean())))
    judge(covered, f"after a median of {np.median([len(blocks.block) for blocks in studies]):.0f} cells")
    return studies


@pytest.mark.parametrize("machine", MACHINES)
def test_a_loss_covers_and_so_do_usable_intervals_of_single_subtests(machine):
    source, covered, widths = MACHINES[machine], defaultdict(list), defaultdict(list)
    for blocks in judge_losses(source, Design(15))[:100]:
        for column, arm in enumerate(ARMS):
            own = blocks.having([arm])
            for subtest in OCTANE:
                found = loss(own, {arm: 1}, [subtest])
                covered[arm].append(found.contains(loss_pct(source.truth[subtest, column])))
                widths[arm].append(found.half_width)
    judge(covered, "for single subtests, within " + ", ".join(f"±{np.median(own):.1f}" for own in widths.values()))
    assert np.median(widths["control"]) < 4


@pytest.mark.parametrize(
    ("design", "arms"),
    [(Design(15), ARMS[1:2]), (Design(2, most_blocks=8), ARMS), (Design(1, whole=True, most_blocks=14), ARMS)],
    ids=["two arms", "two subtests", "whole rounds"],
)
def test_a_loss_covers_in_smaller_studies(design, arms):
    judge_losses(MACHINES["simulated"], design, arms)


@pytest.mark.parametrize("machine", MACHINES)
def test_a_change_between_builds_covers(machine):
    """Each build has cells of its own, and the parent's baseline is as far from the other as `control` is."""
    source, design = MACHINES[machine], Design(15, most_blocks=6)
    chance, covered = np.random.default_rng(2023), defaultdict(list)
    columns = ["none", *ARMS, "parent:none", *(f"parent:{arm}" for arm in ARMS)]
    contrasts = {
        arm: lambda blocks, arm=arm: points_between(blocks, {f"parent:{arm}": 1, "parent:none": -1}, {arm: 1})
        for arm in ARMS
    }

    def launch(strata):
        after, before = source.launch(chance, strata), source.launch(chance, strata)
        return np.column_stack([after, before[:, 2], before + before[:, 2:] - 0.03])

    true_costs = dict(zip(ARMS, source.truth.mean(axis=0), strict=True))
    for _ in range(STUDIES):
        for arm, change in design.run(launch, columns, contrasts)[1].items():
            covered[arm].append(change.contains(loss_pct(true_costs[arm]) - loss_pct(true_costs[arm] - 0.03)))
    judge(covered)


@pytest.mark.parametrize("machine", MACHINES)
def test_time_won_covers(machine):
    """Each study explains one subtest, with the arms in the place of variants, until its budget ends it."""
    judge_losses(MACHINES[machine], Design(1, Explaining.least_in_block, most_blocks=5, stay=True))
