"""Goes on with a stored study, and only if nothing that bears on its figures has changed."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from jitcost.core import defaults
from jitcost.core.errors import BadInput
from jitcost.core.paths import VERSION
from jitcost.study.model import Study
from jitstats.explanation._stored import is_single_file
from jitstats.explanation.record import FILE as EXPLANATION
from jitstats.format import CAPTURES, MANIFEST, Manifest, ResultsError
from jitstats.reading import read_manifest
from jitstats.results import load

#: What an arm gets from where jitcost runs, and not from its settings.
_INHERITED = ("ssbd", "stibp", "sandbox")
#: Earlier versions whose cells may be pooled with those of this one.
_SAME_METHOD = ("0.1.0",)
#: These are found out during a run, or only say what is shown.
_FREE_OPTIONS = ("sampler", "written", "top", "simulation")


def _made_by(command: str, folder: Path) -> tuple[Path, Manifest] | None:
    """A capture that joined a study has its rows in a folder of its own."""
    for place in (folder, folder / CAPTURES) if (folder / CAPTURES / MANIFEST).exists() else (folder,):
        manifest = load(place).manifest if is_single_file(place) else read_manifest(place)
        if manifest.command[:1] == [command]:
            return place, manifest
    return None


def find(folder: Path | None, command: str) -> tuple[Path, Manifest]:
    """Returns the place and the manifest of what `command` can go on with, in that folder or else the newest."""
    if folder:
        if found := _made_by(command, folder):
            return found
        raise BadInput(f"{folder} was not made by {command}, so {command} cannot resume it.")
    files = [file for name in (MANIFEST, EXPLANATION) for file in Path(defaults.RESULTS).glob(f"*/{name}")]
    for file in sorted(files, key=lambda file: file.parent.stat().st_mtime, reverse=True):
        with suppress(ResultsError):
            if found := _made_by(command, file.parent):
                return found
    raise BadInput(
        f"there is no study to resume in {defaults.RESULTS}/ that {command} made. Name its folder with --out."
    )


def stored_study(manifest: Manifest) -> Study:
    try:
        return Study.model_validate({"collector": manifest.collector, "schedule": manifest.schedule} | manifest.study)
    except ValidationError:
        raise BadInput("the stored study cannot be read by this jitcost. Upgrade it, or start a new study.") from None


def _essentials(manifest: Manifest) -> dict[str, object]:
    return {
        "jitcost": {"version": VERSION if manifest.tool_version in _SAME_METHOD else manifest.tool_version},
        "guest": {key: fact for key, fact in manifest.machine.items() if key.startswith("guest_")},
        "machine": manifest.machine,
        "script": manifest.inputs,
        "study": {
            "arms": [arm.name for arm in manifest.arms],
            "protocol": manifest.protocol,
            "collector": manifest.collector,
            "schedule": manifest.schedule,
            "lanes": manifest.study.get("lanes", 1),
            "seed": manifest.seed,
            "options": {key: value for key, value in manifest.options.items() if key not in _FREE_OPTIONS},
            "workload": manifest.workload.model_dump(),
        },
        "binary": {arm.name: {key: arm.engine.get(key) for key in ("version", "sha256")} for arm in manifest.arms},
        "study state": {arm.name: {key: arm.wanted.get(key) for key in _INHERITED} for arm in manifest.arms},
        "study settings": {arm.name: arm.settings for arm in manifest.arms},
    }


def _differences(path: str, before: object, now: object) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _differences(f"{path} {key}".lstrip(), before.get(key), now.get(key))
    elif json.dumps(before) != json.dumps(now):
        yield f"  {path}: was {json.dumps(before)}, is {json.dumps(now)}"


def require_same(folder: Path, stored: Manifest, now: Manifest) -> None:
    # What an earlier release did not record cannot have changed.
    known = {"machine": {key: now.machine.get(key) for key in stored.machine}, "inputs": stored.inputs and now.inputs}
    known["options"] = {key: value for key, value in now.options.items() if key in stored.options}
    before, after = _essentials(stored), _essentials(now.model_copy(update=known))
    for part in before:
        if found := list(_differences("", before[part], after[part])):
            advice = "Leave out the options that differ, or start a new study without --resume."
            heading = f"{folder} cannot be resumed with a different {part.split()[0]}:"
            raise BadInput("\n".join([heading, *found[:8], advice]))
