"""The figures of what mitigations cost, and of how well that is measured."""

import math
from datetime import datetime
from itertools import product

import jitstats
from benchmarks import agreement, speed
from benchmarks.rig import shown
from figures.studies import StoredStudy, stored
from figures.writing import (
    engine,
    machine,
    markdown,
    paragraphs,
    plot,
    session,
    source,
    table,
    text,
)
from jitstats.kinds.costs import bars, published, tables
from jitstats.kinds.registry import report_of
from jitstats.render.drawing import Drawing, for_a_slide, styled
from jitstats.render.numbers import plus_minus, tenths

_SUITES = {"firefox": "Octane 2", "speedometer": "Speedometer 3.1"}
_LABELS = {
    "index": "index masking",
    "index+object": "index masking + object guards",
    "all-jit": "all five JIT mitigations",
    "all-jit+ssbd": "all five JIT mitigations + SSBD",
    "control": "control (the baseline again)",
}
_JETSTREAM_TESTS = 77
#: Runs of the README's command, in the order of their time.
_REPEATS = ["firefox-again-1", "firefox-again-2", "firefox"]
_CORE_STATES = {
    "own": "a core of its own",
    "shared": "a shared core",
    "unknown": "a core that may have been shared",
}
_HARDENING = ["wasm-bounds", "jitless", "write-protect", "control"]
#: The rows of the table of hardening, by the parts of their studies' names.
_HARDENED_WORK = {"wasm": "wasm", "js": "JavaScript"}
_HARDENED_RUNS = {"": "warm", "-cold": "first run"}
#: The positions of the kernel's steps among micro's differences.
_PAGE_TABLE_SWITCH = 0
_PREDICTOR_BARRIER = 1
_REGISTER_WRITE = 2


def _loss(study: StoredStudy, arm: str) -> str:
    if arm not in study.arms:
        return "–"
    return plus_minus(study.arms[arm]["score_loss_pct"])


def _arms_with_a_cost(study: StoredStudy) -> list[str]:
    return [name for name in study.arms if name != "none"]


def _suites() -> str:
    studies = [stored(name) for name in _SUITES]
    rows = []
    for arm in _arms_with_a_cost(studies[0]):
        rows.append([_LABELS[arm], *(_loss(study, arm) for study in studies)])
    return table(["Score loss, % (± is the 95% interval)", *_SUITES.values()], rows)


def _core_of(study: StoredStudy) -> str:
    return _CORE_STATES[study.summary["core"]["state"]]


def _where_each_suite_ran() -> str:
    sentences = []
    for name, title in _SUITES.items():
        study = stored(name)
        sentences.append(
            f"{title} ran in {engine(study)} on {machine(study)}, with {_core_of(study)}."
        )
    return "\n".join(sentences)


@text
def headline() -> str:
    return paragraphs(_suites(), f"{_where_each_suite_ran()} A dash was not measured.")


@text
def jetstream() -> str:
    study = stored("jetstream")
    ran = len(study.summary["workload"]["subtests"])
    sentence = (
        f"On {ran} of JetStream 3's {_JETSTREAM_TESTS} tests, all five JIT mitigations cost "
        f"{_loss(study, 'all-jit')}%, on {_core_of(study)}."
    )
    if not any("all of its iterations" in note for note in study.summary["notes"]):
        sentence += " That is from an early stretch of each test, and is not its score Average."
    return paragraphs(sentence, source(study))


@text
def suites() -> str:
    return paragraphs(_suites(), _where_each_suite_ran(), source(*map(stored, _SUITES)))


@plot
def loss() -> Drawing | None:
    with styled():
        drawn = bars.of_study(stored("firefox").summary)
    return for_a_slide(drawn) if drawn else None


@text
def subtests() -> str:
    all_tables = tables.study_tables(stored("firefox").summary)
    by_subtest = next(candidate for candidate in all_tables if "subtest" in candidate.header)
    return markdown(by_subtest)


