import json

import pytest

import jitstats
from helpers import synthetic
from jitstats import ResultsError
from jitstats.compare import document, exports, sources, tables
from jitstats.compare.imported import read as read_json


def compared(*paths, **options):
    entries = [
        read_json(path) if path.is_file() else sources.entry_of(jitstats.load(path))
        for path in paths
    ]
    return document.compare(entries, **options)


def imported(tmp_path, data, encoding="utf-8"):
    (tmp_path / "data.json").write_text(
        json.dumps(data, indent="\t"), encoding=encoding, newline="\r\n"
    )
    return compared(tmp_path / "data.json")


def test_two_machines_are_set_side_by_side_and_never_against_each_other(tmp_path):
    synthetic.study(tmp_path / "a")
    synthetic.study(tmp_path / "b", {"none": 0, "index": 12}, machine={"id": "b", "cpu": "CPU <B>"})
    found = compared(tmp_path / "a", tmp_path / "b", by="cpu", published=True)
    assert [each["group"] for each in found["results"]] == ["CPU A", "CPU <B>"]
    losses = [result["arms"][1]["score_loss_pct"]["estimate"] for result in found["results"]]
    assert losses == pytest.approx([4, 12], abs=0.7)
    assert (set(found["differences"]), found["unpaired"]) == ({"machine", "cpu", "arms"}, [])
    html = exports.comparison_files(found, [], [])["comparison.html"].decode()
    assert "Published, not measured here" in html
    assert "<B>" not in html


def test_two_boots_of_one_machine_get_an_unpaired_change(tmp_path):
    synthetic.study(tmp_path / "on", rounds=30, machine={"id": "a", "boot_line": ""})
    synthetic.study(
        tmp_path / "off",
        rounds=30,
        level=0.8e6,
        seed=2,
        machine={"id": "a", "boot_line": "pti=off"},
    )
    found = compared(tmp_path / "on", tmp_path / "off")
    change = found["unpaired"][0]
    assert change["score_change_pct"]["low"] < 25 < change["score_change_pct"]["high"]
    assert change["mann_whitney_p"] < 0.001
    assert found["differences"] == ["boot_line"]
    assert any("unpaired" in table.title for table in tables.tables(found))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_failed_hyperfine_run_is_no_fast_sample(tmp_path, encoding):
    found = imported(
        tmp_path,
        {"results": [{"command": "x", "times": [2, 2, 0.02], "exit_codes": [0, 0, 1]}]},
        encoding,
    )
    values = found["results"][0]["values"][0]
    assert (values["mean"], values["n"], values["failures"]) == (2, 2, 1)
    assert "failed" in found["warnings"][0]


def test_hyperfine_2(tmp_path):
    runs = [(1.9, 0), (2.0, 0), (2.1, 0), (0.02, 1)]
    measured = [
        {"time_wall_clock": {"value": value, "unit": "second"}, "exit_code": code}
        for value, code in runs
    ]
    comparison = imported(tmp_path, {"schema_version": 2, "results": [{"measurements": measured}]})
    values = comparison["results"][0]["values"][0]
    assert (values["mean"], values["n"], values["failures"]) == (pytest.approx(2), 3, 1)


@pytest.mark.parametrize("named", [True, False])
def test_results_of_one_command_pair_by_their_parameters_or_their_order(tmp_path, named):
    levels = [
        {"command": "pack", "parameters": {"level": at} if named else {}, "times": [at, at + 0.1]}
        for at in (1, 9)
    ]
    imported(tmp_path, {"results": levels})
    copy = tmp_path / "copy.json"
    copy.write_bytes((tmp_path / "data.json").read_bytes())
    changes = [
        each
        for each in compared(tmp_path / "data.json", copy)["unpaired"]
        if each["to"] == "copy.json"
    ]
    assert [each["score_change_pct"]["estimate"] for each in changes] == [0, 0]


def test_an_old_pyperf_file_is_refused_by_its_version(tmp_path):
    with pytest.raises(ResultsError, match="pyperf format 4"):
        imported(tmp_path, {"version": 4, "benchmarks": [{"runs": [{"samples": [1, 2]}]}]})


def test_a_unit_that_pyperf_never_writes_is_refused(tmp_path):
    with pytest.raises(ResultsError, match='the unit "ms"'):
        imported(
            tmp_path, {"metadata": {"unit": "ms"}, "benchmarks": [{"runs": [{"values": [1, 2]}]}]}
        )


def test_an_older_hyperfine_file_says_what_it_lacks(tmp_path):
    assert "no exit codes" in imported(tmp_path, {"results": [{"times": [2, 3]}]})["warnings"][0]


@pytest.mark.parametrize(
    ("runs", "mean", "n"), [([[1, 1, 1], [2, 2, 2], [3, 3, 3]], 2, 3), ([[1, 2, 3]], 2, 1)]
)
def test_pyperf_counts_processes(tmp_path, runs, mean, n):
    data = {
        "benchmarks": [
            {"runs": [{"warmups": [[1, 9.0]]}, *({"values": values} for values in runs)]}
        ]
    }
    values = imported(tmp_path, data)["results"][0]["values"][0]
    assert (values["mean"], values["n"], values["low"] is None) == (mean, n, n == 1)


@pytest.mark.parametrize(
    "data",
    [
        [],
        {"results": []},
        {"results": [{"times": ["x"]}]},
        {"results": [{"times": [1], "exit_codes": []}]},
        {"benchmarks": 1},
    ],
)
def test_other_json_is_refused(tmp_path, data):
    with pytest.raises(ResultsError, match=r"data\.json"):
        imported(tmp_path, data)


def test_a_difference_in_settings_is_named(tmp_path):
    synthetic.study(tmp_path / "a")
    synthetic.study(tmp_path / "b", study={"arms": [{"name": "index", "flags": ["--no-opt"]}]})
    assert compared(tmp_path / "a", tmp_path / "b")["differences"] == ["settings"]


def test_equal_manifests_do_not_vouch_for_input_files(tmp_path):
    for name in "ab":
        synthetic.study(tmp_path / name, protocol="sequential")
    assert "files that a command reads" in " ".join(
        map(str, tables.remarks(compared(tmp_path / "a", tmp_path / "b")))
    )
