import pytest

from benchmarks import counts
from helpers.assembler import INDEX, assemble
from jitasm.capture.executions import Counted, Object
from jitasm.decode.jitdump import Blob
from jitasm.sampling.attribution import CodeMap
from jitasm.sampling.samplers import ProfilerSample
from jitcost.core.errors import BadInput
from jitcost.experiments.capture import exact, instrumented, trace
from jitcost.experiments.explain import loads


@pytest.mark.parametrize(
    ("each", "lump", "iterations", "done"),
    [
        (10**6, 0, 256, 1535),
        (1_010_000, 0, 256, 1535),
        (10**10, 0, 1, 2),
        (10**6, 4 * 10**8, 2048, 1279),
    ],
)
def test_the_counted_work_goes_by_instructions_and_is_longer_where_work_comes_in_lumps(
    each, lump, iterations, done
):
    steps = []

    def run(count):
        steps.append(count)
        return count * each + lump * (len(steps) == 11), False

    assert instrumented.find_stretch(run, 1)[:2] == (iterations, done)


def test_work_that_sleeps_is_counted_before_it_gets_long():
    warm = instrumented.find_stretch(lambda count: (1000 * count, count >= 128), 1)
    assert warm == (128, 255, 128_000)


def test_tiers_are_compared_by_function_and_weighted_by_instructions():
    def code(*names):
        return [
            Blob(f"{tier}: {name} (a.js:{ord(name)}:1)", 0, b"")
            for tier, name in map(str.split, names)
        ]

    here = [*code("Ion f", "Baseline g", "Baseline f"), Blob("BaselineIC: unnamed", 0, b"")]
    objects = {
        number: Object(instructions=[(0, count)]) for number, count in enumerate([50, 20, 10, 10])
    }
    counted = Counted(sizes=[100], horizon=64, objects=objects)
    assert exact.same_tier_pct(counted, here, code("Ion f", "Baseline g")) == 100
    assert exact.same_tier_pct(counted, here, code("Ion f", "Ion g")) == 80
    assert exact.same_tier_pct(counted, here, code("Baseline f", "Baseline g")) == 40
    assert exact.same_tier_pct(counted, here[-1:] * 4, []) is None


@pytest.mark.parametrize(
    ("name", "said"),
    [("t.bin", "t.bin.xz"), ("no/t.xz", "no folder"), ("old.xz", "exists"), ("map.gz", "exists")],
)
def test_a_trace_that_cannot_be_written_is_refused_at_once(tmp_path, name, said):
    for old in ("old.xz", "map.map.csv"):
        (tmp_path / old).touch()
    with pytest.raises(BadInput, match=said):
        trace.require_writable(tmp_path / name)


def test_a_load_gets_the_samples_after_it_but_only_if_every_process_has_it():
    def process(address, samples, *more):
        blob = Blob("Ion: f (a.js:1:1)", address, assemble(INDEX))
        elsewhere = [ProfilerSample(address + 3), ProfilerSample(0x9000 + 15)]
        return CodeMap([blob, *more]), [ProfilerSample(address + 15)] * samples + elsewhere

    stored = {}
    alone = Blob("Ion: g (a.js:5:1)", 0x9000, assemble(INDEX))
    found = loads.sampled(
        [process(0x1000, 2), process(0x2000, 7, alone), process(0x3000, 1)], stored
    )
    assert list(found.values()) == [(2, 8)]
    assert [(load.function, load.offset) for load in stored.values()] == [("f (a.js:1:1)", 11)]


@pytest.mark.parametrize(
    ("again", "dynamic", "holds"), [(30.2, 31, True), (30.4, 30, False), (30, 32, False)]
)
def test_the_benchmark_fails_if_runs_differ(again, dynamic, holds):
    def capture(rate, estimate):
        interval = {"estimate": estimate, "low": estimate - 0.1, "high": estimate + 0.1}
        exact = {"instructions": 1000, "per_1000": {"cmov_load": rate}}
        return {"by_subtest": {}, "exact": exact, "dynamic": {"per_1000": {"cmov_load": interval}}}

    assert counts.agreement(capture(30, 30), capture(again, dynamic)).holds == holds


def test_the_benchmark_tells_a_figure_that_predicts_from_one_that_does_not():
    def subtest(cost):
        unrelated = (
            "executions",
            "behind_unknown_store_pct",
            "instructions_between",
            "stores_between",
            "dependent_pct",
        )
        trace = dict.fromkeys(unrelated, 1 + abs(cost - 7)) | {
            "instructions": 100,
            "modelled_cost_pct": cost**2,
        }
        return {
            "name": "",
            "cost_pct": {"estimate": cost, "low": None, "high": None},
            "trace": trace,
        }

    verdicts = list(counts.prediction([subtest(cost) for cost in range(15)]))[1].table.rows
    assert [row[0] for row in verdicts if row[-1] == "yes"] == ["loss on the ideal core, %"]
