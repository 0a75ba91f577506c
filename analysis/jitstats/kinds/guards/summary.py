"""The summary of a folder, with what the probes of `guards` found in its builds."""

from typing import NotRequired, cast

from jitstats.kinds.common.document import Summary
from jitstats.kinds.common.summary import summarize
from jitstats.kinds.guards.document import Guards
from jitstats.kinds.guards.stored import guards_of
from jitstats.kinds.guards.waiving import as_allowed
from jitstats.store.format import Limits
from jitstats.store.results import Results


class GuardedSummary(Summary):
    #: Absent where the guards were not compared.
    guards: NotRequired[Guards]


def summarize_with_guards(results: Results) -> GuardedSummary:
    summary = cast(GuardedSummary, summarize(results))
    if guards := guards_of(results.manifest):
        summary["guards"] = guards
    return summary


def with_allowances(summary: GuardedSummary, limits: Limits) -> GuardedSummary:
    """Returns the summary with the losses set aside that the limits allow."""
    if "guards" not in summary:
        return summary
    return {**summary, "guards": as_allowed(summary["guards"], limits)}
