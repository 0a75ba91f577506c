"""Whole studies through the real runner, on a machine whose speed and noise both drift."""

import numpy as np

from helpers.fake import true_loss

ARMS = {"index": ["index"], "index+object": ["index", "object"], "ssbd": ["ssbd"]}


def test_stopping_on_width_covers(world, tmp_path):
    chance, covered = np.random.default_rng(2022), []

    def noise(page):
        stall = chance.exponential(0.3) * (chance.random() < 0.005)
        return 0.008 * np.exp(0.3 * np.sin(world.now / 100)) * chance.standard_t(3) + stall

    world.noise = noise
    for study in range(40):
        results = world.run(tmp_path / str(study), select=["none", *ARMS], seed=study, budget="200s")
        covered += [results.score_loss(arm).contains(true_loss(*on)) for arm, on in ARMS.items()]
    assert np.mean(covered) >= 0.93
