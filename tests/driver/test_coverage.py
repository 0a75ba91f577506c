"""Whole studies through the real runner. JITCOST_STUDIES=200 and `-s` give the figures in docs/validation.md."""

import json
import math
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from helpers.fake import COSTS, true_loss
from jitstats.intervals import loss_pct

#: With few studies the bound allows for chance, and the full count of a long run is held to 93%.
STUDIES = int(os.environ.get("JITCOST_STUDIES", 20))
ARMS = {"index": ["index"], "index+object": ["index", "object"], "ssbd": ["ssbd"]}
SUBTESTS = "ABCDEFGHIJKLMNO"
#: Of one arm's log time, about as in Octane's subtests.
SPREADS = dict(zip(SUBTESTS, np.array([28, 25, 10, 9, 14, 16, 15, 7, 11, 38, 12, 6, 10, 15, 10]) / 1000, strict=True))
REAL = json.loads(Path(__file__).with_name("fixtures").joinpath("real-cells.json").read_text())


def judge(name, covered, cells, least=0.93):
    print(f"\n{name}: {np.mean(covered):.1%} of {len(covered)} intervals cover; median of {np.median(cells):.0f} cells")
    allowance = 0 if STUDIES >= 200 else 2 * math.sqrt(least * (1 - least) / len(covered))
    assert np.mean(covered) >= least - allowance


def troubled(world, chance):
    """Drift in speed and in SSBD's cost, heavy tails, stalls, and an effect that all cells of a launch share."""
    of_launch, state = defaultdict(lambda: chance.normal(0, 0.002)), {"cell": None, "busy": 0.0}

    def noise(page):
        if state["cell"] != world.now:
            state.update(cell=world.now, busy=0.2 * state["busy"] + math.sqrt(0.96) * chance.normal())
        spread = SPREADS[page.subtest]
        stall = chance.exponential(15) * (chance.random() < 0.005)
        moved = 2 * spread * state["busy"] * ("ssbd" in page.instance.on)
        return 0.1 * state["busy"] + moved + of_launch[page.instance] + spread * (chance.standard_t(3) / 1.73 + stall)

    return noise


@pytest.mark.parametrize(
    ("arms", "options"),
    [
        (list(ARMS), {"workload": f"fake:{SUBTESTS}"}),
        (["ssbd"], {"workload": f"fake:{SUBTESTS}"}),
        (list(ARMS), {"workload": "fake:CD"}),
        (list(ARMS), {"workload": "fake:CD", "schedule": "rounds"}),
    ],
    ids=["four arms", "two arms", "two subtests", "by rounds"],
)
def test_stopping_on_width_covers(world, tmp_path, request, arms, options):
    chance, covered, cells = np.random.default_rng(2022), [], []
    for study in range(STUDIES // 2 if "schedule" in options else STUDIES):  # Whole rounds take longer.
        world.noise = troubled(world, chance)
        results = world.run(tmp_path / str(study), select=["none", *arms], seed=study, **options)
        covered += [results.score_loss(arm).contains(true_loss(*ARMS[arm])) for arm in arms]
        cells.append(len(results.cells))
    judge(request.node.callspec.id, covered, cells)


def test_coverage_on_real_cells_gets_no_worse(world, tmp_path):
    """Each launch replays one real launch. No cell comes twice in it: a subtest's later ones are from any launch."""
    chance, covered, cells, drawn = np.random.default_rng(157), [], [], {}
    stands_for = {"index": "all-jit", "ssbd": "all-jit+ssbd", "string": "control"}
    columns = {name: REAL["arms"].index(real) for name, real in stands_for.items()}
    anywhere = {name: [row for launch in REAL["launches"] for row in launch.get(name, [])] for name in SUBTESTS}
    launches = [{name: np.array(each.get(name) or anywhere[name]) for name in SUBTESTS} for each in REAL["launches"]]
    truth = np.mean([rows.mean(axis=0) for launch in launches for rows in launch.values()], axis=0)

    def noise(page):
        if (key := ("launch", len(world.started))) not in drawn:
            drawn[key] = launches[chance.integers(len(launches))]
        if world.now not in drawn:
            source = launches[chance.integers(len(launches))] if (key, page.subtest) in drawn else drawn[key]
            drawn[world.now] = drawn[key, page.subtest] = chance.choice(source[page.subtest])
        name = page.instance.name
        return drawn[world.now][columns[name]] - COSTS[name] if name in columns else 0

    world.noise = noise
    for study in range(STUDIES):
        drawn.clear()
        results = world.run(tmp_path / str(study), select=["none", *columns], workload=f"fake:{SUBTESTS}", seed=study)
        covered += [results.score_loss(name).contains(loss_pct(truth[column])) for name, column in columns.items()]
        cells.append(len(results.cells))
    # A known shortfall, which docs/validation.md gives. This bound only keeps it from growing.
    judge("real cells", covered, cells, least=0.87)
