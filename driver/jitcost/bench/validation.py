"""Shows that `paired` finds what is there, finds nothing that is not, and agrees with the other protocols."""

import numpy as np

from jitcost.bench import variants
from jitcost.bench.rig import Finding, Rig, Running
from jitcost.study.model import ArmSpec
from jitstats import intervals
from jitstats.comparison.unpaired import welch
from jitstats.tables import Table, bounds, plus_minus

_STEADY = ["Crypto", "NavierStokes"]
_JUDGED = ["all-jit", "all-jit+ssbd"]
_NULL_STUDIES, _NULL_ROUNDS, _NULL_NEEDED = 40, 3, 35
#: `official` is too wide to settle anything, so it gets one round in this many.
_OFFICIAL_EVERY = 3


def _verdict(holds: bool) -> str:
    return "holds" if holds else "FAILS"


def _injected(study: Running) -> Finding:
    rows, holding = [], []
    for arm, extra in variants.INJECTED.items():
        true, found = 100 * extra / (1 + extra), intervals.score_loss(study.costs(arm), 0.99)
        holding.append(found.contains(true))
        rows.append([arm, f"{true:.1f}", f"{found.estimate:.1f}", bounds(found.as_json()), _verdict(holding[-1])])
    return Finding(Table("Injected work", ["arm", "true loss", "found", "99% interval", ""], rows), all(holding))


def _slice_ms(study: Running) -> float:
    totals = study.results.samples.groupby("metric")["value"].sum()
    return float(totals["cpu_time"] / totals["preemptions"] / 1e6)


def _difference(name: str, arm: str, study: Running, reference: Running) -> list[str]:
    losses = [100 - 100 / np.exp(each.costs(arm)) for each in (reference, study)]
    change = welch(*losses)
    shown = [plus_minus(intervals.score_loss(each.costs(arm)).as_json()) for each in (reference, study)]
    return [name, arm, *shown, plus_minus(change.as_json()), "none seen" if change.contains(0) else "differs"]


def bias(rig: Rig, rounds: int) -> list[Finding]:
    """All variants take their rounds in turn, so that they meet the same drift."""
    three = {"select": ["none", *_JUDGED], "subtests": _STEADY}
    specs = [ArmSpec(name=name, mitigations=name.split("+")) for name in _JUDGED]
    six_arms = [ArmSpec(name="none"), *specs, *(ArmSpec(name=name) for name in variants.INJECTED)]
    paired, turns = rig.study("paired", variants.Observed, **three), rig.study("turns", None, protocol="turns", **three)
    official = rig.study("official", None, protocol="official", **three)
    long, busy = (
        rig.study("long-slices", variants.LongSlices, **three),
        rig.study("busy", variants.Disturbed, **three),
    )
    six = rig.study("six-arms", variants.Injecting, arms=six_arms, subtests=_STEADY)
    two = {arm: rig.study(f"two-arms-{arm}", select=["none", arm], subtests=_STEADY) for arm in _JUDGED}
    for number in range(rounds):
        for study in (paired, turns, long, busy, six, *two.values(), *[official] * (number % _OFFICIAL_EVERY == 0)):
            study.add_round()
    flagged = busy.results.samples["flags"].str.contains("disturbed").mean()
    changes = {
        "turns, for paired": turns,
        "official, for paired": official,
        f"a busy loop ({flagged:.0%} of samples flagged)": busy,
    }
    slices = _slice_ms(paired), _slice_ms(long)
    if slices[1] > 2 * slices[0]:
        changes[f"slices of {slices[1]:.1f} ms, for {slices[0]:.1f} ms"] = long
    rows = [_difference(name, arm, study, paired) for name, study in changes.items() for arm in _JUDGED]
    rows += [_difference("6 arms, for 2", arm, six, two[arm]) for arm in _JUDGED]
    rows += [["longer slices", "", "", "", "unavailable", "this kernel ignored the request"]] * (
        long not in changes.values()
    )
    header = ["change", "arm", "loss without", "loss with", "difference", ""]
    title = f"Bias, in points, on {' and '.join(_STEADY)} (± is the 95% interval)"
    return [_injected(six), Finding(Table(title, header, rows, range(2, 5)))]


def false_alarms(rig: Rig) -> Finding:
    covered = 0
    for number in range(_NULL_STUDIES):
        study = rig.study(f"identical/{number}", select=["none", "control"], subtests=_STEADY[1:])
        for _ in range(_NULL_ROUNDS):
            study.add_round()
        covered += intervals.score_loss(study.costs("control")).contains(0)
    row = [str(_NULL_STUDIES), str(covered), str(_NULL_NEEDED), _verdict(covered >= _NULL_NEEDED)]
    table = Table(f"Two identical arms, {_NULL_ROUNDS} rounds each", ["studies", "contain zero", "needed", ""], [row])
    return Finding(table, covered >= _NULL_NEEDED)
