"""Finds the files of a user's workload by trying it here, so that no other goes to a host."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from jitcost.arms.session import plain_session
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.engines.base import Engine
from jitcost.harness.sites import Folder, is_shown
from jitcost.host import lock
from jitcost.setup import cache
from jitcost.study.model import Study
from jitcost.study.own_code import Reference
from jitcost.workloads import sources
from jitcost.workloads.own import Own

MAX_BYTES = 64 << 20


def _engine(surveyor: Surveyor, study: Study) -> Engine:
    """Returns the engine for the trial.

    The path of a build is the host's. If this machine has none there, its usual build stands in.
    """
    browser = study.browser
    if "/" in browser and not Path(browser).exists():
        raise BadInput(
            f"fleet runs the workload once on this machine to find its files, but {browser} does "
            f"not exist here. Name the engine as well: --browser NAME --binary {browser}"
        )
    binary = study.binary if study.binary and shutil.which(study.binary) else None
    surveyor.flags = study.flags
    return surveyor.engine(browser, binary)


def _announce_waiting(_event: object) -> None:
    cache.announce("waiting for a study on this machine to end")


def _files_in_trial(source: sources.Source, study: Study, *, wait: bool) -> Sequence[Path]:
    """Tries the workload, and returns the files that it loaded.

    A workload that does not run is refused here, and not on every host.
    """
    workload = Own(source, [])
    with (
        lock.machine(wait, _announce_waiting),
        Surveyor(install=False, timeout=study.timeout_seconds) as surveyor,
    ):
        engine = _engine(surveyor, study)
        if workload.needs_browser and not engine.is_browser:
            raise BadInput(
                f"{workload.title} needs a browser, but {engine.title} is a shell. "
                "Use --browser firefox or --browser chromium."
            )
        workload.try_on(partial(plain_session, engine))
    return workload.fingerprint.files()


def loaded(reference: Reference, study: Study, *, wait: bool) -> dict[str, bytes]:
    """Returns the contents of each file by its name in the workload's folder, the entry first.

    Nothing from above that folder is among them, and no hidden file unless a module imports it.
    """
    source = sources.of_path(reference)
    root = source.files[0].parent
    in_trial = _files_in_trial(source, study, wait=wait)
    used = {file.relative_to(root).as_posix() for file in in_trial if file.is_relative_to(root)}
    if isinstance(source.site, Folder):
        used.update(source.site.loaded)  # These may be the names of links.
    # In this folder, the imports of the modules are resolved.
    folder = Path(str(source.entry["folder"]))
    names = [file.relative_to(root).as_posix() for file in source.files]
    names += sorted(name for name in used if is_shown(root, name, (root / name).resolve()))
    names += [file.relative_to(folder).as_posix() for file in source.on_disk]
    files = {name: folder / name for name in names}
    if sum(file.stat().st_size for file in files.values()) > MAX_BYTES:
        raise BadInput(
            f"the workload in {root} loads more than the limit of {MAX_BYTES >> 20} MiB. "
            "Make its input smaller."
        )
    return {name: file.read_bytes() for name, file in files.items()}
