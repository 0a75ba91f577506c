"""A live capture from start to end: verified launches, files, statistics and the evidence."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from jitasm import statistics
from jitasm.analysis import Capture
from jitasm.table import SitesTable
from jitcost.capture import document, live, weighing
from jitcost.capture.document import Document, OfArm
from jitcost.capture.exact import Exact
from jitcost.core.errors import BadInput
from jitcost.core.events import Listener
from jitcost.run.attempt import Attempt, attempts, retry
from jitcost.run.plan import Plan
from jitstats.format import CAPTURES, FORMAT, MANIFEST, Launch, Manifest
from jitstats.reading import read_manifest
from jitstats.store import Store, require_unoccupied


def require_room(folder: Path) -> None:
    """A study's folder can take one capture. Nothing is ever overwritten."""
    if (folder / CAPTURES).exists() or not (folder / MANIFEST).exists():
        require_unoccupied(folder)


def _require_same_build(folder: Path, manifest: Manifest) -> None:
    if (study := read_manifest(folder)).accelerator:
        raise BadInput(f"the study in {folder} ran in guests, where asm captures nothing. Give another --out.")
    stored = {arm.name: arm for arm in study.arms}
    builds = {arm.engine.get("sha256") for arm in stored.values()}
    for arm in manifest.arms:
        if arm.engine["sha256"] not in builds or stored.get(arm.name, arm).settings != arm.settings:
            raise BadInput(
                f"the study in {folder} ran {arm.name} on another build or with other settings. "
                "Give asm the same --browser, --binary, --pref and --flag, or another --out."
            )


def _describe(
    plan: Plan, saved: Sequence[live.Saved], launches: Sequence[Launch], window: int, folder: Path
) -> Document:
    described: list[OfArm] = []
    with SitesTable(folder) as table:
        for arm in plan.arms:
            capture = Capture(arm.name, window, table)
            for each in (each for each in saved if each.arm == arm.name):
                capture.add(each.file, each.subtest).accounting = each.accounting
            observed = next(row.observed for row in reversed(launches) if row.arm == arm.name)
            found, engine = statistics.describe(capture), arm.engine.identity()
            described.append({**found, "verified": True, "wanted": arm.wanted, "observed": observed, "engine": engine})
    notes = [note for engine in dict.fromkeys(arm.engine for arm in plan.arms) for note in engine.capture_notes()]
    skipped = [arm.model_dump() for arm in plan.skipped]
    return {"format": FORMAT, "captures": described, "skipped": skipped, "notes": notes}


def run(plan: Plan, manifest: Manifest, folder: Path, tell: Listener, asked: weighing.Asked) -> Document:
    workload, joins_study = plan.protocol.workload, (folder / MANIFEST).exists()
    if "paired" not in workload.protocols:
        raise BadInput(f"{workload.title} cannot be run step by step, so asm cannot capture it.")
    if joins_study:
        _require_same_build(folder, manifest)
    launches: list[Launch] = []
    saved: list[live.Saved] = []
    notes: list[str] = []
    with document.drafted(folder) as draft, ExitStack() as resources:
        method, cautions = weighing.choose(plan, asked, manifest.seed, resources)

        def capture(attempt: Attempt) -> None:
            saved[:], notes[:] = live.capture(attempt, plan.arms, workload, method, draft, tell)

        retry(capture, attempts("capture", manifest.seed), launches.extend, tell)
        found = _describe(plan, saved, launches, asked.window, draft)
        found["notes"] += [*notes, *cautions]
        if isinstance(method, Exact) and method.trace:
            found["trace"] = method.trace.keep()
        document.save(found, draft)
    if not joins_study:
        update = {"protocol": "capture", "stopped": "rounds", "unavailable": {}}
        Store.begin(folder, manifest.model_copy(update=update)).add(launches)
    return found
