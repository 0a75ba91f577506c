"""Shows that `paired` finds what is there, finds nothing that is not."""

from jitcost.bench import variants
from jitcost.bench.agreement import JUDGED
from jitcost.bench.rig import Finding, Rig, Running, difference, interleave, losses, shown, side_by_side
from jitcost.study.model import ArmSpec
from jitstats import intervals
from jitstats.tables import Table, bounds

_STEADY = ["Crypto", "NavierStokes"]
_NULL_STUDIES, _NULL_ROUNDS, _NULL_NEEDED = 40, 3, 35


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
    both = side_by_side(reference.results.blocks, study.results.blocks, arm)
    return [name, arm, *losses(both), shown(difference(both))]


def bias(rig: Rig, rounds: int) -> list[Finding]:
    """All variants take their cells in turn, so that they meet the same drift."""
    three = {"select": ["none", *JUDGED], "subtests": _STEADY}
    paired = rig.study("paired", variants.Observed, **three)
    long, busy = rig.study("long-slices", variants.LongSlices, **three), rig.study("busy", variants.Disturbed, **three)
    plain = rig.study("plain-turns", variants.PlainTurns, **three)
    arms = [ArmSpec(name=name) for name in ("none", *variants.INJECTED)]
    injected = rig.study("injected", variants.Injecting, arms=arms, subtests=_STEADY)
    for _ in range(rounds):
        interleave([paired, plain, long, busy, injected])
    flagged = busy.results.samples["flags"].str.contains("disturbed").mean()
    changes = {"the scheduler's own turns": plain, f"a busy loop ({flagged:.0%} of samples flagged)": busy}
    slices = _slice_ms(paired), _slice_ms(long)
    if slices[1] > 2 * slices[0]:
        changes[f"slices of {slices[1]:.1f} ms, for {slices[0]:.1f} ms"] = long
    rows = [_difference(name, arm, study, paired) for name, study in changes.items() for arm in JUDGED]
    if long not in changes.values():
        rows.append(["longer slices", "", "", "", "unavailable: this kernel ignored the request"])
    header = ["change", "arm", "loss without", "loss with", "difference"]
    title = f"Bias, in points, on {' and '.join(_STEADY)} (± is the 95% interval)"
    return [_injected(injected), Finding(Table(title, header, rows, range(2, 5)))]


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
