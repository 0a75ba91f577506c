"""Detectors, sweeps and the simulator's error, on a small trace and a stand-in for ChampSim."""

import codecs
import copy
import re

import pytest

from helpers.champsim import STAND_IN, write_loop
from jitasm.traces import map_of
from jitcost.core.errors import BadInput, JitcostError
from jitcost.experiments.simulate import champsim, cores, runs, what_ifs
from jitcost.experiments.simulating import SimulationOptions
from jitcost.study.mitigations import data
from jitstats.kinds.simulation import estimates, tables
from jitstats.kinds.simulation.record import Region, Regions, RegionTrace

EVERY_CMOV = "def detect(trace):\n    return trace.is_cmov\n"


class Folder:
    """One region of 20 iterations, after 4 of warm-up. It takes 160 cycles on the default core."""

    def __init__(self, path):
        self.path = path
        self.program = path / "champsim"
        self.program.write_text(STAND_IN)
        self.program.chmod(0o755)
        write_loop(path / "loop.xz", 24)
        traces = {"all-jit": RegionTrace(file="loop.xz", warm_up=20, instructions=100)}
        self.regions = Regions(
            lead="all-jit",
            regions=[Region(benchmark=0, weight=1, traces=traces)],
            instructions=[{"all-jit": 100}],
            functions=[],
            classes={},
            differences=[],
        )

    def detector(self, source):
        file = self.path / "mine.py"
        file.write_bytes(source if isinstance(source, bytes) else source.encode())
        return str(file)

    def simulate(self, designs=(), wanted=(), earlier=()):
        simulations = runs.Simulations(self.path, self.program, wanted, earlier)
        simulations.run(list(runs.jobs({"Loop": self.regions}, designs)), lambda: True)
        return simulations

    def figures(self, selections=(), detectors=()):
        [design] = what_ifs.parse(selections, detectors)
        outcomes = self.simulate([design]).outcomes({})
        return estimates.of_what_if([self.regions], outcomes, design.name)

    def calls(self):
        return len((self.path / "champsim.calls").read_text().splitlines())


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def shares(figures):
    return [figures[key] for key in ("precision_pct", "recall_pct", "taken_pct")]


def test_a_detector_has_a_speed_up_a_precision_a_recall_and_a_share_taken(folder):
    figures = folder.figures(detectors=[folder.detector(EVERY_CMOV)])
    assert figures["simulated_won_pct"] == pytest.approx(100 * 20 / 160)
    assert shares(figures) == pytest.approx([200 / 3, 100, 100 / 3])


def test_cmovs_without_a_replacement_stay_and_are_not_counted_as_taken(folder):
    assert shares(folder.figures(["adjacent"])) == pytest.approx([100, 100, 50])


def test_the_share_that_was_taken_is_printed_with_the_speed_up(folder):
    figures = folder.figures(["adjacent"])
    document = {
        "arm": "all-jit",
        "simulator": champsim.info_of_built(folder.program),
        "simulated_loss_pct": None,
        "subtests": [{"name": "Loop", "what_if": [figures]}],
    }
    said = "Only 50.0% of those instructions could be rewritten"
    assert said in tables.answer(document | {"what_if": [figures]})
    without_a_figure_of_the_whole = document | {"what_if": []}
    assert "saves" not in tables.answer(without_a_figure_of_the_whole)


def test_a_what_if_is_simulated_again_when_the_map_of_its_trace_was_restored(folder):
    map_file = map_of(folder.path / "loop.xz")
    whole = map_file.read_text()
    map_file.write_text("".join(whole.splitlines(keepends=True)[:2]))
    assert folder.figures(["index"])["simulated_won"] is None
    map_file.write_text(whole)
    assert folder.figures(["index"])["simulated_won_pct"] > 0


