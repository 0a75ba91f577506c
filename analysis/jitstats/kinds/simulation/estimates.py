"""From the simulated cycles of weighted regions to losses and speed-ups, with their intervals."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from jitstats.kinds.simulation.document import SimulatedArm, SimulatedWhatIf
from jitstats.kinds.simulation.record import Outcomes, Region, Regions, Selected
from jitstats.stats import sampling
from jitstats.stats.estimator import Bounds, Estimate, loss_pct
from jitstats.warnings import Notice, simulations

#: Two arms' regions give no loss if a smaller percentage of their work is the same.
_LEAST_SAME_WORK_PCT = 80
#: Nor do they if their growth in instructions is further than this from that of all the work.
_MOST_GROWTH_POINTS = 3
#: A region whose length differs between two arms by more than this factor was not found again.
_LENGTH_FACTOR = 2
#: The other regions stand for the work as long as the lost ones weigh no more than this.
_MOST_LOST = 0.05


def is_lost(region: Region) -> bool:
    """Tells whether a region was not found again in every arm."""
    lengths = [trace.instructions for trace in region.traces.values()]
    return max(lengths) > _LENGTH_FACTOR * min(lengths)


def _lost_share(subtest: Regions) -> float:
    return sum(region.weight for region in subtest.regions if is_lost(region))


def _stand_for_the_work(subtest: Regions) -> bool:
    return not subtest.differences and _lost_share(subtest) <= _MOST_LOST


def _weights(regions: Sequence[Region]) -> list[float]:
    return [region.weight for region in regions]


#: Gives one figure of a region, such as its cycles in one arm, or None if that is not known.
_Figure = Callable[[Region], float | None]


def _log_ratio(subtest: Regions, above: _Figure, below: _Figure) -> Estimate | None:
    """Estimates the logarithm of the ratio of two figures in all the work.

    It returns None unless every region has both. A subtest's benchmarks weigh the same, as they do
    when it is timed.
    """
    kept = [region for region in subtest.regions if not is_lost(region)]
    by_benchmark = []
    for benchmark in range(len(subtest.instructions)):
        regions = [region for region in kept if region.benchmark == benchmark]
        if not regions:
            return None
        numerators = []
        denominators = []
        for region in regions:
            numerator = above(region)
            denominator = below(region)
            if numerator is None or denominator is None:
                return None
            length = region.traces[subtest.lead].instructions
            numerators.append(numerator / length)
            denominators.append(denominator / length)
        strata = [region.stratum or 0 for region in regions]
        by_benchmark.append(sampling.log_ratio(numerators, denominators, _weights(regions), strata))
    estimate = sampling.mean_of(by_benchmark)
    if any(region.stratum is None for region in kept):  # They are no random sample.
        return Estimate(estimate.value)
    return estimate


def _cycles(outcomes: Outcomes, arm: str, what_if: str | None = None) -> _Figure:
    def cycles(region: Region) -> float | None:
        outcome = outcomes.get((region.traces[arm].file, what_if))
        return outcome.cycles if outcome else None

    return cycles


def _instructions(arm: str) -> _Figure:
    return lambda region: region.traces[arm].instructions


def _same_work_pct(subtest: Regions, arm: str) -> float:
    shares = [region.traces[arm].same_work_pct for region in subtest.regions]
    return fmean(shares, _weights(subtest.regions))


def _growths_pct(subtest: Regions, arm: str, baseline: str) -> tuple[float, float]:
    """Returns an arm's instructions above the baseline's, in all the work and in the regions."""
    exact = fmean(math.log(counts[arm] / counts[baseline]) for counts in subtest.instructions)
    traced = _log_ratio(subtest, _instructions(arm), _instructions(baseline))
    return 100 * math.expm1(exact), 100 * math.expm1(traced.value if traced else 0)


def _cost(subtest: Regions, outcomes: Outcomes, arm: str, baseline: str) -> Estimate | None:
    """Estimates log(cycles / baseline's cycles), if the regions of both hold the same work."""
    exact_pct, traced_pct = _growths_pct(subtest, arm, baseline)
    same_work_pct = min(_same_work_pct(subtest, arm), _same_work_pct(subtest, baseline))
    if arm == baseline or not _stand_for_the_work(subtest):
        return None
    if same_work_pct < _LEAST_SAME_WORK_PCT or abs(traced_pct - exact_pct) > _MOST_GROWTH_POINTS:
        return None
    return _log_ratio(subtest, _cycles(outcomes, arm), _cycles(outcomes, baseline))


def _in_percent(costs: Sequence[Estimate | None]) -> Bounds | None:
    """Returns the geometric mean of some costs as a share of time, if all are known."""
    known = [cost for cost in costs if cost is not None]
    if not known or len(known) < len(costs):
        return None
    return sampling.mean_of(known).interval().map(loss_pct).as_json()


def loss(subtests: Sequence[Regions], outcomes: Outcomes, arm: str, baseline: str) -> Bounds | None:
    """Returns an arm's loss in one subtest, or in the geometric mean of several."""
    return _in_percent([_cost(subtest, outcomes, arm, baseline) for subtest in subtests])


def of_arm(subtest: Regions, outcomes: Outcomes, arm: str, baseline: str) -> SimulatedArm:
    """Returns an arm's figures. It has none that its regions do not support."""
    interval = loss([subtest], outcomes, arm, baseline)
    same_work_pct = _same_work_pct(subtest, arm)
    log_ipc = None
    if _stand_for_the_work(subtest) and same_work_pct >= _LEAST_SAME_WORK_PCT:
        log_ipc = _log_ratio(subtest, _instructions(arm), _cycles(outcomes, arm))
    exact_pct, traced_pct = _growths_pct(subtest, arm, baseline)
    return {
        "name": arm,
        "simulated_loss_pct": interval["estimate"] if interval else None,
        "simulated_loss": interval,
        "simulated_ipc": math.exp(log_ipc.value) if log_ipc else None,
        "exact_growth_pct": exact_pct,
        "traced_growth_pct": traced_pct,
        "same_work_pct": same_work_pct,
    }


def _selected_rates(
    subtests: Sequence[Regions], outcomes: Outcomes, name: str
) -> dict[str, float] | None:
    """Returns each count of Selected per 1,000 instructions, or None if a region lacks them."""
    rates = dict.fromkeys(Selected.model_fields, 0.0)
    for subtest in subtests:
        total_weight = len(subtests) * sum(_weights(subtest.regions))
        for region in subtest.regions:
            trace = region.traces[subtest.lead]
            outcome = outcomes.get((trace.file, name))
            if not outcome or not outcome.selected:
                return None
            for key, count in outcome.selected:
                rates[key] += 1000 * count / trace.instructions * region.weight / total_weight
    return rates


def _share_pct(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None


def _time_saved(subtest: Regions, outcomes: Outcomes, name: str) -> Estimate | None:
    lead = subtest.lead
    return _log_ratio(subtest, _cycles(outcomes, lead), _cycles(outcomes, lead, name))


def of_what_if(subtests: Sequence[Regions], outcomes: Outcomes, name: str) -> SimulatedWhatIf:
    """Returns a what-if's speed-up in one subtest or in several, or why there is none."""
    figures: SimulatedWhatIf = {
        "name": name,
        "simulated_won_pct": None,
        "simulated_won": None,
        "guards_per_1000": None,
        "taken_pct": None,
        "precision_pct": None,
        "recall_pct": None,
        "unavailable": None,
    }
    rates = _selected_rates(subtests, outcomes, name)
    if not subtests or rates is None:
        figures["unavailable"] = "Not all of its regions have been simulated."
        return figures
    if not all(map(_stand_for_the_work, subtests)):
        figures["unavailable"] = "The regions do not represent the work."
        return figures
    figures["guards_per_1000"] = rates["taken"]
    figures["taken_pct"] = _share_pct(rates["taken"], rates["chosen"])
    figures["precision_pct"] = _share_pct(rates["chosen_guards"], rates["chosen"])
    figures["recall_pct"] = _share_pct(rates["chosen_guards"], rates["all_guards"])
    if not rates["taken"]:
        figures["unavailable"] = "The regions execute no such guard that can be removed."
    elif won := _in_percent([_time_saved(subtest, outcomes, name) for subtest in subtests]):
        figures["simulated_won"] = won
        figures["simulated_won_pct"] = won["estimate"]
    return figures


def warnings(name: str, subtest: Regions, arms: Sequence[SimulatedArm]) -> Iterator[Notice]:
    """Yields each way in which a subtest's regions fail to stand for its work."""
    if subtest.differences:
        yield simulations.UNLIKE_THE_WORK(subtest=name, differences="; ".join(subtest.differences))
    lost = _lost_share(subtest)
    if lost > _MOST_LOST:
        yield simulations.MANY_REGIONS_LOST(subtest=name, share=lost)
    elif lost:
        yield simulations.FEW_REGIONS_LOST(subtest=name, share=lost)
    for arm in arms:
        if arm["same_work_pct"] < _LEAST_SAME_WORK_PCT:
            yield simulations.OTHER_WORK(
                subtest=name, percent=arm["same_work_pct"], arm=arm["name"], lead=subtest.lead
            )
        exact = arm["exact_growth_pct"]
        traced = arm["traced_growth_pct"]
        if abs(traced - exact) > _MOST_GROWTH_POINTS:
            yield simulations.OTHER_GROWTH(
                subtest=name, arm=arm["name"], exact=exact, traced=traced
            )
