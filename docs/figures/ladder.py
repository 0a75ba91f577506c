"""The ladder of JIT mitigations with and without SSBD, beside the published one."""

from benchmarks.rig import shown
from figures.studies import StoredStudy, stored
from figures.writing import (
    microarchitecture,
    paragraphs,
    source,
    table,
    text,
)
from jitstats.kinds.costs import published
from jitstats.stats.estimator import points_between

#: The arms of the ladder in the paper's order, without SSBD and with it.
_LADDER = ["none", "index", "index+object", "all-jit"]
_LADDER_UNDER_SSBD = ["ssbd", "index+ssbd", "index+object+ssbd", "all-jit+ssbd"]
#: The published figures of each step of that ladder, and of all three.
_PUBLISHED_STEPS = ["index", "object", "other_jit", "all_jit"]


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
