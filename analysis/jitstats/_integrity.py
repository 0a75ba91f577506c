"""Whether a folder's rows are still those that its study wrote."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from jitstats.format import Launch, Manifest, ResultsError, Sample


def _foreign(manifest: Manifest, launch: Launch) -> str | None:
    arm = next((arm for arm in manifest.arms if arm.name == launch.arm), None)
    if launch.study not in (None, manifest.identity):
        return "belongs to another study"
    if not (arm or manifest.attribution or manifest.protocol == "capture"):
        return "is of an arm that this study does not have"
    if arm and launch.engine and launch.engine.get("sha256") != arm.engine.get("sha256"):
        return "ran another build than its arm"
    if arm and launch.purpose == "samples":
        # A later release may verify more than the manifest says, and fewer of the user's prefs.
        # A resume may find the same build at another path.
        claims = (
            launch.wanted.get(key) == value
            for key, value in arm.wanted.items()
            if not key.startswith(("pref:", "program"))
        )
        if launch.settings != arm.settings or not all(claims):
            return "had other settings than its arm"
    return None


def require_one_study(
    folder: Path, manifest: Manifest, launches: Mapping[str, Launch], samples: Sequence[Sample]
) -> None:
    """A row that is there twice, or that came from elsewhere, would make a figure wrong or an interval too narrow."""

    def damaged(problem: str) -> ResultsError:
        return ResultsError(f"{folder} is damaged: {problem}. Restore it from a copy. To see two studies, use compare.")

    for launch in launches.values():
        if problem := _foreign(manifest, launch):
            raise damaged(f"launch {launch.id} ({launch.arm}, round {launch.round}) {problem}")
    seen = set()
    for row in samples:
        key = row.round, row.group, row.replicate, row.arm, row.subtest, row.metric, *row.factors.items()
        if key in seen:
            raise damaged(f"round {row.round} has the sample of {row.arm} on {row.subtest} twice")
        if (own := launches.get(row.launch)) and (own.round, own.arm) != (row.round, row.arm):
            raise damaged(
                f"a sample of {row.arm} in round {row.round} names a launch of {own.arm} in round {own.round}"
            )
        seen.add(key)
    if manifest.samples is not None and len(samples) > manifest.samples:
        raise damaged(f"it has {len(samples)} samples, and its study ended with {manifest.samples}")


def missing(manifest: Manifest, samples: int, rounds: Callable[[], int]) -> str | None:
    """What the manifest says was measured, and is not there."""
    asked = manifest.study.get("rounds")
    if manifest.samples is not None and samples < manifest.samples:
        return f"The folder is damaged: its study ended with {manifest.samples} samples, and {samples} are left."
    if manifest.stopped == "rounds" and manifest.protocol != "capture" and isinstance(asked, int) and rounds() < asked:
        return f"The folder is damaged: its study ran {asked} rounds, and {rounds()} are left whole."
    return None
