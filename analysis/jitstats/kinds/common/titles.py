"""The names of engines, workloads, baselines and places in the source, as titles give them."""

from collections.abc import Mapping, Sequence

from jitstats.gate import Verdict
from jitstats.kinds.common.document import ArmLoss, ComparedBuild, Summary
from jitstats.store import core

#: A title names at most this many subtests or settings.
_MOST_NAMED = 3
#: So many characters of a digest are shown.
SHORT_DIGEST = 12


def source_place(file: str, line: int, column: int) -> str:
    """Writes where a function is, as far as that is known.

    In minified code, only the column tells two apart.
    """
    known = [str(number) for number in (line, column) if number]
    return ":".join([file, *known])


def selected_guards(what_if: str) -> str:
    """Says which guards a --what-if takes, where its name does not."""
    if what_if == "adjacent":
        return "each cmov that feeds an adjacent load"
    reach = what_if.removeprefix("window:")
    if reach.isdigit():
        return f"each cmov that feeds a load within {reach} instructions"
    return "all guards" if what_if == "all" else what_if


def engine_title(engine: Mapping[str, str]) -> str:
    return f"{engine.get('title', '')} {engine.get('version', '')}".strip()


def work_title(name: str, subtests: Sequence[str], partial: bool) -> str:
    """Names what ran. A part of a workload never goes by the name of the whole."""
    if not partial or not subtests:
        return name
    if len(subtests) > _MOST_NAMED:
        return f"{name} ({len(subtests)} subtests)"
    return f"{name} ({', '.join(subtests)})"


def subject(summary: Summary) -> str:
    """Names the work and the engines, such as "Octane 2 on Firefox 140.0"."""
    workload = summary["workload"]
    title = work_title(workload["name"], workload["subtests"], summary["partial"])
    engines = [engine_title(arm["engine"]) for arm in summary["arms"]]
    if named := dict.fromkeys(filter(None, engines)):
        title += f" on {' and '.join(named)}"
    if pool := summary.get("pool"):
        title += f", pooled from {len(pool['runs'])} runs"
    return title + core.in_a_title(summary["core"])


def compared_with(summary: Summary) -> str:
    """Names the baseline so that it reads as part of a sentence."""
    baseline = summary["baseline"]
    if any("reenables" in arm for arm in summary["arms"]):
        return "compared with the browser as shipped"
    if baseline != "none" or "set_by_user" in summary["arms"][0]:
        return f'compared with the arm "{baseline}"'
    notes = summary["arms"][0]["notes"]
    forced = [note.removeprefix("under ") for note in notes if note.startswith("under ")]
    if forced:
        return f"compared with {' and '.join(forced)} alone"
    return "compared with no mitigations"


def unverified_label(arms: Sequence[ArmLoss]) -> str:
    """Returns a sentence on the arms that only their user vouches for, or "" if there is none."""
    names = dict.fromkeys(arm["name"] for arm in arms if arm.get("set_by_user") == "unverified")
    return f"Set by the user, not verified by jitcost: {', '.join(names)}." if names else ""


def build_name(build: ComparedBuild) -> str:
    """Names a build by its engine, its digest, and the first settings that set it apart."""
    engine = build["engine"]
    differences = build["differences"]
    digest = engine.get("sha256", "unknown")[:SHORT_DIGEST]
    parts = [f"{engine_title(engine)} ({digest})", *differences[:_MOST_NAMED]]
    if len(differences) > _MOST_NAMED:
        parts.append(f"and {len(differences) - _MOST_NAMED} more settings")
    return ", ".join(parts)


def verdict_words(verdict: Verdict) -> str:
    """Returns a verdict as the heading of a review has it, such as "fail (lost guards)"."""
    if cause := verdict["cause"]:
        return f"{verdict['outcome']} ({cause.replace('_', ' ')})"
    return verdict["outcome"]
