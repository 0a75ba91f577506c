"""Forecasts how long a study takes: first in its plan, and then while it runs."""

import math
from collections.abc import Callable

from jitcost.core.events import Estimated, Listener, Said
from jitcost.core.inputs import duration, rough_duration
from jitcost.run.plan import Plan
from jitcost.run.rounds import Round
from jitstats.kinds.common import parents
from jitstats.render.sections import Caution
from jitstats.stats.intervals import as_json
from jitstats.store import scrutiny
from jitstats.store.results import Results

#: A forecast is worth a warning with this much work behind it, and at this many times the budget.
_SECONDS_TO_FORECAST = 10
_BEYOND_BUDGET = 1.2
#: Two lanes take this many CPUs.
_CPUS_FOR_LANES = 4
#: What the expected time leaves out, for each mode of --shared-core that waits.
_WAITS: dict[str | None, str] = {
    "wait": (
        "The expected time does not include waiting for a free core. "
        "If another hyperthread often uses the core, the study can take several times as long."
    ),
    "only": (
        "The expected time does not include waiting for another hyperthread to use the core. "
        "If the core is often free, the study can take several times as long."
    ),
}


def _expected_time(plan: Plan) -> str:
    """Gives the time of the fewest rounds that could end the study, and says what it covers."""
    rule = plan.schedule.rule
    if plan.study.command:
        return "Expected time: unknown until the command has run for one round."
    expected = f"Expected time: about {rough_duration(plan.expected_seconds)}"
    if plan.expected_seconds == rule.budget_seconds:
        return f"{expected}, which is the whole budget."
    if rule.rounds == 1:
        return f"{expected} for 1 round."
    if rule.rounds:
        return f"{expected} for {rule.rounds} rounds."
    return (
        f"{expected} for the minimum of {rule.least} rounds. "
        "A noisy workload, such as a large library, can need many times as long."
    )


def _when_it_stops(plan: Plan) -> str | None:
    """Says what ends the study, unless that is only a fixed number of rounds."""
    rule = plan.schedule.rule
    conditions = []
    if not rule.rounds:
        conditions.append(f"when every 95% interval is within ±{rule.precision_pct:g}")
    elif rule.budget_seconds:
        conditions.append("after its last round")
    if rule.budget_seconds:
        conditions.append(f"when its budget of {duration(rule.budget_seconds)} is spent")
    if not conditions:
        return None
    return f"The study stops {', or '.join(conditions)}."


def before_measuring(plan: Plan) -> list[str]:
    """Returns the plan's lines on how long the study takes, with what that figure assumes.

    Neither a workload's noise nor the time spent waiting for the core is known beforehand: another
    hyperthread can stay busy, or idle, for longer than it is worth watching.
    """
    lines = [_expected_time(plan)]
    if stops := _when_it_stops(plan):
        lines.append(stops)
    if plan.protocol.watches_the_core and plan.study.shared_core in _WAITS:
        lines.append(_WAITS[plan.study.shared_core])
    return lines


def _quicker_options(plan: Plan, *, has_widths: bool) -> list[str]:
    """Lists the changes, other than to the precision, that would shorten the study."""
    study = plan.study
    workload = plan.protocol.workload
    arms = len([arm for arm in plan.arms if not arm.parent_of])
    options = []
    if arms > 2 and not plan.ladders:
        options.append("fewer --arms")
    if not has_widths and len(workload.subtests) > 1:
        options.append("fewer --subtests")
    if study.protocol == "official" and "paired" in workload.protocols:
        options.append("--protocol paired")
    could_take_lanes = study.protocol == "paired" and study.lanes == 1 and arms > 1
    if could_take_lanes and len(plan.protocol.cores.allowed) >= _CPUS_FOR_LANES:
        options.append("--lanes 2")
    return options


def _shortfall(plan: Plan, budget: float, seconds_needed: float, *, has_widths: bool) -> Caution:
    """Says that the budget will not reach the precision, and what would be quicker.

    Until the intervals have widths, the seconds are those of the fewest rounds that give one.
    """
    precision = plan.study.precision
    quicker = _quicker_options(plan, has_widths=has_widths)
    if has_widths:
        reachable = math.ceil(10 * precision * math.sqrt(seconds_needed / budget)) / 10
        quicker.insert(0, f"--precision {reachable:g}, which should fit in the budget")
    advice = f" To finish sooner, use: {'; '.join(quicker)}." if quicker else ""
    return Caution(
        f"±{precision:g} points will not be reached within the budget of {duration(budget)}: it "
        f"would take {'about' if has_widths else 'at least'} {rough_duration(seconds_needed)}. "
        f"Raise --budget, or continue afterwards with --resume.{advice}"
    )


class Forecast:
    """Sends the estimates and the time left to a listener, while a study runs."""

    def __init__(self, plan: Plan, tell: Listener, seconds: Callable[[], float]) -> None:
        """`seconds` gives the time of this run so far."""
        self._plan = plan
        self._tell = tell
        self._seconds = seconds
        #: The work so far was guessed to take this long. The forecast is scaled by how that held.
        self.guessed_seconds = 0.0
        self._has_warned = False
        self._is_withheld = False

    def _seconds_left(self, results: Results, round_: Round, share_done: float) -> float:
        """Forecasts the time until the precision is reached, whatever the budget."""
        done = round_.number - 1 + share_done
        rounds = round_.schedule.rounds_left(done, self._plan.watched(results))
        rounds = max(rounds, 1 - share_done)
        if self.guessed_seconds:
            pace = self._seconds() / self.guessed_seconds
        else:
            pace = 1 / self._plan.study.lanes
        return rounds * round_.schedule.round_seconds(len(round_.arms)) * pace

    def _warn_of_budget(self, results: Results, seconds_left: float) -> None:
        """Says once, as soon as it shows, that the budget will come before the precision."""
        rule = self._plan.schedule.rule
        budget = rule.budget_seconds
        if self._has_warned or rule.rounds or not budget or not seconds_left:
            return
        needed = self._seconds() + seconds_left
        if self.guessed_seconds >= _SECONDS_TO_FORECAST and needed > _BEYOND_BUDGET * budget:
            self._has_warned = True
            intervals = filter(None, self._plan.watched(results).values())
            has_widths = any(math.isfinite(interval.half_width) for interval in intervals)
            self._tell(Said(_shortfall(self._plan, budget, needed, has_widths=has_widths)))

    def _tell_estimates(
        self, results: Results, seconds_left: float, share_done: float | None
    ) -> None:
        self._warn_of_budget(results, seconds_left)
        budget = self._plan.schedule.rule.budget_seconds
        if budget is not None:
            seconds_left = min(seconds_left, max(budget - self._seconds(), 0))
        if share_done is None:  # This goes through all rows, so it is done only between rounds.
            self._is_withheld = any(notice.type.withholds for notice in scrutiny.notices(results))
        has_costs = results.manifest.has_costs and not self._is_withheld
        watched = parents.watched(results) if has_costs else {}
        losses = {name: as_json(interval) for name, interval in watched.items()}
        self._tell(Estimated(results.rounds, losses, seconds_left, share_done))

    def before(self, results: Results, round_: Round) -> None:
        """Tells how the study stands before that round."""
        self._tell_estimates(results, self._seconds_left(results, round_, 0), None)

    def during(self, results: Results, round_: Round) -> None:
        """Tells how the study stands within that round."""
        share_done = round_.share_done(results)
        self._tell_estimates(results, self._seconds_left(results, round_, share_done), share_done)

    def at_the_end(self, results: Results) -> None:
        """Tells the last estimates."""
        self._tell_estimates(results, 0, None)
