"""The figures of what mitigations cost, and of how well that is measured."""

import math

import jitstats
from benchmarks import agreement, speed
from benchmarks.rig import shown
from figures.studies import Stored, stored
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
from jitstats.kinds.costs import bars, tables
from jitstats.kinds.costs import published as _published
from jitstats.kinds.guards import tables as _guard_tables
from jitstats.render.drawing import Drawing, styled
from jitstats.render.numbers import plus_minus, tenths

_SUITES = {"firefox": "Octane 2", "speedometer": "Speedometer 3.1", "jetstream": "JetStream 3"}
_LABELS = {
    "index": "index masking",
    "index+object": "that and object guards",
    "all-jit": "all five JIT mitigations",
    "all-jit+ssbd": "those and SSBD",
    "control": "nothing, as a control",
}
_JETSTREAM_TESTS = 77
_HARDENING = ["wasm-bounds", "jitless", "write-protect", "control"]


def _loss(study: Stored, arm: str) -> str:
    return plus_minus(study.arms[arm]["score_loss_pct"]) if arm in study.arms else "–"


def _suites() -> str:
    studies = [stored(name) for name in _SUITES]
    arms = [name for name in studies[0].arms if name != "none"]
    rows = [[_LABELS[arm], *(_loss(each, arm) for each in studies)] for arm in arms]
    jetstream = stored("jetstream").summary
    ran = len(jetstream["workload"]["subtests"])
    titles = _SUITES | {"jetstream": f"JetStream 3, {ran} of {_JETSTREAM_TESTS} tests"}
    losses = table(["Score loss, % (± is the 95% interval)", *titles.values()], rows)
    if any("all of its iterations" in note for note in jetstream["notes"]):
        return losses
    return paragraphs(
        losses,
        "The JetStream column is from an early stretch of each test, and is not its score Average.",
    )


@text
def headline() -> str:
    study = stored("firefox")
    return paragraphs(
        _suites(), f"That is {engine(study)} on {machine(study)}. A dash was not measured."
    )


@text
def suites() -> str:
    return paragraphs(_suites(), source(*map(stored, _SUITES)))


@plot
def loss() -> Drawing | None:
    with styled():
        return bars.of_study(stored("firefox").summary)


@text
def subtests() -> str:
    return markdown(
        next(
            each
            for each in tables.study_tables(stored("firefox").summary)
            if "subtest" in each.header
        )
    )


@text
def engines() -> str:
    studies = [stored("spidermonkey"), stored("node"), stored("chromium")]
    rows = [
        [engine(each), arm, _loss(each, arm)]
        for each in studies
        for arm in each.arms
        if arm != "none"
    ]
    return paragraphs(
        table(["Octane 2", "Arm", "Score loss, %"], rows, range(2, 3)), source(*studies)
    )


@text
def hardening() -> str:
    rows, studies = [], []
    for browser in ("firefox", "chromium"):
        for work, words in (("wasm", "wasm"), ("js", "JavaScript")):
            for suffix, run in (("", "warm"), ("-cold", "first run")):
                studies.append(study := stored(f"{browser}-{work}{suffix}"))
                is_rough = ", rough" if study.summary["rough"] else ""
                rows.append(
                    [
                        engine(study),
                        f"{words}, {run}{is_rough}",
                        *(_loss(study, arm) for arm in _HARDENING),
                    ]
                )
    return paragraphs(
        table(["Score loss, %", "Work", *_HARDENING], rows, range(2, 99)), source(*studies)
    )


@text
def site_isolation() -> str:
    study = stored("site-isolation")
    isolated = study.arms["site-isolation"]
    [memory] = [rise for name, rise in isolated["overhead_pct"].items() if "memory" in name]
    said = (
        f"By the CPU time of the whole browser, the score loss is {plus_minus(isolated['score_loss_pct'])}%. "
        f"Its memory rises by {plus_minus(memory)}%."
    )
    return paragraphs(said, source(study))


