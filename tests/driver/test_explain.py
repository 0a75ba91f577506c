import random
from collections import Counter, defaultdict
from contextlib import nullcontext
from itertools import chain, repeat
from statistics import fmean
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.explained import cell, counted
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import Function
from jitasm.patching.selection import parse_selection
from jitasm.sampling.attribution import CodeMap
from jitasm.sampling.samplers import ProfilerSample
from jitcost.arms.cell import Part
from jitcost.arms.naming import Files
from jitcost.core.paths import PAGE
from jitcost.experiments.explain.abilities import Abilities
from jitcost.experiments.explain.places import Places
from jitcost.experiments.explain.sampled import Coverage, SampledStretch
from jitcost.experiments.explain.source_text import function_at, source_of
from jitcost.experiments.explain.stretches import cross, latin_square, with_repeats
from jitcost.experiments.explain.trials import Chooser
from jitcost.harness.page import Content
from jitstats.kinds.explanation.record import REFERENCE, Sites, Subtest


@given(st.integers(1, 20), st.integers(1, 3), st.integers(0, 30), st.randoms())
def test_every_variant_is_run_and_every_copy_has_a_reference(count, copies, affordable, chance):
    variants = [str(number) for number in range(count)]
    rows = list(zip(*latin_square(variants, copies, affordable, chance), strict=True))
    assert len(rows) == copies
    assert set(chain(*rows)) == {*variants, REFERENCE}
    assert all(row.count(REFERENCE) >= 2 for row in rows)
    if affordable >= count + 3:
        assert all(Counter(row) == Counter(rows[0]) for row in rows)


def test_spare_stretches_go_to_the_leading_variants_and_no_variant_comes_later_than_another():
    chance = random.Random(1)
    places = defaultdict(list)
    for _ in range(400):
        once = latin_square(["a", "b", "c"], 2, 99, chance)
        rows = with_repeats(once, ["a"], 9, chance)
        for of_copy in zip(*rows, strict=True):
            assert Counter(of_copy) == {"a": 3, "b": 1, "c": 1, REFERENCE: 9}
            for place, name in enumerate(of_copy):
                places[name].append(place)
    assert [fmean(of_name) for of_name in places.values()] == pytest.approx([6.5] * 4, abs=0.5)


class Page:
    """Its time says which variant was in force, and `sound` gives the outcome of each check."""

    def __init__(self, sound=()):
        self.session = type(
            "Session",
            (),
            {"naming_failures": nullcontext, "page": SimpleNamespace(timeout=1, pid=0)},
        )()
        self.variant, self.sound = REFERENCE, chain(sound, repeat(True))

    def switch(self, variant):
        self.variant = variant or REFERENCE

    def start(self, part, iterations):
        pass

    def finish(self, timeout):
        return SampledStretch({REFERENCE: 100, "a": 90, "b": 80}[self.variant], [])

    def joined(self, steps):
        return steps[0]

    def check(self, samples):
        return Coverage(0, next(self.sound))


UNWATCHED = SimpleNamespace(running=lambda processes: nullcontext(), keep_or_discard=lambda: True)
VARIANTS = {"a": "a", "b": "b"}
SCHEDULE = [("a", "b"), ("b", REFERENCE), (REFERENCE, "a")]


def test_a_stretch_whose_code_changed_is_dropped_for_all_and_run_again():
    kept = cross(
        UNWATCHED, [Page(), Page(), Page([False])], VARIANTS, SCHEDULE, Part([], "A", 0, 1), 1
    )
    assert kept.dropped == 1
    assert [run.cpu_ns for run in kept.runs()] == [100, 80, 100, 100, 100, 90, 100, 90, 80]
    assert [len(kept.unpatched(process)) for process in range(3)] == [3, 1, 1]


def test_code_that_never_holds_still_gives_a_cost_and_no_variant():
    pages = [Page(), Page(), Page(chain([True], repeat(False)))]
    kept = cross(UNWATCHED, pages, VARIANTS, SCHEDULE, Part([], "A", 0, 1), 1)
    assert {(run.variant, run.cpu_ns) for run in kept.runs()} == {(REFERENCE, 100)}
    assert kept.dropped > len(SCHEDULE)


GUARDS = [
    ("object", "Ion", "slow", 500),
    ("object", "IonIC", "pays", 300),
    ("object", "BaselineIC", None, 9),
]
GUARDS += [("index", "Ion", "pays", 50), ("index", "IonIC", "pays", 50)]


def tried(subtest, *asked, precision=1, compiled=None):
    chooser = Chooser(list(map(parse_selection, asked)), precision, {}, compiled or {})
    trials = chooser.trials(subtest, subtest)
    subtest.experiments = [each.experiment for each in trials]
    return {each.experiment.key: list(each.views) or each.experiment.unavailable for each in trials}


