"""Goes on with a stored study, and only if nothing that bears on its figures has changed."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from jitcost.core import defaults
from jitcost.core.errors import BadInput
from jitcost.study.model import Study
from jitstats.format import MANIFEST, Manifest


def newest_folder() -> Path:
    manifests = sorted(Path(defaults.RESULTS).glob(f"*/{MANIFEST}"), key=lambda file: file.stat().st_mtime)
    if not manifests:
        raise BadInput(f"there is no study to resume in {defaults.RESULTS}/. Name its folder with --out.")
    return manifests[-1].parent


def stored_study(manifest: Manifest) -> Study:
    try:
        return Study.model_validate({"collector": manifest.collector, "schedule": manifest.schedule} | manifest.study)
    except ValidationError:
        raise BadInput("the stored study cannot be read by this jitcost. Upgrade it, or start a new study.") from None


def _essentials(manifest: Manifest) -> dict[str, object]:
    return {
        "machine": manifest.machine,
        "study": {
            "arms": [arm.name for arm in manifest.arms],
            "protocol": manifest.protocol,
            "collector": manifest.collector,
            "schedule": manifest.schedule,
            "lanes": manifest.study.get("lanes", 1),
            "seed": manifest.seed,
            "workload": manifest.workload.model_dump(),
        },
        "binary": {arm.name: {key: arm.engine.get(key) for key in ("version", "sha256")} for arm in manifest.arms},
        "study settings": {arm.name: arm.settings for arm in manifest.arms},
    }


def _differences(path: str, before: object, now: object) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _differences(f"{path} {key}".lstrip(), before.get(key), now.get(key))
    elif json.dumps(before) != json.dumps(now):
        yield f"  {path}: was {json.dumps(before)}, is {json.dumps(now)}"


def require_same(folder: Path, stored: Manifest, now: Manifest) -> None:
    before, after = _essentials(stored), _essentials(now)
    for part in before:
        if found := list(_differences("", before[part], after[part])):
            advice = "Leave out the options that differ, or start a new study without --resume."
            heading = f"{folder} cannot be resumed with a different {part.removesuffix(' settings')}:"
            raise BadInput("\n".join([heading, *found[:8], advice]))