@text
def engines() -> str:
    studies = [stored("spidermonkey"), stored("node"), stored("chromium")]
    rows = []
    for study in studies:
        for arm in _arms_with_a_cost(study):
            rows.append([engine(study), arm, _loss(study, arm)])
    losses = table(["Octane 2", "Arm", "Score loss, %"], rows, range(2, 3))
    return paragraphs(losses, source(*studies))


@text
def hardening() -> str:
    studies = []
    rows = []
    for browser, work, run in product(["firefox", "chromium"], _HARDENED_WORK, _HARDENED_RUNS):
        study = stored(f"{browser}-{work}{run}")
        studies.append(study)
        label = f"{_HARDENED_WORK[work]}, {_HARDENED_RUNS[run]}"
        if study.summary["rough"]:
            label += ", rough"
        rows.append([engine(study), label, *(_loss(study, arm) for arm in _HARDENING)])
    header = ["Score loss, %", "Work", *_HARDENING]
    return paragraphs(table(header, rows, range(2, len(header))), source(*studies))


@text
def site_isolation() -> str:
    study = stored("site-isolation")
    isolated = study.arms["site-isolation"]
    [memory] = [rise for name, rise in isolated["overhead_pct"].items() if "memory" in name]
    sentences = (
        "By the CPU time of the whole browser, the score loss is "
        f"{plus_minus(isolated['score_loss_pct'])}%. Its memory rises by {plus_minus(memory)}%."
    )
    return paragraphs(sentences, source(study))


def _free_share(study: StoredStudy) -> str:
    share = study.summary["core"]["own_pct_of_all_time"]
    return "unknown" if share is None else f"{share:.0f}%"


@text
def time_to_a_point() -> str:
    whole_runs = stored("whole-runs")
    one_run = speed.whole_run_seconds(whole_runs.results)
    header = ["Suite", "Arms", "Core free", "Rounds", "Seconds", "Stopped on"]
    studies = [stored(name) for name in [*_REPEATS, "speedometer"]]
    rows = []
    for study in studies:
        summary = study.summary
        row = [summary["workload"]["name"], str(len(study.arms)), _free_share(study)]
        row += [str(summary["rounds"]), f"{summary['seconds']:.0f}", summary["stopped"]]
        rows.append(row)
    sentence = (
        "For scale, one whole run of Octane, without its browser's launch, takes "
        f"{one_run:.0f} s on {machine(whole_runs)}."
    )
    return paragraphs(table(header, rows), source(studies[0], studies[-1]), sentence)


@text
def repeated_studies() -> str:
    repeats = [stored(name) for name in _REPEATS]
    ignoring = stored("firefox-ignore")
    arms = _arms_with_a_cost(repeats[0])
    rows = []
    for study in [*repeats, ignoring]:
        began = datetime.fromisoformat(study.results.manifest.created)
        row = [f"{began:%H:%M}", study.summary["core"]["state"], _free_share(study)]
        rows.append([*row, *(_loss(study, arm) for arm in arms)])
    header = ["Began", "State of the core", "Core free", *arms]
    scatter = speed.scatter([study.results for study in repeats]).table
    ratios = ", ".join(f"{row[-2]} for `{row[0]}`" for row in scatter.rows)
    sentence = (
        f"Over the first {len(repeats)} runs, the scatter as a multiple of what the intervals "
        f"claim is {ratios}."
    )
    return paragraphs(table(header, rows), sentence, source(repeats[0], ignoring))


def _published_for_zen_3() -> float:
    [zen_3] = [cpu for cpu in published.read()["cpus"] if cpu["name"] == "Zen 3"]
    return float(zen_3["all_jit"])


