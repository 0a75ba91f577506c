"""How many rounds a study needs before its intervals are believed."""

from jitstats.stats.stopping import MIN_ROUNDS, least_rounds
from jitstats.store import cells, core
from jitstats.store.format import Manifest
from jitstats.store.results import Results


def enough_rounds(manifest: Manifest) -> dict[str, int]:
    """Returns the rounds that each arm needs before its interval is believed.

    Unless the core is the study's own, SSBD's cost moves with the neighbours from launch to launch.
    Such an arm needs as many rounds as a study of whole rounds does: fewer agree by chance too
    often.
    """
    least = manifest.least_rounds
    if manifest.schedule == "rounds":
        least = least_rounds(bool(manifest.attribution))
    needed = {arm.name: least for arm in manifest.arms}
    if manifest.times_arms and core.state_of(manifest) != "own":
        for arm in manifest.arms:
            if arm.wanted.get("ssbd") != manifest.arms[0].wanted.get("ssbd"):
                needed[arm.name] = max(least, MIN_ROUNDS)
    return needed


def rounds_needed(results: Results) -> int:
    return max(enough_rounds(results.manifest).values())


def is_rough(results: Results) -> bool:
    """Tells whether some arm has too few rounds for its interval to be believed."""
    manifest = results.manifest
    if not manifest.has_costs:
        return False
    for arm, needed in enough_rounds(manifest).items():
        if cells.finished(results.all_cells, manifest, [arm]) < needed:
            return True
    return False
