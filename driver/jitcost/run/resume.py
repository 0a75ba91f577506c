"""Resumes a stored study, but only if nothing that affects its figures has changed."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from jitcost.core import defaults
from jitcost.core.errors import BadInput
from jitcost.study.model import Study
from jitstats.kinds.loading import load
from jitstats.store.format import CAPTURES, FORMAT, MANIFEST, SINGLE_FILE, Manifest, ResultsError
from jitstats.store.migration import is_single_file
from jitstats.store.reading import read_manifest

#: What an arm gets from where jitcost runs, and not from its settings.
_INHERITED = ("ssbd", "stibp", "sandbox")
#: The options that are found out during a run, or only say what is shown.
_FREE_OPTIONS = ("sampler", "written", "top", "simulation")
#: What to do about a difference that no option need have caused.
_REMEDIES = {
    "jitcost": "Use the version of jitcost that began the study",
    "machine": "Resume it on the machine that began it, with the same kernel",
    "script": "Restore the earlier files",
    "binary": "Give the same build, and check that PATH finds the same program",
}
_LISTED_DIFFERENCES = 8


def _require_this_format(folder: Path, manifest: Manifest) -> None:
    if manifest.format < FORMAT:
        raise BadInput(
            f"{folder} has format {manifest.format}, which was measured by an older method, so "
            "new measurements cannot be added to it. Start the study again without --resume. "
            "You can still read this folder with report and compare."
        )


def _made_by(command: str, folder: Path) -> tuple[Path, Manifest] | None:
    """Returns the place and the manifest of the rows that the command made in that folder."""
    places = [folder]
    if (folder / CAPTURES / MANIFEST).exists():  # A capture that joined a study has its rows here.
        places.append(folder / CAPTURES)
    for place in places:
        manifest = load(place).manifest if is_single_file(place) else read_manifest(place)
        if manifest.command[:1] == [command]:
            _require_this_format(folder, manifest)
            return place, manifest
    return None


def _newest_first() -> list[Path]:
    results = Path(defaults.RESULTS)
    files = [*results.glob(f"*/{MANIFEST}"), *results.glob(f"*/{SINGLE_FILE}")]
    folders = [file.parent for file in files]
    return sorted(folders, key=lambda folder: folder.stat().st_mtime, reverse=True)


def find(folder: Path | None, command: str) -> tuple[Path, Manifest]:
    """Returns the place and the manifest of the study that `command` can resume.

    Without a folder, it takes the command's newest in results/.
    """
    if folder:
        if resumable := _made_by(command, folder):
            return resumable
        raise BadInput(
            f"{folder} was not made by {command}, so {command} cannot resume it. "
            "Use the command that made it, or choose another --out."
        )
    for candidate in _newest_first():
        with suppress(ResultsError):
            if resumable := _made_by(command, candidate):
                return resumable
    raise BadInput(
        f"there is no study to resume in {defaults.RESULTS}/ that {command} made. "
        "Give the study's folder with --out."
    )


def stored_study(manifest: Manifest) -> Study:
    """Returns the study that a manifest records."""
    try:
        return Study.model_validate(manifest.study)
    except ValidationError:
        raise BadInput(
            "this version of jitcost cannot read the stored study. "
            "Upgrade jitcost, or start a new study."
        ) from None


def _picked(facts: Mapping[str, object], keys: Sequence[str]) -> dict[str, object]:
    return {key: facts.get(key) for key in keys}


def _essentials(manifest: Manifest) -> list[tuple[str, object]]:
    """Returns the facts that may not change, each with the word that a refusal uses for them."""
    arms = manifest.arms
    of_guests = {key: fact for key, fact in manifest.machine.items() if key.startswith("guest_")}
    options = {key: value for key, value in manifest.options.items() if key not in _FREE_OPTIONS}
    study = {
        "arms": [arm.name for arm in arms],
        "protocol": manifest.protocol,
        "collector": manifest.collector,
        "schedule": manifest.schedule,
        "lanes": manifest.study.get("lanes", 1),
        "shared_core": manifest.study.get("shared_core"),
        "seed": manifest.seed,
        "options": options,
        "workload": manifest.workload.model_dump(),
    }
    return [
        ("jitcost", {"version": manifest.tool_version}),
        ("guest", of_guests),
        ("machine", manifest.machine),
        ("script", manifest.inputs),
        ("study", study),
        ("binary", {arm.name: _picked(arm.engine, ("version", "sha256")) for arm in arms}),
        ("study", {arm.name: _picked(arm.wanted, _INHERITED) for arm in arms}),
        ("study", {arm.name: arm.settings for arm in arms}),
    ]


def _differences(path: str, before: object, now: object) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _differences(f"{path} {key}".lstrip(), before.get(key), now.get(key))
    elif json.dumps(before) != json.dumps(now):
        yield f"  {path}: was {json.dumps(before)}, is {json.dumps(now)}"


def require_same(folder: Path, stored: Manifest, now: Manifest) -> None:
    """Refuses a resume whose plan differs from the stored one in what bears on the figures."""
    for (word, before), (_, after) in zip(_essentials(stored), _essentials(now), strict=True):
        if differences := list(_differences("", before, after)):
            heading = f"{folder} cannot be resumed with a different {word}:"
            remedy = _REMEDIES.get(word, "Leave out the options that differ")
            advice = f"{remedy}, or start a new study without --resume."
            raise BadInput("\n".join([heading, *differences[:_LISTED_DIFFERENCES], advice]))
