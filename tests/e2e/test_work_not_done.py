"""Work that later calls do not do gets no figure, and code that only compiles at first does."""

from contextlib import contextmanager

import pytest

from helpers import trials
from jitcost.core.errors import BadInput
from jitcost.setup import node_modules
from jitcost.workloads import fixed_time, trial

USUAL_BATCHES = trial._BATCHES
ONLY_AT_FIRST = r"times as much work in its first call.*Make fresh input.*into setup\(\)"
SORT = """let seed = 1;
const given = Array.from({ length: 1500 }, () => ({ key: (seed = (seed * 48271) % 2147483647) }));
function run() {
  const rows = ROWS;
  for (let i = 1; i < rows.length; i++) {
    const row = rows[i];
    let j = i - 1;
    for (; j >= 0 && rows[j].key > row.key; j--) rows[j + 1] = rows[j];
    rows[j + 1] = row;
  }
  return rows[0].key;
}"""
SORT_IN_PLACE = SORT.replace("ROWS", "given")
MEMO = """const memo = new Map();
const work = () => new Int32Array(3e6).map((_, i) => (i * 7) % 3e6).length;
export function lookUp(key) {
  if (!memo.has(key)) memo.set(key, work());
  return memo.get(key);
}"""
CACHED = """import { lookUp } from "./lib/memo.js";
export const run = () => lookUp(JSON.stringify({ input: "doc" }));"""
#: Its first call takes some 100,000 times as long as later ones, all of it in the compilers.
COMPILES = f"""const list = Array.from({{ length: 2000 }}, (_, i) => `w${{i * 7919}}`);
const words = new RegExp(list.join("|"));
function large(k) {{
  if (k < 2) return Math.sin(k);
  {"".join(f"if ((k = (k * {i}) % 977) === {i}.5) return [k];" for i in range(10_000))}
}}
const run = () => large(Math.random()) + words.test(`w${{Math.random()}}`);"""
PAGE = """<!doctype html><p id="state"></p><p id="total"></p><script>
let isPending = false, calls = 0;
const nextFrame = requestAnimationFrame;
function draw() {
  let sum = 0;
  for (let i = 0; i < 300000; i++) sum += Math.sqrt(i);
  total.textContent = sum;
}
function run() {
  state.textContent = calls++;
  NOW
  if (isPending) return;
  isPending = true;
  nextFrame(() => { isPending = false; LATER });
}</script>"""


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """Launches an engine, and gives a function that tries a workload in it."""
    monkeypatch.setattr(trial, "_BATCHES", 8)

    @contextmanager
    def launched(browser):
        with trials.launched(browser) as session:

            def tried(name, source, *, cold=False):
                (tmp_path / name).write_text(source)
                return trials.tried(session, tmp_path / name, cold=cold)

            yield tried

    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "memo.js").write_text(MEMO)
    return launched


@pytest.mark.parametrize("browser", ["node", "spidermonkey"])
def test_only_a_first_call_that_works_is_refused(engine, browser):
    with engine(browser) as tried:
        with pytest.raises(BadInput, match=ONLY_AT_FIRST):
            tried("cached.mjs", CACHED)
        with pytest.raises(BadInput, match=ONLY_AT_FIRST):
            tried("sort-in-place.js", SORT_IN_PLACE)
        assert not tried("sort-fresh.js", SORT.replace("ROWS", "given.slice()")).warnings
        assert not tried("compiles.js", COMPILES).warnings


def test_a_real_library_runs_and_so_does_a_first_call_that_is_the_one_to_be_measured(
    engine, tmp_path
):
    (tmp_path / "acorn.mjs").write_bytes(
        (node_modules.package("acorn") / "dist" / "acorn.mjs").read_bytes()
    )
    parses = """import { parse } from "./acorn.mjs";
        export const run = () => parse("1 + 1", { ecmaVersion: 2022 });"""
    with engine("node") as tried:
        assert not tried("parses.mjs", parses).warnings
        assert not tried("sort-in-place.js", SORT_IN_PLACE, cold=True).warnings


def test_work_for_a_fixed_time_is_told_from_time_stamps_without_any_timing(engine, monkeypatch):
    monkeypatch.setattr(fixed_time, "follows_the_clock", lambda page, usual: False)
    spins = (
        "function run() { for (const end = performance.now() + 20; performance.now() < end; ); }"
    )
    stamps = "const run = () => Array.from({ length: 999 }, () => Date.now());"
    with engine("spidermonkey") as tried:
        with pytest.raises(BadInput, match="works for a fixed time"):
            tried("fixed-time.js", spins)
        assert not tried("stamps.js", stamps).warnings


def test_a_function_that_nothing_calls_makes_the_result_unfit(engine):
    with engine("spidermonkey") as tried:
        workload = tried(
            "top.js",
            "function bench() {}\nlet cells = []; while (cells.length < 50000) cells.push(1);",
        )
    [warning] = workload.warnings
    assert (warning.code, warning.values["name"], warning.unfit) == ("never_called", "bench", True)


def test_work_that_grows_and_a_second_entry_point_are_refused(engine, monkeypatch):
    monkeypatch.setattr(trial, "_BATCHES", USUAL_BATCHES)  # Growth takes time to show.
    grows = """const seen = [];
        function run() { seen.push(Math.random()); return seen.reduce((a, b) => a + b); }"""
    with engine("node") as tried:
        with pytest.raises(BadInput, match="keeps getting slower"):
            tried("grows.js", grows)
        with pytest.raises(BadInput, match="only one can be measured"):
            tried("both.js", f"{SORT_IN_PLACE} class Benchmark {{ runIteration() {{}} }}")


@pytest.mark.parametrize("browser", ["firefox", "chromium"])
def test_a_page_has_to_do_its_work_in_every_call(engine, browser):
    with engine(browser) as tried:
        with pytest.raises(BadInput, match=ONLY_AT_FIRST):
            tried("sorts.html", f"<!doctype html><script>{SORT_IN_PLACE}</script>")
        with pytest.raises(BadInput, match="continues after the call has returned"):
            tried("defers.html", PAGE.replace("NOW", "").replace("LATER", "draw();"))
        assert not tried("draws.html", PAGE.replace("NOW", "draw();").replace("LATER", "")).notes
