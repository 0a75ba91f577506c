"""Goes on with a stored study, and only if nothing that bears on its figures has changed."""

import json
from collections.abc import Iterator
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
#: These are found out during a run, or only say what is shown.
_FREE_OPTIONS = ("sampler", "written", "top", "simulation")


def _require_this_format(folder: Path, manifest: Manifest) -> None:
    if manifest.format < FORMAT:
        raise BadInput(
            f"{folder} has format {manifest.format}. Its cells were measured by another method, so new "
            "ones cannot be added to them. Start the study again without --resume. "
            "report and compare still read this folder."
        )


def _made_by(command: str, folder: Path) -> tuple[Path, Manifest] | None:
    """A capture that joined a study has its rows in a folder of its own."""
    for place in (
        (folder, folder / CAPTURES) if (folder / CAPTURES / MANIFEST).exists() else (folder,)
    ):
        manifest = load(place).manifest if is_single_file(place) else read_manifest(place)
        if manifest.command[:1] == [command]:
            _require_this_format(folder, manifest)
            return place, manifest
    return None


def find(folder: Path | None, command: str) -> tuple[Path, Manifest]:
    """Returns the place and the manifest of what `command` can go on with, in that folder or else the newest."""
    if folder:
        if found := _made_by(command, folder):
            return found
        raise BadInput(f"{folder} was not made by {command}, so {command} cannot resume it.")
    files = [
        file
        for name in (MANIFEST, SINGLE_FILE)
        for file in Path(defaults.RESULTS).glob(f"*/{name}")
    ]
    for file in sorted(files, key=lambda file: file.parent.stat().st_mtime, reverse=True):
        with suppress(ResultsError):
            if found := _made_by(command, file.parent):
                return found
    raise BadInput(
        f"there is no study to resume in {defaults.RESULTS}/ that {command} made. Name its folder with --out."
    )


def stored_study(manifest: Manifest) -> Study:
    try:
        return Study.model_validate(manifest.study)
    except ValidationError:
        raise BadInput(
            "the stored study cannot be read by this jitcost. Upgrade it, or start a new study."
        ) from None


def _essentials(manifest: Manifest) -> dict[str, object]:
    return {
        "jitcost": {"version": manifest.tool_version},
        "guest": {key: fact for key, fact in manifest.machine.items() if key.startswith("guest_")},
        "machine": manifest.machine,
        "script": manifest.inputs,
        "study": {
            "arms": [arm.name for arm in manifest.arms],
            "protocol": manifest.protocol,
            "collector": manifest.collector,
            "schedule": manifest.schedule,
            "lanes": manifest.study.get("lanes", 1),
            "shared_core": manifest.study.get("shared_core"),
            "seed": manifest.seed,
            "options": {
                key: value for key, value in manifest.options.items() if key not in _FREE_OPTIONS
            },
            "workload": manifest.workload.model_dump(),
        },
        "binary": {
            arm.name: {key: arm.engine.get(key) for key in ("version", "sha256")}
            for arm in manifest.arms
        },
        "study state": {
            arm.name: {key: arm.wanted.get(key) for key in _INHERITED} for arm in manifest.arms
        },
        "study settings": {arm.name: arm.settings for arm in manifest.arms},
    }


def _differences(path: str, before: object, now: object) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _differences(f"{path} {key}".lstrip(), before.get(key), now.get(key))
    elif json.dumps(before) != json.dumps(now):
        yield f"  {path}: was {json.dumps(before)}, is {json.dumps(now)}"


def require_same(folder: Path, stored: Manifest, now: Manifest) -> None:
    before = _essentials(stored)
    after = _essentials(now)
    for part in before:
        if found := list(_differences("", before[part], after[part])):
            advice = "Leave out the options that differ, or start a new study without --resume."
            heading = f"{folder} cannot be resumed with a different {part.split()[0]}:"
            raise BadInput("\n".join([heading, *found[:8], advice]))
