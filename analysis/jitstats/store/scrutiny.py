"""Looks through a folder's rows for whatever deserves a warning."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from jitstats.stats.values import LEAST_VALUE, MOST_VALUE
from jitstats.store.results import Results
from jitstats.warnings import Notice, builds, folders, samples

#: A control that lies beyond the precision even at this confidence is not off by chance.
_BEYOND_CHANCE = 0.999
#: So many equal scores are no coincidence.
_FEWEST_EQUAL_SCORES = 4


def _of_launches(results: Results) -> Iterator[Notice]:
    edited = [row for row in results.launch_rows if row.outcome == "ok" and not row.in_force]
    if edited:
        yield folders.LAUNCHES_EDITED(count=len(edited), arm=edited[0].arm)
    # A launch is stored before its samples, so even a kill leaves no sample without one.
    recorded = {row.id for row in results.launch_rows}
    orphans = sum(row.launch not in recorded for row in results.sample_rows)
    if orphans:
        yield folders.LAUNCHES_LOST(count=orphans)
    unverified = len(results.sample_rows) - len(results.rows_of_verified_launches) - orphans
    if unverified:
        yield samples.UNVERIFIED(count=unverified)


def _of_prefs(results: Results) -> Iterator[Notice]:
    """A browser writes some prefs itself as it starts. Those of the JIT are verified, and stop a study."""
    rewritten = {
        name
        for row in results.launch_rows
        if row.verified and isinstance(prefs := row.settings.get("prefs"), dict)
        for name, value in prefs.items()
        if row.observed.get(f"pref:{name}", value) != value
    }
    against = results.manifest.study.get("against")
    varied = against.get("prefs") if isinstance(against, dict) else None
    if isinstance(varied, dict) and rewritten & varied.keys():
        yield builds.PARENTS_PREFS_NOT_KEPT(names=", ".join(sorted(rewritten & varied.keys())))
    elif rewritten:
        yield builds.PREFS_NOT_KEPT(count=len(rewritten), names=", ".join(sorted(rewritten)[:3]))


def _of_controls(results: Results) -> Iterator[Notice]:
    precision = results.manifest.precision_pct
    for arm in results.manifest.own_arms:
        loss = results.score_loss(arm.name) if arm.control else None
        if not loss or loss.contains(0) or abs(loss.estimate) <= precision:
            continue
        widest = results.score_loss(arm.name, _BEYOND_CHANCE)
        assert widest
        may_be_chance = widest.contains(precision) or widest.contains(-precision)
        kind = samples.CONTROL_MISSES if may_be_chance else samples.CONTROL_OFF
        yield kind(arm=arm.name, points=loss.estimate)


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
    unusable = len(rows) - sum(LEAST_VALUE < value < MOST_VALUE for value in values)
    if unusable:
        yield samples.UNUSABLE(count=unusable)


def notices(results: Results) -> list[Notice]:
    """Returns the warnings that are stored, and those that the rows give."""
    if results.is_withheld:  # The control's cost may be the cause.
        results = replace(results, is_withheld=False)
    found = [
        *results.manifest.warnings,
        *results.warnings,
        *_of_launches(results),
        *_of_prefs(results),
    ]
    if results.manifest.chose_its_cells:
        found.append(folders.CHOSEN_CELLS())
    return [*found, *_of_controls(results), *_of_samples(results)]


def fit_to_show(results: Results, warnings: list[Notice]) -> Results:
    """Returns the results, without their costs if one of those warnings says that they may be wrong."""
    if not any(notice.type.withholds for notice in warnings):
        return results
    rows = results.launch_rows, results.sample_rows
    return Results(
        results.folder,
        results.manifest,
        *rows,
        results.warnings,
        results.migrated_files,
        is_withheld=True,
    )
