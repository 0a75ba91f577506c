"""Looks through a folder's rows for whatever deserves a warning.

To add a check, write a function that yields its warnings, and list it in _CHECKS.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

from jitstats.stats.intervals import BEYOND_CHANCE, lies_beyond
from jitstats.stats.values import is_usable
from jitstats.store.results import Results
from jitstats.warnings import Notice, builds, folders, samples

#: So many equal scores are no coincidence.
_FEWEST_EQUAL_SCORES = 4
_MOST_PREFS_NAMED = 3


def _of_launches(results: Results) -> Iterator[Notice]:
    edited = [row for row in results.launch_rows if row.outcome == "ok" and not row.in_force]
    if edited:
        yield folders.LAUNCHES_EDITED(count=len(edited), arm=edited[0].arm)
    # A launch is stored before its samples, so even a kill leaves no sample without one.
    recorded = {row.id for row in results.launch_rows}
    orphans = len([row for row in results.sample_rows if row.launch not in recorded])
    if orphans:
        yield folders.LAUNCHES_LOST(count=orphans)
    unverified = len(results.sample_rows) - len(results.rows_of_verified_launches) - orphans
    if unverified:
        yield samples.UNVERIFIED(count=unverified)


def _rewritten_prefs(results: Results) -> set[str]:
    """Returns the prefs that a browser wrote itself as it started.

    Those of the JIT are never among them: they are verified, and stop a study.
    """
    rewritten = set()
    for launch in results.launch_rows:
        prefs = launch.settings.get("prefs")
        if not isinstance(prefs, dict) or not launch.verified:
            continue
        for name, value in prefs.items():
            if launch.observed.get(f"pref:{name}", value) != value:
                rewritten.add(name)
    return rewritten


def _of_prefs(results: Results) -> Iterator[Notice]:
    rewritten = _rewritten_prefs(results)
    against = results.manifest.study.get("against")
    varied = against.get("prefs") if isinstance(against, dict) else None
    if isinstance(varied, dict) and rewritten & varied.keys():
        yield builds.PARENTS_PREFS_NOT_KEPT(names=", ".join(sorted(rewritten & varied.keys())))
    elif rewritten:
        names = ", ".join(sorted(rewritten)[:_MOST_PREFS_NAMED])
        yield builds.PREFS_NOT_KEPT(count=len(rewritten), names=names)


def _of_schedule(results: Results) -> Iterator[Notice]:
    if results.manifest.chose_its_cells:
        yield folders.CHOSEN_CELLS()


def _of_controls(results: Results) -> Iterator[Notice]:
    precision = results.manifest.precision_pct
    for arm in results.manifest.own_arms:
        loss = results.score_loss(arm.name) if arm.control else None
        if not loss or loss.contains(0) or abs(loss.estimate) <= precision:
            continue
        is_off = lies_beyond(results.score_loss(arm.name, BEYOND_CHANCE), precision)
        warning = samples.CONTROL_OFF if is_off else samples.CONTROL_MISSES
        yield warning(arm=arm.name, points=loss.estimate)


def _of_samples(results: Results) -> Iterator[Notice]:
    metric = results.manifest.metric
    rows = [row for row in results.verified_rows if row.metric == metric]
    values = [row.value for row in rows if row.value is not None]
    if metric == "score" and len(rows) >= _FEWEST_EQUAL_SCORES and len(set(values)) == 1:
        yield samples.SAME_SCORES(count=len(rows))
    flags = Counter(flag for row in rows for flag in row.flags)
    for flag, count in flags.items():
        which = f"{count} of {len(rows)} samples"
        if flag == "hidden" and not metric.endswith("cpu_time"):
            yield samples.THROTTLED(samples=which)
        else:
            yield samples.flagged(flag, which)
    unusable = len(rows) - len([value for value in values if is_usable(value)])
    if unusable:
        yield samples.UNUSABLE(count=unusable)


_CHECKS = [_of_launches, _of_prefs, _of_schedule, _of_controls, _of_samples]


#: What the checks found. The rows of a Results never change, so they are scanned only once.
_FOUND: WeakKeyDictionary[Results, list[Notice]] = WeakKeyDictionary()


def _found_in(results: Results) -> list[Notice]:
    if results not in _FOUND:
        # The checks need the costs, since the control's cost may be why they are withheld.
        with_costs = replace(results, is_withheld=False) if results.is_withheld else results
        _FOUND[results] = [notice for check in _CHECKS for notice in check(with_costs)]
    return _FOUND[results]


def notices(results: Results) -> list[Notice]:
    """Returns the warnings that are stored, and those that the rows give."""
    return [*results.manifest.warnings, *results.warnings, *_found_in(results)]


def fit_to_show(results: Results, warnings: list[Notice]) -> Results:
    """Returns the results, without their costs if a warning says that they may be wrong."""
    if results.is_withheld or not any(notice.type.withholds for notice in warnings):
        return results
    withheld = Results(
        results.folder,
        results.manifest,
        results.launch_rows,
        results.sample_rows,
        results.warnings,
        results.migrated_files,
        is_withheld=True,
    )
    _FOUND[withheld] = _found_in(results)
    return withheld
