import numpy as np
import pytest

import jitstats
from helpers import synthetic
from jitstats.compare import document, exports, sources, tables, trend
from jitstats.compare.entry import Entry

FIELDS = {"workload": "Work", "browser": "Engine", "cpu": "CPU"}


def entries(losses, error=0.5, machines="a"):
    return [
        Entry(
            f"run-{at}",
            "jitcost",
            FIELDS,
            [],
            (machines[at % len(machines)],),
            [
                {"name": "none"},
                {
                    "name": "arm",
                    "score_loss_pct": {"estimate": x, "low": x - 2 * error, "high": x + 2 * error},
                },
            ],
            created=str(np.datetime64("2026-01-01") + np.timedelta64(at, "D")),
        )
        for at, x in enumerate(losses)
    ]


def steps(found):
    return [
        [step["after"] for step in each["steps"]]
        for each in trend.trends(found, [each.source for each in found])
    ]


@pytest.mark.parametrize(
    ("scatter", "most"), [(0.5, 3), (1.0, 12)], ids=["as the intervals say", "twice as much"]
)
def test_noise_is_seldom_a_step(scatter, most):
    chance = np.random.default_rng(1)
    histories = [entries(9 + chance.normal(0, scatter, 30)) for _ in range(100)]
    assert sum(steps(history) != [[]] for history in histories) <= most


def test_steps_up_and_down_are_placed_whatever_the_order_given():
    losses = np.repeat([9, 12, 9], 8) + np.random.default_rng(2).normal(0, 0.4, 24)
    assert steps(entries(losses)[::-1]) == [["run-8", "run-16"]]


def test_another_machine_is_no_step_and_few_results_are_no_trend():
    assert steps(entries([9, 14] * 6, machines="ab")) == [[], []]
    assert steps(entries([9, 9, 14, 14])) == []


def test_dates_in_folder_names_order_the_trend_and_the_page_marks_the_step(tmp_path):
    folders = [tmp_path / f"nightly-2026-03-0{day}" for day in range(1, 7)]
    for day, folder in enumerate(folders):
        synthetic.study(
            folder,
            {"none": 0, "all-jit": 9 + 4 * (day > 2)},
            seed=day,
            created=f"2026-12-2{9 - day}",
        )
    comparison = document.compare([sources.entry_of(jitstats.load(folder)) for folder in folders])
    ((step,),) = (each["steps"] for each in comparison["trends"])
    assert (step["after"], step["change_pct"]["estimate"]) == (
        "nightly-2026-03-04",
        pytest.approx(4, abs=0.6),
    )
    assert tables.tables(comparison)[-1].rows[0][:3] == [
        "all-jit",
        "nightly-2026-03-03",
        "nightly-2026-03-04",
    ]
    page = exports.comparison_files(comparison, [], [])["comparison.html"].decode()
    assert f"+{step['change_pct']['estimate']:.1f}</text>" in page


def test_trends_of_different_subtests_are_told_apart(tmp_path):
    folders = {tmp_path / f"{name}-2026-03-0{day}": name for name in "AB" for day in range(1, 6)}
    for folder, name in folders.items():
        synthetic.study(folder, {"none": 0, "all-jit": 9}, rounds=3, subtests=(name,), partial=True)
    comparison = document.compare([sources.entry_of(jitstats.load(folder)) for folder in folders])
    assert [entry["of"][:8] for entry in comparison["trends"]] == ["Work (A)", "Work (B)"]