@pytest.mark.parametrize(("stratum", "has_interval"), [(0, True), (None, False)])
def test_only_regions_that_were_drawn_at_random_give_an_interval(folder, stratum, has_interval):
    write_loop(folder.path / "other.xz", 24)
    regions = []
    for file, instructions in [("loop.xz", 100), ("other.xz", 100), ("loop.xz", 90)]:
        traces = {"all-jit": RegionTrace(file=file, warm_up=20, instructions=instructions)}
        regions.append(Region(benchmark=0, weight=1 / 3, stratum=stratum, traces=traces))
    folder.regions.regions = regions
    assert (folder.figures(["index"])["simulated_won"]["low"] is not None) == has_interval


def test_the_shipped_core_is_the_one_whose_error_was_measured():
    assert champsim.info_of_built(None)["error"]["loss_guess_points"] > 0


def test_a_detector_can_check_after_the_load(folder):
    figures = folder.figures(detectors=[folder.detector(EVERY_CMOV) + "=after-load"])
    assert figures["name"] == "mine.py=after-load"
    # The stand-in charges for reading the flags, and all three cmovs' have moved.
    assert figures["simulated_won_pct"] == pytest.approx(100 * 60 / 160)


def test_a_detector_is_simulated_again_only_when_it_chooses_otherwise(folder):
    switch = folder.path / "switch"
    source = f"import os\ndef detect(trace): return trace.is_cmov & os.path.exists('{switch}')"
    assert folder.figures(detectors=[folder.detector(source)])["simulated_won"] is None
    switch.touch()
    assert folder.figures(detectors=[folder.detector(source)])["simulated_won_pct"] > 0
    calls = folder.calls()
    assert folder.figures(detectors=[folder.detector(EVERY_CMOV)])["simulated_won_pct"] > 0
    assert folder.calls() == calls
    changed = folder.detector(EVERY_CMOV.replace("trace.is_cmov", "trace.kind == 'string'"))
    assert shares(folder.figures(detectors=[changed])) == [100, 50, 0]


@pytest.mark.parametrize(
    "source",
    [
        codecs.BOM_UTF8 + EVERY_CMOV.replace("\n", "\r\n").encode(),
        "def detect(trace):\n    print('hello')\n    return list(trace.is_cmov)",
        "def detect(trace):\n    chosen = trace.is_cmov\n    trace.kind[:] = ''\n    return chosen",
    ],
    ids=["saved on Windows", "it prints and returns a list", "it changes its trace"],
)
def test_other_forms_of_a_detector_give_the_same_figures(folder, capsys, source):
    figures = folder.figures(detectors=[folder.detector(source)])
    assert shares(figures) == pytest.approx([200 / 3, 100, 100 / 3])
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("\ndef detect(trace)\n", "failed to compile at line 2: SyntaxError"),
        (EVERY_CMOV.encode("utf-16"), "not saved as UTF-8"),
        ("", "defines no function detect(trace)"),
        ("import no_such_module", "at line 1: ModuleNotFoundError"),
        ("def detect(): pass", "takes 0 positional arguments"),
        ("def detect(trace):\n    return trace.cmov", "at line 2: AttributeError"),
        ("def detect(trace): raise SystemExit", "SystemExit"),
        ("def detect(trace): pass", "returned None"),
        ("def detect(trace): return True", "returned a value of type bool"),
        ("def detect(trace): return trace.is_cmov[1:]", "with the shape (4999,)"),
        ("def detect(trace): return trace.is_cmov.nonzero()[0]", "an array of int64"),
    ],
)
def test_a_bad_detector_is_refused_as_it_is_read(folder, source, said):
    with pytest.raises(BadInput, match=re.escape(said)):
        what_ifs.parse([], [folder.detector(source)])


def test_two_detectors_need_different_names(folder):
    other = folder.path / "other" / "mine.py"
    other.parent.mkdir()
    other.write_text(EVERY_CMOV)
    with pytest.raises(BadInput, match="both called mine"):
        what_ifs.parse([], [folder.detector(EVERY_CMOV), str(other)])


