"""Whether a folder's rows are still those that its study wrote."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jitstats.store.format import COMPLETED, COUNTED, ArmInfo, Damaged, Launch, Manifest, Sample
from jitstats.warnings import Notice, folders


def _has_settings_of(arm: ArmInfo, launch: Launch) -> bool:
    if launch.settings != arm.settings:
        return False
    # A later release may verify more than the manifest says, and fewer of the user's prefs.
    # A resume may find the same build at another path.
    keys = [key for key in arm.wanted if not key.startswith(("pref:", "program"))]
    return all(launch.wanted.get(key) == arm.wanted[key] for key in keys)


def _why_foreign(manifest: Manifest, launch: Launch) -> str | None:
    """Says why a launch cannot be of the manifest's study, or returns None if it can."""
    if launch.study not in (None, manifest.identity):
        return "belongs to another study"
    arm = next((arm for arm in manifest.arms if arm.name == launch.arm), None)
    if not arm:
        has_unlisted_arms = manifest.attribution or manifest.holds_only_code
        return None if has_unlisted_arms else "belongs to an arm that this study does not have"
    if launch.engine and launch.engine.get("sha256") != arm.engine.get("sha256"):
        return "ran a different build from its arm"
    if launch.purpose == "samples" and not _has_settings_of(arm, launch):
        return "had different settings from its arm"
    return None


def _names_its_accelerator(manifest: Manifest) -> bool:
    if manifest.metric in (COUNTED, COMPLETED) and not manifest.emulated:
        return False
    return manifest.accelerator == manifest.machine.get("accelerator", manifest.accelerator)


def _problems_of_samples(launches: Sequence[Launch], samples: Sequence[Sample]) -> Iterator[str]:
    launches_by_id = {launch.id: launch for launch in launches}
    seen = set()
    for row in samples:
        cell = row.round, row.group, row.replicate, row.subtest, *row.factors.items()
        key = cell, row.arm, row.metric
        if key in seen:
            yield f"round {row.round} has the sample of {row.arm} on {row.subtest} twice"
        seen.add(key)
        launch = launches_by_id.get(row.launch)
        if launch and (launch.round, launch.arm) != (row.round, row.arm):
            yield (
                f"{row.arm}'s sample in round {row.round} "
                f"names a launch of {launch.arm} in round {launch.round}"
            )


def _problems(
    manifest: Manifest, launches: Sequence[Launch], samples: Sequence[Sample]
) -> Iterator[str]:
    if not _names_its_accelerator(manifest):
        yield f"its accelerator, {manifest.accelerator}, is not the one that ran its guests"
    for launch in launches:
        if reason := _why_foreign(manifest, launch):
            yield f"launch {launch.id} ({launch.arm}, round {launch.round}) {reason}"
    yield from _problems_of_samples(launches, samples)
    if manifest.samples is not None and len(samples) > manifest.samples:
        yield f"it has {len(samples)} samples, but its study ended with {manifest.samples}"


def require_one_study(
    folder: Path, manifest: Manifest, launches: Sequence[Launch], samples: Sequence[Sample]
) -> None:
    """Raises Damaged for a row that is there twice, or that came from elsewhere.

    Either would make a figure wrong, or an interval too narrow.
    """
    if problem := next(_problems(manifest, launches, samples), None):
        advice = "restore it from a copy; to view two studies together, use compare"
        raise Damaged(f"{folder} is damaged: {problem}", advice)


def missing(manifest: Manifest, samples: int, rounds: Callable[[], int]) -> Notice | None:
    """Names what the manifest says was measured, and is not there."""
    if manifest.samples is not None and samples < manifest.samples:
        warning = folders.SAMPLES_LOST if manifest.times_arms else folders.CELLS_LOST
        return warning(stored=manifest.samples, left=samples)
    asked = manifest.study.get("rounds")
    has_whole_rounds = manifest.times_arms and manifest.schedule == "rounds"
    ran_them_all = manifest.stopped == "rounds"
    if has_whole_rounds and ran_them_all and isinstance(asked, int) and rounds() < asked:
        return folders.ROUNDS_LOST(stored=asked, left=rounds())
    return None