@text
def paper() -> str:
    folder = stored("paper").folder
    two_arms = jitstats.load(folder / "two-arms-all-jit")
    official = jitstats.load(folder / "latency")
    varied = {name: jitstats.load(folder / name) for name in agreement.VARIATIONS}
    measured = two_arms.score_loss("all-jit")
    assert measured
    changes = agreement.towards_paper(two_arms, varied, official, "all-jit")
    rounds = {words: str(varied[name].rounds) for name, words in agreement.VARIATIONS.items()}
    rounds["the two latency scores"] = str(official.rounds)

    rows = [["jitcost, two arms", shown(measured), str(two_arms.rounds)]]
    terms = [measured]
    for words, change in changes.items():
        assert change, words
        terms.append(change)
        rows.append([f"with {words}", shown(change), rounds.get(words, "")])
    total = sum(term.estimate for term in terms)
    # Independent errors add in quadrature.
    margin = f"±{math.hypot(*(term.half_width for term in terms)):.1f}"
    in_paper = _published_for_zen_3()
    rows += [
        ["the sum, if they add and their errors are independent", f"{total:.1f} {margin}", ""],
        ["published for Zen 3", f"{in_paper}", ""],
        ["what remains", f"{tenths(in_paper - total)} {margin}", ""],
    ]
    steps = table(["Score loss of all-jit on Octane 2", "Points", "Rounds"], rows)
    return paragraphs(steps, source(StoredStudy("paper", "two-arms-all-jit")))


@text
def quick() -> str:
    return session(stored("quick"))


@text
def stored_report() -> str:
    study = stored("quick")
    sections = report_of(study.results).terminal_sections()
    return session(study, sections, f"npm run report -- results/{study.name}")


@text
def patch() -> str:
    return session(stored("patch"))


def _cycles(name: str) -> str:
    """Returns what one of micro's loops takes with no mitigation."""
    cycles = stored("micro").arms["none"]["other_metrics"]["tsc_cycles"]
    assert cycles
    return plus_minus(cycles["intervals"][name])


def _step(position: int) -> str:
    """Returns what one of the kernel's steps takes, as micro finds it by difference."""
    difference = stored("micro").summary["differences"][position]
    if not difference["tsc_cycles"]:
        return f"unavailable. {difference['unavailable']}"
    return plus_minus(difference["tsc_cycles"])


@text
def paper_tables() -> str:
    """Sets micro's figures beside the published ones.

    Those are the core cycles of Zen 3, or where that has none, the range over the other CPUs.
    """
    page_tables = _step(_PAGE_TABLE_SWITCH)
    register = _step(_REGISTER_WRITE)
    rows = [
        ["3", "syscall and sysret", "83 + 55", _cycles("getppid"), "all of getppid"],
        ["3", "a switch of page tables", "191 to 206, on Intel", page_tables, "by difference"],
        [
            "4",
            "verw",
            "458 to 610, on Intel",
            _cycles("verw"),
            "it clears buffers only where a CPU needs that",
        ],
        ["5", "an indirect branch", "23", _cycles("indirect-call"), "a call with its return"],
        ["5", "with IBRS", "+19", "none", "only the kernel can set IBRS"],
        ["5", "a retpoline", "+13", _cycles("retpoline"), "all of the call"],
        ["5", "AMD's retpoline", "+18", _cycles("lfence-retpoline"), "all of the call"],
        ["6", "a predictor barrier (IBPB)", "800", _step(_PREDICTOR_BARRIER), "by difference"],
        ["7", "filling the return stack", "94", _cycles("return-stack-fill"), "32 entries"],
        ["8", "lfence", "30", _cycles("lfence"), ""],
        [
            "9",
            "training across a system call",
            "none seen",
            "see below",
            "from user mode to user mode",
        ],
        ["10", "the same with IBRS", "none seen", "none", "only the kernel can set IBRS"],
        ["", "a write of the speculation-control register", "", register, "by difference"],
    ]
    header = [
        "Table",
        "Step",
        "Published, core cycles",
        "jitcost, TSC cycles",
        "jitcost's figure is",
    ]
    return paragraphs(table(header, rows, range(0)), source(stored("micro")))


@text
def micro() -> str:
    return markdown(tables.value_tables(stored("micro").summary)[0])


@text
def predictor() -> str:
    return markdown(tables.predictor(stored("micro").summary))
