"""The names of engines, workloads, baselines and places in the source, as titles give them."""

from collections.abc import Mapping, Sequence

from jitstats.kinds.common.document import Build, Summary
from jitstats.store import core


def source_place(file: str, line: int, column: int) -> str:
    """Writes where a function is, as far as that is known. In minified code only the column tells two apart."""
    return ":".join([file, *(str(number) for number in (line, column) if number)])


def selected_guards(what_if: str) -> str:
    """Says which guards a --what-if takes, where its name does not."""
    if what_if == "adjacent":
        return "each cmov that feeds the next instruction's load"
    if (reach := what_if.removeprefix("window:")).isdigit():
        return f"each cmov that feeds a load within {reach} instructions"
    return "all guards" if what_if == "all" else what_if


def engine_title(engine: Mapping[str, str]) -> str:
    return f"{engine.get('title', '')} {engine.get('version', '')}".strip()


def work_title(name: str, subtests: Sequence[str], partial: bool) -> str:
    """A part of a workload never goes by the name of the whole."""
    part = ", ".join(subtests) if len(subtests) <= 3 else f"{len(subtests)} subtests"
    return f"{part} of {name}" if partial and subtests else name


def subject(summary: Summary) -> str:
    engines = dict.fromkeys(filter(None, (engine_title(arm["engine"]) for arm in summary["arms"])))
    name = work_title(
        summary["workload"]["name"], summary["workload"]["subtests"], summary.get("partial", False)
    )
    on_engines = f" on {' and '.join(engines)}" if engines else ""
    return name + on_engines + core.in_a_title(summary["core"])


def compared_with(summary: Summary) -> str:
    """Names the baseline so that it reads as part of a sentence."""
    baseline = summary["baseline"]
    if baseline != "none":
        return f'compared with the arm "{baseline}"'
    forced = [
        note.removeprefix("under ")
        for note in summary["arms"][0]["notes"]
        if note.startswith("under ")
    ]
    return (
        f"compared with {' and '.join(forced)} alone" if forced else "compared with no mitigation"
    )


def build_name(build: Build) -> str:
    """Names a build by its engine, its digest, and the first settings that set it apart."""
    engine = build["engine"]
    differences = build["differences"]
    parts = [f"{engine_title(engine)} ({engine.get('sha256', 'unknown')[:12]})", *differences[:3]]
    if len(differences) > 3:
        parts.append(f"and {len(differences) - 3} more settings")
    return ", ".join(parts)
