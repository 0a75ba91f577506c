"""`report --pool`: runs of one study on like machines, as one study."""

import json
import shutil

import pytest
from scipy import stats

import jitstats
from helpers import synthetic
from helpers.exported import SECRET, leaks
from jitstats.compare.pool import pooled
from jitstats.kinds.registry import report_of
from jitstats.render.exports import FORMATS
from jitstats.stats.estimator import loss_pct
from jitstats.store.format import CoreRecord, ResultsError
from jitstats.warnings import samples


def run_on(folder, machine, loss=9, losses=None, **fields):
    """Writes a run whose noise is its own, and returns its results."""
    usual = {"machine": {"id": machine, "cpu": "CPU A"}, "rounds": 4, "noise": 0.002}
    seed = sum(folder.name.encode())
    synthetic.study(folder, losses or {"none": 0, "all-jit": loss}, seed=seed, **usual | fields)
    return jitstats.load(folder)


@pytest.fixture
def runs(tmp_path):
    losses = {"a": 7, "b": 8, "c": 10, "d": 11}
    return [run_on(tmp_path / name, name, loss) for name, loss in losses.items()]


def summary_of(runs, tmp_path):
    return report_of(pooled(runs, tmp_path / "pool")).summary


def test_the_interval_is_students_on_the_machines_costs(runs, tmp_path):
    summary = summary_of(runs, tmp_path)
    costs = [run.round_costs["all-jit"].mean() for run in runs]
    expected = [loss_pct(end) for end in stats.ttest_1samp(costs, 0).confidence_interval()]
    loss = summary["arms"][1]["score_loss_pct"]
    assert [loss["low"], loss["high"]] == pytest.approx(expected)
    assert (summary["rounds"], summary["rough"], summary["pool"]["machines"]) == (16, False, 4)
    own = [run["score_loss_pct"]["all-jit"] for run in summary["pool"]["runs"]]
    assert own == [run.score_loss("all-jit").as_json() for run in runs]
    of_these = summary["pool"]["of_these_machines"]["score_loss_pct"]["all-jit"]
    assert of_these["estimate"] == pytest.approx(loss["estimate"])
    assert of_these["high"] - of_these["low"] < 0.5


def test_measured_values_allow_for_machines_of_other_speeds(tmp_path):
    levels = {"a": 1e6, "b": 2e6, "c": 4e6}
    runs = [run_on(tmp_path / name, name, level=level) for name, level in levels.items()]
    time = summary_of(runs, tmp_path)["arms"][0]["absolute"]["intervals"]["A"]
    assert time["low"] < 1e6 < 4e6 < time["high"]


def test_a_machine_counts_once_however_often_it_ran(tmp_path):
    runs = [run_on(tmp_path / name, "one", 5) for name in "abc"]
    assert summary_of(runs, tmp_path)["pool"]["machines"] == 1
    summary = summary_of([*runs, run_on(tmp_path / "d", "other", 15)], tmp_path)
    assert summary["pool"]["machines"] == 2
    assert summary["arms"][1]["score_loss_pct"]["estimate"] == pytest.approx(10.1, abs=0.3)


def other_engine(manifest):
    manifest.arms[1].engine["version"] = "2"


UNLIKE = {
    "build: engine Engine 1 (unknown) and Engine 2": other_engine,
    "workload: digest abc instead of none": lambda it: setattr(it.workload, "sha256", "abc"),
    "workload: command argv gzip": lambda it: it.study.update(command={"argv": ["gzip"]}),
    "arms: all-jit: flags --x": lambda it: it.arms[1].settings.update(flags=["--x"]),
    "method: protocol turns instead of paired": lambda it: setattr(it, "protocol", "turns"),
    "CPU: cpu CPU B instead of CPU A": lambda it: it.machine.update(cpu="CPU B"),
    "mitigations: mds Vulnerable": lambda it: it.machine.update(
        vulnerabilities={"mds": "Vulnerable"}
    ),
    "state of the core: state shared": lambda it: setattr(it, "core", CoreRecord(state="shared")),
    "is unfit for pooling. In some": lambda it: it.warnings.append(
        samples.flagged("unsteady", "some")
    ),
    "is not a timed study": lambda it: setattr(it, "kind", "explanation"),
    "is an attribution": lambda it: setattr(it, "attribution", ["index"]),
}


@pytest.mark.parametrize("words", UNLIKE)
def test_an_unlike_run_is_refused_by_name_with_what_differs(words, runs, tmp_path):
    UNLIKE[words](runs[2].manifest)
    with pytest.raises(ResultsError) as refusal:
        pooled(runs, tmp_path)
    _, first, *others, _ = str(refusal.value).splitlines()
    assert words in first
    assert all(line.startswith(f"  {tmp_path / 'c'} ") for line in [first, *others])


def test_one_command_in_two_directories_is_one_workload(runs, tmp_path):
    for run in runs:
        run.manifest.study["command"] = {"argv": ["gzip"], "directory": str(run.folder)}
        run.manifest.workload.sha256 = run.folder.name
    assert pooled(runs, tmp_path).rounds == 16


def test_one_run_cannot_count_twice_or_be_a_pool(runs, tmp_path, run_here):
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    twice = run_here("report", "--pool", "a", "b", "a/", "copy")
    assert (twice.code, twice.err.count("is the same run as a,")) == (2, 2)
    assert "two or more" in run_here("report", "--pool", "a").err
    assert not (tmp_path / "results").exists()


def test_the_gate_judges_the_pool(runs, tmp_path, run_here):
    def gated(limit):
        done = run_here("report", "--pool", *"abcd", "--json", "--fail-above", f"all-jit={limit}")
        return done.code, json.loads(done.out)["verdict"]["cause"]

    assert [gated(5), gated(11.5), gated(13)] == [
        (3, "above the limit"),
        (125, "too wide"),
        (0, None),
    ]
    synthetic.as_if_killed(tmp_path / "b")
    assert gated(13) == (125, "unfinished")
    synthetic.rewrite_manifest(tmp_path / "c", checksum="0")
    assert gated(13) == (125, "damaged")


@pytest.mark.slow
def test_a_pool_has_every_export_and_none_holds_what_is_private_in_any_run(tmp_path):
    private = {"home": f"/home/{SECRET}", "command": ["matrix", "--env", f"KEY={SECRET}"]}
    private["notes"] = [f"It ran in /home/{SECRET}/work."]
    runs = [run_on(tmp_path / "a", "a"), run_on(tmp_path / "b", "b", **private)]
    formats = [name for name in FORMATS if name != "firefox-profiler"]
    files = report_of(pooled(runs, tmp_path / "pool")).export(formats)
    assert leaks(files) == []
    assert b"pooled from 2 runs" in files["review.md"]
    assert b"mean of these runs only" in files["report.html"]
    assert files["samples.csv"].count(b"\n") == 1 + sum(len(run.samples) for run in runs)


def test_a_change_is_pooled_too(world, tmp_path):
    against = {"env": {"INDEX": "false"}}
    runs = [world.run(tmp_path / str(seed), against=against, seed=seed) for seed in (1, 2, 3)]
    summary = summary_of(runs, tmp_path)
    own = [run["change_pct"]["all-jit"]["estimate"] for run in summary["pool"]["runs"]]
    [change] = [change for change in summary["cost_change"] if change["arm"] == "all-jit"]
    assert change["change_pct"]["estimate"] == pytest.approx(sum(own) / 3, abs=0.01)
    assert change["change_pct"]["low"] > 3
