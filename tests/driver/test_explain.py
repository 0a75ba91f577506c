import random
from collections import Counter
from contextlib import nullcontext
from itertools import chain, repeat
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from helpers.explained import TIMES, cell
from jitasm.jitdump import Blob
from jitasm.naming import Function
from jitasm.sampling import CodeMap, Sample
from jitcost.arms.cell import Part
from jitcost.arms.naming import Files
from jitcost.core.paths import PAGE
from jitcost.explain import crossover, study
from jitcost.explain.abilities import Abilities
from jitcost.explain.places import Places, source_of
from jitcost.explain.sampled import Coverage, Stretch
from jitcost.harness.page import Content
from jitstats.explanation import record
from jitstats.explanation.record import REFERENCE, Subtest


@given(st.integers(1, 20), st.integers(1, 3), st.integers(0, 30), st.randoms())
def test_every_variant_is_run_and_every_copy_has_a_reference(count, copies, affordable, chance):
    variants = [str(number) for number in range(count)]
    rows = list(zip(*crossover.latin_square(variants, copies, affordable, chance), strict=True))
    assert len(rows) == copies
    assert set(chain(*rows)) == {*variants, REFERENCE}
    assert all(row.count(REFERENCE) >= 2 for row in rows)
    if affordable >= count + 3:
        assert all(Counter(row) == Counter(rows[0]) for row in rows)


class Page:
    """Its time says which variant was in force, and `sound` gives the outcome of each check."""

    def __init__(self, sound=()):
        self.session = type("Session", (), {"naming_failures": nullcontext, "page": SimpleNamespace(timeout=1)})()
        self.variant, self.sound = REFERENCE, chain(sound, repeat(True))

    def switch(self, variants, name):
        self.variant = name

    def start(self, part, iterations):
        pass

    def finish(self, timeout):
        return Stretch({REFERENCE: 100, "a": 90, "b": 80}[self.variant], [])

    def joined(self, steps):
        return steps[0]

    def check(self, samples):
        return Coverage(0, next(self.sound))


SCHEDULE = [("a", "b"), ("b", REFERENCE), (REFERENCE, "a")]


def test_a_stretch_whose_code_changed_is_dropped_for_all_and_run_again():
    kept = crossover.cross([Page(), Page(), Page([False])], dict.fromkeys("ab"), SCHEDULE, Part([], 0, 1), 1)
    assert kept.dropped == 1
    assert [run.cpu_ns for run in kept.runs] == [100, 80, 100, 100, 100, 90, 100, 90, 80]
    assert {process: len(each) for process, each in kept.unpatched.items()} == {0: 3, 1: 1, 2: 1}


def test_code_that_never_holds_still_gives_a_cost_and_no_variant():
    pages = [Page(), Page(), Page(chain([True], repeat(False)))]
    kept = crossover.cross(pages, dict.fromkeys("ab"), SCHEDULE, Part([], 0, 1), 1)
    assert {(run.variant, run.cpu_ns) for run in kept.runs} == {(REFERENCE, 100)}
    assert kept.dropped > len(SCHEDULE)


def test_only_the_functions_that_lead_are_tested():
    def leaders(times):
        chance = random.Random(1)
        functions = {name: record.Function(name=name, file="a.js", line=1, column=1) for name in ("pays", "slow")}
        cells = [cell(chance, 0.001, times=times).model_copy(update={"round": number}) for number in range(4)]
        return list(study.leaders(Subtest(name="", cells=cells, functions=functions), 2))

    assert leaders(TIMES) == ["pays"]
    assert leaders(TIMES | {"slow": (60, 200)}) == ["slow"]


def test_samples_are_sorted_and_the_harness_is_never_a_users_function(tmp_path):
    origin, own = f"http://127.0.0.2:99/{'f' * 32}/", tmp_path / "script.js"
    scripts = [own, PAGE / "script.js"]
    files = Files(
        SimpleNamespace(content=Content(), address=lambda path: f"jitcost/{len(path.parts)}{path == own}-{path.name}"),
        scripts,
    )
    user, harness = (f"{origin}jitcost/{len(path.parts)}{path == own}-script.js" for path in scripts)
    names = [f"Ion: run ({user}:2:1)", f"Ion: run ({harness}:9:1)", f"Ion: f ({user} line 4 > eval:1:1)", "RegExp: x"]
    code = CodeMap(files.shortened([Blob(name, 16 * at, bytes(16)) for at, name in enumerate(names)]))
    native = SimpleNamespace(function_at={100: ("engine", 1), 101: ("engine", 2)}.get)
    page = SimpleNamespace(native=native, sampler=SimpleNamespace(period_ns=10))
    stretch = Stretch(90, [Sample(address) for address in (0, 16, 32, 48, 100, 101, 102)])
    counts = Places(Abilities(collector=frozenset({("engine", 1)})), {}).count(page, code, [stretch])
    once = ["run (script.js:2:1)", "harness", "f (script.js line 4 > eval:1:1)", "regexp", "collector", "runtime"]
    assert counts == dict.fromkeys([*once, "unnamed"], 1) | {"kernel": 2}


def test_the_source_ends_with_the_function():
    lines = ["// one", "function f() {", "  if (x) { y; }", "}", "function g() {}", "x" * 500 + "function h(){}"]
    assert source_of(Function("f", "", 2, 11), lines) == lines[1:4]
    assert source_of(Function("h", "", 6, 511), lines) == ["…" + lines[5][471:]]
