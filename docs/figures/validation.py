"""The figures that show how fast and how trustworthy the method is."""

from datetime import datetime
from statistics import fmean

from benchmarks import speed
from figures.studies import StoredStudy, stored
from figures.writing import (
    arms_with_a_cost,
    benchmark_source,
    core_state,
    cpu_title,
    engine,
    loss_cell,
    markdown,
    paragraphs,
    source,
    table,
    text,
)

#: Runs of the README's command, in the order of their time.
_REPEATS = ["firefox-again-1", "firefox-again-2", "firefox-again-3"]


def _free_share(study: StoredStudy) -> str:
    share = study.summary["core"]["own_pct_of_all_time"]
    return "unknown" if share is None else f"{share:.0f}%"


def _finding(name: str, position: int) -> str:
    """Returns one of a benchmark's tables, counted in the order in which it prints them."""
    return markdown(stored(name).benchmark.findings[position].table)


def _time_row(study: StoredStudy, whole_runs: StoredStudy) -> list[str]:
    """Returns a study's time, also in the whole runs of Octane that its machine does meanwhile."""
    summary = study.summary
    seconds = summary["seconds"]
    assert seconds
    return [
        summary["workload"]["name"],
        cpu_title(study.manifest.machine),
        str(len(study.arms)),
        _free_share(study),
        str(summary["rounds"]),
        summary["stopped"],
        f"{seconds:.0f}",
        f"{seconds / speed.whole_run_seconds(whole_runs.results):.1f}",
    ]


@text
def time_to_a_point() -> str:
    rows = [_time_row(stored(name), stored("whole-runs")) for name in ["firefox", "speedometer"]]
    rows += [_time_row(stored(name), stored("whole-runs-again")) for name in _REPEATS]
    header = ["Suite", "CPU", "Arms", "Core free", "Rounds", "Stopped on", "Seconds"]
    header.append("Time in whole Octane runs")
    return table(header, rows, range(2, len(header)))


@text
def repeated_studies() -> str:
    repeats = [stored(name) for name in _REPEATS]
    ignoring = stored("firefox-ignore")
    arms = arms_with_a_cost(repeats[0])
    rows = []
    for study in [*repeats, ignoring]:
        began = datetime.fromisoformat(study.manifest.created)
        row = [f"{began:%H:%M}", core_state(study), _free_share(study)]
        rows.append([*row, *(loss_cell(study, arm) for arm in arms)])
    header = ["Start time", "State of the core", "Core free", *arms]
    scatter = speed.scatter([study.results for study in repeats]).table
    ratios = ", ".join(f"{row[-2]} for `{row[0]}`" for row in scatter.rows)
    sentence = (
        "If the intervals are right, the scatter between runs divided by the scatter that they "
        f"predict is about 1. Over the first {len(repeats)} runs, that ratio is {ratios}."
    )
    return paragraphs(table(header, rows), source(repeats[0], ignoring), sentence)


@text
def injected_work() -> str:
    return _finding("bias", 0)


@text
def disturbances() -> str:
    return _finding("bias", 1)


@text
def identical_arms() -> str:
    return paragraphs(_finding("bias", 2), benchmark_source(stored("bias"), "paired"))


@text
def pooled_coverage() -> str:
    return _finding("pooling", 0)


@text
def pooled_time() -> str:
    return _finding("pooling", 1)


@text
def dropped_guards() -> str:
    return _finding("dropped-guards", 0)


@text
def guards_against_itself() -> str:
    benchmark = stored("dropped-guards")
    runs = benchmark.benchmark.findings[1]
    passes = table(runs.header[:2], [row[:2] for row in runs.rows])
    return paragraphs(passes, benchmark_source(benchmark))


@text
def ssbd_prediction() -> str:
    """Sums up how well the trace's statistics predict the cost of SSBD."""
    by_subtest, correlations = stored("ssbd-loads").benchmark.findings
    rank_correlation = {row[0]: row[1] for row in correlations.rows}
    errors = []
    for row in by_subtest.rows:
        measured = float(row[1].split()[0])
        errors.append(abs(float(row[-1]) - measured))
    study = StoredStudy("ssbd-loads", "ssbd")
    return (
        "The model also predicts each subtest's total loss under SSBD. That was checked on "
        f"Octane's {len(errors)} subtests, in {engine(study)} "
        f"on {cpu_title(study.manifest.machine)}. "
        f"The prediction is off by {fmean(errors):.0f} points on average, "
        f"and by {max(errors):.0f} at worst. Its rank correlation with the measured loss is "
        f"{rank_correlation['loss on the ideal core, %']}. "
        "Simply counting the loads that SSBD delays gives a rank correlation of "
        f"{rank_correlation['delayed loads per 1,000 instructions']}."
    )


@text
def ssbd_by_subtest() -> str:
    return _finding("ssbd-loads", 0)


@text
def ssbd_correlations() -> str:
    return paragraphs(_finding("ssbd-loads", 1), benchmark_source(stored("ssbd-loads"), "ssbd"))
