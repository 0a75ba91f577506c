"""Short ways from results to their summary, their verdict and their files."""

from jitstats import gate
from jitstats.kinds.guards import judging
from jitstats.kinds.registry import report_of
from jitstats.store.format import Limits


def summary_of(results):
    return report_of(results).summary


def verdict_of(results, limits):
    return report_of(results).judged(limits).summary["verdict"]


def verdict_of_guards(guards):
    return gate.judge(judging.evidence_of(guards, Limits()), Limits())


def files_of(results, *formats):
    return report_of(results).export(formats)
