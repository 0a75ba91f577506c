"""Whether a folder's rows are still those that its study wrote."""

from collections.abc import Callable, Sequence
from pathlib import Path

from jitstats.store.format import (
    COMPLETED,
    COUNTED,
    Damaged,
    Launch,
    Manifest,
    ResultsError,
    Sample,
)
from jitstats.warnings import Notice, folders


def _foreign(manifest: Manifest, launch: Launch) -> str | None:
    arm = next((arm for arm in manifest.arms if arm.name == launch.arm), None)
    if launch.study not in (None, manifest.identity):
        return "belongs to another study"
    if not (arm or manifest.attribution or manifest.holds_only_code):
        return "is of an arm that this study does not have"
    if arm and launch.engine and launch.engine.get("sha256") != arm.engine.get("sha256"):
        return "ran another build than its arm"
    if arm and launch.purpose == "samples":
        # A later release may verify more than the manifest says, and fewer of the user's prefs.
        # A resume may find the same build at another path.
        claims = {
            key: value
            for key, value in arm.wanted.items()
            if not key.startswith(("pref:", "program"))
        }
        if launch.settings != arm.settings or any(
            launch.wanted.get(key) != value for key, value in claims.items()
        ):
            return "had other settings than its arm"
    return None


def require_one_study(
    folder: Path, manifest: Manifest, launch_rows: Sequence[Launch], samples: Sequence[Sample]
) -> None:
    """A row that is there twice, or that came from elsewhere, would make a figure wrong or an interval too narrow."""

    def damaged(problem: str) -> ResultsError:
        return Damaged(
            f"{folder} is damaged: {problem}",
            "restore it from a copy, and use compare to see two studies",
        )

    counted = manifest.metric in (COUNTED, COMPLETED)
    if (
        manifest.accelerator != manifest.machine.get("accelerator", manifest.accelerator)
        or counted > manifest.emulated
    ):
        raise damaged(
            f"its accelerator, {manifest.accelerator}, is not the one that ran its guests"
        )
    launches = {row.id: row for row in launch_rows}
    for launch in launch_rows:
        if problem := _foreign(manifest, launch):
            raise damaged(f"launch {launch.id} ({launch.arm}, round {launch.round}) {problem}")
    seen = set()
    for row in samples:
        key = (
            row.round,
            row.group,
            row.replicate,
            row.arm,
            row.subtest,
            row.metric,
            *row.factors.items(),
        )
        if key in seen:
            raise damaged(f"round {row.round} has the sample of {row.arm} on {row.subtest} twice")
        if (own := launches.get(row.launch)) and (own.round, own.arm) != (row.round, row.arm):
            raise damaged(
                f"{row.arm}'s sample in round {row.round} names a launch of {own.arm} in round {own.round}"
            )
        seen.add(key)
    if manifest.samples is not None and len(samples) > manifest.samples:
        raise damaged(f"it has {len(samples)} samples, and its study ended with {manifest.samples}")


def missing(manifest: Manifest, samples: int, rounds: Callable[[], int]) -> Notice | None:
    """Names what the manifest says was measured, and is not there."""
    asked = manifest.study.get("rounds")
    if manifest.samples is not None and samples < manifest.samples:
        kind = folders.SAMPLES_LOST if manifest.times_arms else folders.CELLS_LOST
        return kind(stored=manifest.samples, left=samples)
    ran_whole_rounds = manifest.times_arms and manifest.schedule == manifest.stopped == "rounds"
    if ran_whole_rounds and isinstance(asked, int) and rounds() < asked:
        return folders.ROUNDS_LOST(stored=asked, left=rounds())
    return None
