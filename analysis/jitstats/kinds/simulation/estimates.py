"""From the simulated cycles of a subtest's weighted regions to its losses and its time won."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from jitstats.kinds.simulation.document import SimulatedArm, SimulatedWhatIf
from jitstats.kinds.simulation.record import Outcomes, Region, Regions
from jitstats.stats.estimator import loss_pct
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


def _log_mean(subtest: Regions, value_of: Callable[[Region], float | None]) -> float | None:
    """Returns the logarithm of the regions' weighted mean value for one instruction of the lead.

    It returns None unless every region has a value. A subtest's benchmarks weigh the same, as they
    do when it is timed.
    """
    kept = [region for region in subtest.regions if not is_lost(region)]
    logs = []
    for benchmark in range(len(subtest.instructions)):
        regions = [region for region in kept if region.benchmark == benchmark]
        if not regions:
            return None
        rates = []
        for region in regions:
            value = value_of(region)
            if value is None:
                return None
            rates.append(value / region.traces[subtest.lead].instructions)
        logs.append(math.log(fmean(rates, _weights(regions))))
    return fmean(logs)


def _log_cycles(
    subtest: Regions, outcomes: Outcomes, arm: str, what_if: str | None = None
) -> float | None:
    def cycles(region: Region) -> float | None:
        outcome = outcomes.get((region.traces[arm].file, what_if))
        return outcome.cycles if outcome else None

    return _log_mean(subtest, cycles)


def _log_instructions(subtest: Regions, arm: str) -> float:
    return _log_mean(subtest, lambda region: region.traces[arm].instructions) or 0


def _loss(slower: float | None, faster: float | None) -> float | None:
    if slower is None or faster is None:
        return None
    return loss_pct(slower - faster)


def _same_work_pct(subtest: Regions, arm: str) -> float:
    shares = [region.traces[arm].same_work_pct for region in subtest.regions]
    return fmean(shares, _weights(subtest.regions))


def of_arm(subtest: Regions, outcomes: Outcomes, arm: str, baseline: str) -> SimulatedArm:
    """Returns an arm's figures. It has a loss only if its regions match the baseline's."""
    log_cycles = _log_cycles(subtest, outcomes, arm)
    log_instructions = _log_instructions(subtest, arm)
    exact_growth = fmean(
        math.log(counts[arm] / counts[baseline]) for counts in subtest.instructions
    )
    exact_pct = 100 * math.expm1(exact_growth)
    traced_pct = 100 * math.expm1(log_instructions - _log_instructions(subtest, baseline))
    same_work_pct = _same_work_pct(subtest, arm)

    is_same_work = min(same_work_pct, _same_work_pct(subtest, baseline)) >= _LEAST_SAME_WORK_PCT
    grows_alike = abs(traced_pct - exact_pct) <= _MOST_GROWTH_POINTS
    loss = None
    if arm != baseline and is_same_work and grows_alike and _stand_for_the_work(subtest):
        loss = _loss(log_cycles, _log_cycles(subtest, outcomes, baseline))
    return {
        "name": arm,
        "simulated_loss_pct": loss,
        "simulated_ipc": None if log_cycles is None else math.exp(log_instructions - log_cycles),
        "exact_growth_pct": exact_pct,
        "traced_growth_pct": traced_pct,
        "same_work_pct": same_work_pct,
    }


def _unavailable(name: str, reason: str, rate: float | None = None) -> SimulatedWhatIf:
    return {"name": name, "simulated_won_pct": None, "guards_per_1000": rate, "unavailable": reason}


def of_what_if(subtest: Regions, outcomes: Outcomes, name: str) -> SimulatedWhatIf:
    """Returns the time that a what-if wins in the lead, or why there is no such figure."""
    rates = []
    for region in subtest.regions:
        trace = region.traces[subtest.lead]
        outcome = outcomes.get((trace.file, name))
        if not outcome:
            return _unavailable(name, "It is unfinished.")
        rates.append(1000 * (outcome.guards or 0) / trace.instructions)
    if not _stand_for_the_work(subtest):
        return _unavailable(name, "The regions do not stand for the work.")
    rate = fmean(rates, _weights(subtest.regions))
    if not rate:
        return _unavailable(name, "The regions execute no such guard that can be removed.", rate)
    with_guards = _log_cycles(subtest, outcomes, subtest.lead)
    without_guards = _log_cycles(subtest, outcomes, subtest.lead, name)
    return {
        "name": name,
        "simulated_won_pct": _loss(with_guards, without_guards),
        "guards_per_1000": rate,
        "unavailable": None,
    }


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