@pytest.mark.parametrize("selections", [[], ["index"]])
def test_a_trace_shorter_than_its_warm_up_and_length_is_refused(folder, selections):
    write_loop(folder.path / "loop.xz", 23)
    simulations = runs.Simulations(folder.path, folder.program, [], [])
    last_job = list(runs.jobs({"Loop": folder.regions}, what_ifs.parse(selections, [])))[-1]
    with pytest.raises(JitcostError, match="has 115 instructions, and needs 20 of warm-up and 100"):
        simulations.run([last_job], lambda: True)


def regions_of(*traces):
    weight = 1 / len(traces)
    return [Region(benchmark=0, weight=weight, traces={"all-jit": trace}) for trace in traces]


def test_regions_with_the_same_trace_are_simulated_once_even_side_by_side(folder, monkeypatch):
    monkeypatch.setattr(runs.os, "sched_getaffinity", lambda pid: range(4))
    traces = [RegionTrace(file=f"{number}.xz", warm_up=20, instructions=100) for number in range(4)]
    for trace in traces:
        write_loop(folder.path / trace.file, 24)
    folder.regions.regions = regions_of(*traces)
    outcomes = folder.simulate().outcomes({})
    assert [outcomes[trace.file, None].cycles for trace in traces] == [160] * 4
    assert folder.calls() == 1


def test_the_same_trace_with_another_warm_up_has_an_outcome_of_its_own(folder):
    folder.simulate()
    folder.regions.regions = regions_of(RegionTrace(file="loop.xz", warm_up=70, instructions=50))
    assert folder.simulate().outcomes({})["loop.xz", None].cycles == 80


def test_the_time_left_comes_from_the_simulations_that_ran_and_not_from_stored_ones(folder):
    jobs = list(runs.jobs({"Loop": folder.regions}, []))
    assert folder.simulate().progress(jobs).seconds_each > 0
    assert folder.simulate().progress(jobs) == (1, 1, None)
    assert "10 of 25 simulations are done; about 30 s left" in runs.Progress(10, 25, 2).in_words()


def test_a_sweep_has_a_core_for_each_combination():
    assert cores.sweep(["ROB_size = 128, 64", "l1d.ways=4", "rob_size=64"]) == [
        {"rob_size": 64, "L1D.ways": 4},
        {"rob_size": 128, "L1D.ways": 4},
    ]


def test_a_later_sweep_keeps_the_earlier_cores_and_simulates_none_twice(folder):
    first = SimulationOptions().overlaid(SimulationOptions(sweep=["rob_size=64,256"]))
    folder.simulate(wanted=first.swept)
    later = first.overlaid(SimulationOptions(sweep=["rob_size=128"]))
    simulations = folder.simulate(wanted=cores.sweep(later.sweep), earlier=later.swept)
    outcomes = [simulations.outcomes(core)["loop.xz", None] for core in later.swept]
    assert [(outcome.core, outcome.cycles) for outcome in outcomes] == [
        ({"rob_size": 64}, 340),
        ({}, 160),
        ({"rob_size": 128}, 220),
    ]
    assert folder.calls() == 3


def test_a_setting_that_the_simulator_does_not_confirm_gives_no_figure(folder):
    with pytest.raises(JitcostError, match="did not confirm CHAMPSIM_lq_size=32"):
        folder.simulate(wanted=[{"lq_size": 32}])


def test_the_error_is_claimed_only_for_the_core_that_was_checked(monkeypatch):
    settings = copy.deepcopy(data("champsim"))
    monkeypatch.setattr(champsim, "data", lambda _: settings)
    settings["error"]["simulator"] = champsim.info_of_built(None)["id"]
    assert champsim.info_of_built(None)["error"]["cpu"] == settings["error"]["cpu"]
    settings["core"]["ooo_cpu"][0]["rob_size"] = 64
    changed = champsim.info_of_built(None)
    assert changed["error"] is None
    assert changed["core"]["ooo_cpu"][0]["rob_size"] == 64