@text
def time_to_a_point() -> str:
    whole, rows = stored("whole-runs"), []
    for name, title in _SUITES.items():
        study = stored(name)
        counts = [
            len(study.summary["workload"]["subtests"]),
            len(study.arms),
            study.summary["rounds"],
            study.seconds,
        ]
        rows.append(
            [
                title,
                *map(str, counts),
                study.summary["stopped"],
                f"{study.summary['off_thread_pct']:.0f}%",
            ]
        )
    header = [
        "Suite",
        "Subtests",
        "Arms",
        "Rounds",
        "Seconds",
        "Stopped on",
        "Work on other threads",
    ]
    one_run = speed.whole_run_seconds(whole.results)
    said = (
        f"One whole run of Octane, without its browser's launch, takes {one_run:.0f} s, so the study of Octane took as "
        f"long as {stored('firefox').seconds / one_run:.1f} of them."
    )
    return paragraphs(table(header, rows), said, source(whole))


@text
def paper() -> str:
    study = stored("paper")
    two, official = (jitstats.load(study.folder / name) for name in ("two-arms-all-jit", "latency"))
    varied = {name: jitstats.load(study.folder / name) for name in agreement.VARIATIONS}
    own, changes = (
        two.score_loss("all-jit"),
        agreement.towards_paper(two, varied, official, "all-jit"),
    )
    known = [each for each in changes.values() if each]
    assert own and len(known) == len(changes)
    [published] = [
        float(each["all_jit"]) for each in _published.read()["cpus"] if each["name"] == "Zen 3"
    ]
    added, width = (
        sum(each.estimate for each in known),
        math.hypot(*(each.half_width for each in [own, *known])),
    )
    rounds = {words: str(varied[name].rounds) for name, words in agreement.VARIATIONS.items()}
    rounds["the two latency scores"] = str(official.rounds)
    rows = [
        ["jitcost, two arms", shown(own), str(two.rounds)],
        *(
            [f"with {words}", shown(change), rounds.get(words, "")]
            for words, change in changes.items()
        ),
        [
            "the sum, if they add and their errors are independent",
            f"{own.estimate + added:.1f} ±{width:.1f}",
            "",
        ],
        ["published for Zen 3", f"{published}", ""],
        ["what remains", f"{tenths(published - own.estimate - added)} ±{width:.1f}", ""],
    ]
    part = Stored("paper", "two-arms-all-jit")
    return paragraphs(
        table(["Score loss of all-jit on Octane 2", "Points", "Rounds"], rows), source(part)
    )


@text
def quick() -> str:
    return session(stored("quick"))


@text
def patch() -> str:
    return session(stored("patch"))


@text
def lost_guards() -> str:
    study = stored("lost-guards")
    return session(
        study, [*_guard_tables.tables(study.printed), _guard_tables.answer(study.printed)]
    )


def _cycles(name: str) -> str:
    """Returns what one of micro's loops takes with no mitigation."""
    cycles = stored("micro").arms["none"]["other_metrics"]["tsc_cycles"]
    assert cycles
    return plus_minus(cycles["intervals"][name])


def _step(index: int) -> str:
    found = stored("micro").summary["differences"][index]
    return (
        plus_minus(found["tsc_cycles"])
        if found["tsc_cycles"]
        else f"unavailable. {found['unavailable']}"
    )


@text
def paper_tables() -> str:
    """The published figures are the core cycles of Zen 3, or where that has none, the range over the other CPUs."""
    rows = [
        ["3", "syscall and sysret", "83 + 55", _cycles("getppid"), "all of getppid"],
        ["3", "a switch of page tables", "191 to 206, on Intel", _step(0), "by difference"],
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
        ["6", "a predictor barrier (IBPB)", "800", _step(1), "by difference"],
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
        ["", "a write of the speculation-control register", "", _step(2), "by difference"],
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
