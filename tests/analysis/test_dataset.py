"""The dataset has the columns of its dictionary, and the figures of every other output."""

import json
import re
import tarfile
from functools import cache

import pandas as pd
import pytest

from helpers.in_process import command_in
from jitcost.core.paths import ROOT

DATA = ROOT / "data"
FILES = ["rates.csv", "gadgets.csv", "windows.csv", "pc-table.csv"]
RUN = ["engine", "architecture", "suite", "subtest"]
SHELLS = ["js102-x86-64", "js102-arm64"]


@cache
def dataset(name):
    return pd.read_csv(DATA / name)


def dictionary():
    """Returns the columns that each section of the README defines, by its heading."""
    sections = re.findall(
        r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", (DATA / "README.md").read_text(), re.M | re.S
    )
    columns = {}
    for heading, text in sections:
        first_cells = re.findall(r"^\| (`.*?) \|", text, re.M)
        columns[heading] = re.findall(r"`(.+?)`", " ".join(first_cells))
    return columns


def test_the_dictionary_defines_exactly_the_columns_of_each_file():
    defined = dictionary()
    assert sorted(file.name for file in DATA.glob("*.csv")) == sorted(FILES)
    for name in FILES:
        assert sorted(dataset(name)) == sorted(defined["Columns of every file"] + defined[name])


def test_the_exact_rates_of_the_gadgets_are_the_sums_of_the_rates():
    keys = [*RUN, "class"]
    sums = dataset("rates.csv").groupby(keys)["per_1000"].sum()
    exact = dataset("gadgets.csv").query("`class` != 'all'").set_index(keys)["exact_per_1000"]
    assert len(exact) > 30
    assert exact.to_dict() == pytest.approx(sums[exact.index].to_dict())


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command beside some stored studies, and returns what it printed."""
    command = command_in(tmp_path, monkeypatch, capsys)

    def run_on(studies, name, *options):
        for study in studies:
            with tarfile.open(ROOT / f"docs/figures/stored/{study}.tar.xz") as archive:
                archive.extractall(tmp_path, filter="data")
        done = command(name, *studies, *options)
        assert done.code == 0, done.err
        return done.out

    return run_on


@pytest.mark.slow
@pytest.mark.parametrize("study", ["simulated", *SHELLS])
def test_the_dataset_has_the_rows_that_a_stored_study_exports(run, tmp_path, study):
    run([study], "report", "--format", "csv", "--out", "tables")
    exported = [name for name in FILES if (tmp_path / "tables" / name).exists()]
    assert "rates.csv" in exported
    for name in exported:
        rows = pd.read_csv(tmp_path / "tables" / name).query(
            "arm == 'all-jit' and subtest != 'all'"
        )
        shipped = dataset(name).merge(rows[RUN].drop_duplicates())
        pd.testing.assert_frame_equal(shipped, rows.reset_index(drop=True), check_dtype=False)


def shipped_figures(row):
    """Returns the dataset's figures for one row of a comparison, by their columns in its CSV."""

    def of(name):
        shell = dataset(name).query("engine.str.startswith('SpiderMonkey')")
        return shell[
            (shell["architecture"] == row["architecture"]) & (shell["subtest"] == row["subtest"])
        ]

    rates = of("rates.csv")
    gadgets = of("gadgets.csv").query("`class` == 'all'").squeeze()
    window = of("windows.csv").query("`class` == 'all' and window == 256").squeeze()
    tables = of("pc-table.csv").query("`class` == 'all' and ways == 4 and hit_pct >= 95")
    return {
        "per_1000_guards": rates.query("`class` != 'other'")["per_1000"].sum(),
        "per_1000_cmov_load": rates.query("load_distance <= 16")["per_1000"].sum(),
        "gadgets_loads_per_guard": gadgets["loads_per_guard"],
        "gadgets_in_flight_p99": window["in_flight_p99"],
        "gadgets_repeated_pct": window["repeated_pct"],
        "gadgets_table_entries": tables["entries"].min(),
    }


@pytest.mark.slow
def test_a_comparison_has_the_datasets_figures_in_the_terminal_the_json_and_the_csv(run, tmp_path):
    printed = run(SHELLS, "compare", "--format", "csv", "--out", "both")
    document = json.loads(run(SHELLS, "compare", "--json"))
    in_json = [row for result in document["results"] for row in result["executed"]]
    in_csv = pd.read_csv(tmp_path / "both/executed.csv").to_dict("records")
    assert [row["architecture"] for row in in_csv] == ["x86-64"] * 15 + ["arm64"] * 15
    for csv_row, json_row in zip(in_csv, in_json, strict=True):
        [flat_json_row] = pd.json_normalize(json_row, sep="_").to_dict("records")
        shipped = shipped_figures(csv_row)
        for row in (csv_row, flat_json_row):
            assert {key: row[key] for key in shipped} == pytest.approx(shipped)
        names = rf"^{csv_row['subtest']} +{csv_row['architecture']} .*"
        rates, gadgets, _ = (line.split() for line in re.findall(names, printed, re.M | re.I))
        assert f"{shipped['per_1000_guards']:.2f}" in rates
        assert f"{shipped['per_1000_cmov_load']:.2f}" in rates
        assert f"{shipped['gadgets_loads_per_guard']:.2f}" in gadgets
        assert gadgets[-1] == f"{shipped['gadgets_table_entries']:,}"
