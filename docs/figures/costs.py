"""The figures of what mitigations cost."""

from benchmarks.rig import shown
from figures.studies import StoredStudy, stored
from figures.writing import (
    cpu_title,
    engine,
    markdown,
    microarchitecture,
    paragraphs,
    plot,
    session,
    source,
    table,
    text,
    where_measured,
)
from jitstats.kinds.costs import bars, published, tables
from jitstats.kinds.registry import report_of
from jitstats.render.drawing import Drawing, for_a_slide, styled
from jitstats.render.numbers import UNAVAILABLE, plus_minus
from jitstats.render.sections import without_details
from jitstats.stats.estimator import points_between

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
#: The arms of the ladder in the paper's order, without SSBD and with it.
_LADDER = ["none", "index", "index+object", "all-jit"]
_LADDER_UNDER_SSBD = ["ssbd", "index+ssbd", "index+object+ssbd", "all-jit+ssbd"]
#: The published figures of each step of that ladder, and of all three.
_PUBLISHED_STEPS = ["index", "object", "other_jit", "all_jit"]
#: The positions of the kernel's steps among micro's differences.
_PAGE_TABLE_SWITCH = 0
_PREDICTOR_BARRIER = 1
_REGISTER_WRITE = 2
_BY_DIFFERENCE = "the difference between two kinds of context switch"
_NEEDS_THE_KERNEL = "nothing, since only the kernel can set IBRS"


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
        rows.append([f"{_LABELS[arm]}, on Octane 2", *(_loss(study, arm) for study in studies)])
    of_richards = [plus_minus(study.arms["all-jit"]["subtests"]["Richards"]) for study in studies]
    rows.append([f"{_LABELS['all-jit']}, on Richards alone", *of_richards])
    header = ["Score loss, %", *(cpu_title(study.manifest.machine) for study in studies)]
    return paragraphs(table(header, rows), where_measured(*studies))


@text
def reenable() -> str:
    return session(stored("reenable"))


@text
def jetstream() -> str:
    study = stored("jetstream")
    arm = study.arms["all-jit"]
    rows = [[name, plus_minus(bounds)] for name, bounds in arm["subtests"].items()]
    rows.append(["geometric mean", _loss(study, "all-jit")])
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
        for arm in _arms_with_a_cost(study):
            rows.append([engine(study), arm, _loss(study, arm)])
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
        rows.append([engine(study), label, *(_loss(study, arm) for arm in _HARDENING)])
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


def _against(baseline: str, arm: str) -> dict[str, float]:
    """Returns the weights of an arm's contrast with a baseline, which may be the same arm."""
    if arm == baseline:
        return {arm: 0}
    return {arm: 1, baseline: -1}


def _ladder_row(label: str, study: StoredStudy, arms: list[str], baseline: str) -> list[str]:
    """Returns the points of the baseline's score that each step takes, and that all three take."""
    first, index, with_object, last = arms
    steps = [(first, index), (index, with_object), (with_object, last), (first, last)]
    cells = study.results.cell_table
    row = [label]
    for before, after in steps:
        points = points_between(cells, _against(baseline, before), _against(baseline, after))
        row.append(shown(points))
    return row


@text
def ladder_under_ssbd() -> str:
    study = stored("ladder-under-ssbd")
    cpus = published.read()["cpus"]
    design = microarchitecture(study.manifest.machine)
    [same_design] = [cpu for cpu in cpus if cpu["name"] == design]
    ranges = []
    for step in _PUBLISHED_STEPS:
        points = [float(cpu[step]) for cpu in cpus]
        ranges.append(f"{min(points)} to {max(points)}")
    rows = [
        _ladder_row("SSBD off", study, _LADDER, "none"),
        _ladder_row("SSBD on, against the score without it", study, _LADDER_UNDER_SSBD, "none"),
        _ladder_row("SSBD on, against the score with it", study, _LADDER_UNDER_SSBD, "ssbd"),
        [f"the paper, {design}", *(str(same_design[step]) for step in _PUBLISHED_STEPS)],
        [f"the paper, range over its {len(cpus)} CPUs", *ranges],
    ]
    header = ["Points of score loss added by", "index masking", "object guards"]
    header += ["the other three", "all five"]
    return paragraphs(table(header, rows), source(study))


@text
def quick() -> str:
    return session(stored("quick"))


@text
def stored_report() -> str:
    study = stored("quick")
    sections = report_of(study.results).terminal_sections()
    return session(study, sections, f"npm run report -- results/{study.name}")


@text
def chosen_arms() -> str:
    return session(stored("chosen-arms"))


@text
def another_engine() -> str:
    return session(stored("spidermonkey"))


@text
def own_code() -> str:
    return session(stored("own-code"))


@text
def any_command() -> str:
    return session(stored("any-command"))


@text
def guest() -> str:
    return session(stored("guest"))


@text
def patch() -> str:
    study = stored("patch")
    report = report_of(study.results)
    sections = without_details(report.terminal_sections())
    return session(study, [*sections, report.summary["verdict"]["sentence"]])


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
        [
            "3",
            "syscall and sysret",
            "83 for syscall, 55 for sysret",
            _cycles("getppid"),
            "a whole getppid call",
        ],
        ["3", "a switch of page tables", "191 to 206, on Intel", page_tables, _BY_DIFFERENCE],
        [
            "4",
            "verw",
            "458 to 610, on Intel",
            _cycles("verw"),
            "the instruction alone; it clears buffers only on CPUs that need it",
        ],
        ["5", "an indirect branch", "23", _cycles("indirect-call"), "a call and its return"],
        [
            "5",
            "an indirect branch with IBRS",
            "19 more than without",
            UNAVAILABLE,
            _NEEDS_THE_KERNEL,
        ],
        ["5", "a retpoline", "13 more than a plain branch", _cycles("retpoline"), "the whole call"],
        [
            "5",
            "AMD's retpoline",
            "18 more than a plain branch",
            _cycles("lfence-retpoline"),
            "the whole call",
        ],
        ["6", "a predictor barrier (IBPB)", "800", _step(_PREDICTOR_BARRIER), _BY_DIFFERENCE],
        ["7", "filling the return stack", "94", _cycles("return-stack-fill"), "filling 32 entries"],
        ["8", "lfence", "30", _cycles("lfence"), "the instruction alone"],
        [
            "9",
            "branch training that survives a system call",
            "none seen",
            "see the last table of this section",
            "training in user mode, and testing in user mode",
        ],
        [
            "10",
            "branch training that survives with IBRS",
            "none seen",
            UNAVAILABLE,
            _NEEDS_THE_KERNEL,
        ],
        ["", "a write of the speculation-control register", "", register, _BY_DIFFERENCE],
    ]
    header = [
        "The paper's table",
        "Operation",
        "Published, core cycles",
        "jitcost, TSC cycles",
        "What jitcost times",
    ]
    return paragraphs(table(header, rows, range(0)), source(stored("micro")))


@text
def micro() -> str:
    return markdown(tables.value_tables(stored("micro").summary)[0])


@text
def predictor() -> str:
    return markdown(tables.predictor(stored("micro").summary))
