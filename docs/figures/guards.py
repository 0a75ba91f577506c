"""The figures of `guards`: its output, and the guards of two versions of Firefox."""

from figures.studies import StoredStudy, stored
from figures.writing import paragraphs, session, table, text
from jitcost.core.paths import ROOT
from jitcost.study import waivers
from jitstats.kinds.common.titles import engine_title
from jitstats.kinds.guards import sentences
from jitstats.kinds.guards.document import ProbedBuild
from jitstats.kinds.registry import report_of
from jitstats.render.sections import without_details
from jitstats.store.format import Limits

_WAIVERS = "docs/firefox-157-waivers.toml"


def _with_verdict(study: StoredStudy, limits: Limits, command: str | None = None) -> str:
    report = report_of(study.results).judged(limits)
    sections = without_details(report.terminal_sections())
    return session(study, [*sections, report.summary["verdict"]["sentence"]], command)


@text
def lost_guards() -> str:
    return _with_verdict(stored("lost-guards"), Limits())


@text
def since_140() -> str:
    return _with_verdict(stored("since-140"), Limits())


@text
def waivers_file() -> str:
    return f"```toml\n{(ROOT / _WAIVERS).read_text('utf-8')}```"


@text
def waived() -> str:
    study = stored("since-140")
    limits = Limits(waivers=waivers.load(ROOT / _WAIVERS))
    return _with_verdict(study, limits, f"{study.command} --waivers {_WAIVERS}")


def _guarded(build: ProbedBuild, tier: str, guard_class: str) -> str:
    count = build["tiers"].get(tier, {}).get(guard_class)
    return f"{count['guarded']} of {count['checks']}" if count else "0 of 0"


@text
def guards_by_version() -> str:
    newest = stored("since-140").guards
    assert newest["parent"]
    builds = [newest["parent"], newest]
    rows = []
    for tier, classes in newest["tiers"].items():
        for guard_class in classes:
            cells = [_guarded(build, tier, guard_class) for build in builds]
            rows.append([tier, guard_class, *cells])
    header = ["Tier", "Class", *(engine_title(build["engine"]) for build in builds)]
    counts = table(header, rows, range(2, len(header)))
    answer = sentences.answer({**newest, "parent": None})
    return paragraphs(counts, f"The command sums up {header[-1]} like this: {answer}")
