"""The manual's examples of studies: a command, and what it printed."""

from figures.studies import stored
from figures.writing import (
    session,
    text,
)
from jitstats.kinds.registry import report_of
from jitstats.render.sections import without_details


@text
def reenable() -> str:
    return session(stored("reenable"))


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