def test_classes_come_first_then_the_tiers_of_costly_ones_and_all_end_with_the_classes():
    subtest, chance, by_round = counted(Subtest(name=""), GUARDS), random.Random(1), []
    for number in range(1, 6):
        views = tried(subtest)
        by_round.append([key for key, own in views.items() if isinstance(own, list)])
        won = {
            f"{view} {key}": 0 if key == "index" else 4
            for key in by_round[-1]
            for view in views[key]
        }
        subtest.cells += [
            cell(chance, 0.001, won=won).model_copy(update={"round": number}) for _ in range(3)
        ]
        for each in subtest.cells:
            each.sites = dict.fromkeys(views, Sites(replaced=1, of=1))
    tiers = ["object+tier:Ion", "object+tier:IonIC"]
    assert by_round[0] == ["all", "index", "object", "adjacent", "slow"]
    assert by_round[1] == by_round[2] == ["all", "index", "object", *tiers, "adjacent", "pays"]
    # The function that took the lead in the second round gets its three rounds too.
    assert by_round[3:] == [[*tiers, "pays"], []]
    assert "No matching guard" in views["string"]


def test_the_classes_and_their_sum_lead_unless_the_user_has_chosen():
    def leading(*asked):
        subtest = counted(Subtest(name=""), GUARDS)
        trials = Chooser(list(map(parse_selection, asked)), 1, {}, {}).trials(subtest, subtest)
        return [(trial.experiment.key, view) for trial in trials for view in trial.leading_views]

    assert leading() == [("all", "sequence"), ("index", "sequence"), ("object", "sequence")]
    assert leading("adjacent") == [("adjacent", "cmov"), ("adjacent", "sequence")]


def test_a_variant_without_sites_is_tried_once_where_nothing_was_counted():
    subtest = Subtest(name="")
    assert tried(subtest, "string", "index=lfence") == {
        "string": ["sequence", "cmov"],
        "index=lfence": ["fence"],
    }
    subtest.cells = [
        cell(random.Random(1), won={}).model_copy(update={"sites": {"string": Sites(of=9)}})
    ]
    assert tried(subtest, "string") == {"string": None}


@pytest.mark.parametrize(
    ("callers", "said"), [({"walk"}, "inlined into walk"), (set(), "name its caller")]
)
def test_a_function_whose_own_code_never_runs_gets_no_figure(callers, said):
    subtest = counted(Subtest(name="s"), GUARDS)
    found = tried(
        subtest,
        "function:next",
        "function:pays",
        compiled={"s": {"next": callers, "pays": {"walk"}}},
    )
    assert said in found["function:next"]
    assert found["function:pays"] == ["sequence", "cmov"]


def test_a_line_belongs_to_the_innermost_function_around_it():
    lines = [
        "function outer() {",
        "  function inner() {",
        "    a[i];",
        "  }",
        "  b[i];",
        "}",
        "c[i];",
    ]
    owners = [function_at(Function("", "a.js", line, 5), [], lines) for line in (3, 5, 7)]
    assert [each and each.name for each in owners] == ["inner", "outer", None]


def test_samples_are_sorted_and_the_harness_is_never_a_users_function(tmp_path):
    origin, own = f"http://127.0.0.2:99/{'f' * 32}/", tmp_path / "script.js"
    scripts = [own, PAGE / "script.js"]
    files = Files(
        SimpleNamespace(
            content=Content(),
            address=lambda path: f"jitcost/{len(path.parts)}{path == own}-{path.name}",
        ),
        scripts,
    )
    user, harness = (
        f"{origin}jitcost/{len(path.parts)}{path == own}-script.js" for path in scripts
    )
    names = [
        f"Ion: run ({user}:2:1)",
        f"Ion: run ({harness}:9:1)",
        f"Ion: f ({user} line 4 > eval:1:1)",
        "RegExp: x",
    ]
    code = CodeMap(
        files.shortened([Blob(name, 16 * at, bytes(16)) for at, name in enumerate(names)])
    )
    native = SimpleNamespace(function_at={100: ("engine", 1), 101: ("engine", 2)}.get)
    page = SimpleNamespace(native=native, sampler=SimpleNamespace(period_ns=10))
    stretch = SampledStretch(
        90, [ProfilerSample(address) for address in (0, 16, 32, 48, 100, 101, 102)]
    )
    counts = Places(Abilities(collector=frozenset({("engine", 1)})), {}).count(
        page, code, [stretch]
    )
    once = [
        "run (script.js:2:1)",
        "harness",
        "f (script.js line 4 > eval:1:1)",
        "regexp",
        "collector",
        "runtime",
    ]
    assert counts == dict.fromkeys([*once, "unnamed"], 1) | {"kernel": 2}


def test_the_source_ends_with_the_function():
    lines = [
        "// one",
        "function f() {",
        "  if (x) { y; }",
        "}",
        "function g() {}",
        "x" * 500 + "function h(){}",
    ]
    assert source_of(Function("f", "", 2, 11), lines) == lines[1:4]
    assert source_of(Function("h", "", 6, 511), lines) == ["…" + lines[5][471:]]
