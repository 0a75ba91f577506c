"""The figures of what mitigations cost."""

from figures.studies import stored
from figures.writing import (
    arms_with_a_cost,
    cpu_title,
    engine,
    loss_cell,
    markdown,
    paragraphs,
    plot,
    source,
    table,
    text,
    where_measured,
)
from jitstats.kinds.costs import bars, tables
from jitstats.render.drawing import Drawing, for_a_slide, styled
from jitstats.render.numbers import plus_minus

_SUITES = {"firefox": "Octane 2", "speedometer": "Speedometer 3.1"}
_LABELS = {
    "index": "index masking",
    "index+object": "index masking + object guards",
    "all-jit": "all five JIT mitigations",
    "all-jit+ssbd": "all five JIT mitigations + SSBD",
    "control": "control (the baseline again)",
}
_HARDENING = ["wasm-bounds", "jitless", "no-optimizer", "write-protect", "control"]
#: The rows of the table of hardening, by their studies.
_HARDENED_WORK = {
    "firefox-wasm": "wasm, after warm-up",
    "firefox-js": "JavaScript, after warm-up",
    "firefox-js-cold": "JavaScript, first iteration",
    "chromium-wasm": "wasm, after warm-up",
    "chromium-js": "JavaScript, after warm-up",
}


def _suites() -> str:
    studies = [stored(name) for name in _SUITES]
    rows = []
    for arm in arms_with_a_cost(studies[0]):
        rows.append([_LABELS[arm], *(loss_cell(study, arm) for study in studies)])
    return table(["Score loss, % (± is the 95% interval)", *_SUITES.values()], rows)


@text
def headline() -> str:
    lines = [f"- {title}: {where_measured(stored(name))}" for name, title in _SUITES.items()]
    return paragraphs(_suites(), "A dash means not measured.", "\n".join(lines))


@text
def suites() -> str:
    return paragraphs(_suites(), source(*map(stored, _SUITES)))


@text
def by_cpu() -> str:
    studies = [stored("firefox"), stored("firefox-again-1")]
    rows = []
    for arm in ["all-jit", "all-jit+ssbd"]:
        rows.append([f"{_LABELS[arm]}, on Octane 2", *(loss_cell(study, arm) for study in studies)])
    of_richards = [plus_minus(study.arms["all-jit"]["subtests"]["Richards"]) for study in studies]
    rows.append([f"{_LABELS['all-jit']}, on Richards alone", *of_richards])
    header = ["Score loss, %", *(cpu_title(study.manifest.machine) for study in studies)]
    return paragraphs(table(header, rows), where_measured(*studies))


@text
def jetstream() -> str:
    study = stored("jetstream")
    arm = study.arms["all-jit"]
    rows = [[name, plus_minus(bounds)] for name, bounds in arm["subtests"].items()]
    rows.append(["geometric mean", loss_cell(study, "all-jit")])
    header = ["JetStream 3 test", "Score loss with all five JIT mitigations, %"]
    return paragraphs(table(header, rows), source(study))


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
        for arm in arms_with_a_cost(study):
            rows.append([engine(study), arm, loss_cell(study, arm)])
    losses = table(["Engine", "Arm", "Score loss on Octane 2, %"], rows, range(2, 3))
    return paragraphs(losses, source(*studies))


@text
def hardening() -> str:
    studies = [stored(name) for name in _HARDENED_WORK]
    rows = []
    for study in studies:
        label = _HARDENED_WORK[study.name]
        if study.summary["rough"]:
            label += " (rough)"
        rows.append([engine(study), label, *(loss_cell(study, arm) for arm in _HARDENING)])
    header = ["Engine", "Workload", *_HARDENING]
    return paragraphs(table(header, rows, range(2, len(header))), source(*studies))


@text
def site_isolation() -> str:
    study = stored("site-isolation")
    isolated = study.arms["site-isolation"]
    [memory] = [rise for name, rise in isolated["overhead_pct"].items() if "memory" in name]
    sentences = (
        "Measured by the CPU time of the whole browser, the score loss is "
        f"{plus_minus(isolated['score_loss_pct'])}%. "
        f"The browser uses {plus_minus(memory)}% more memory."
    )
    return paragraphs(sentences, source(study))
