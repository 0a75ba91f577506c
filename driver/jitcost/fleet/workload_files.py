"""Finds the files of a user's workload by trying it on this machine, so that no other file is sent to a host."""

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
    """The path of a build is the host's. Where this machine has none there, its usual build stands in."""
    browser = study.browser
    if "/" in browser and not Path(browser).exists():
        raise BadInput(
            f"fleet tries the workload here to find its files, and {browser} is not on this machine. "
            f"Name the engine too: --browser NAME --binary {browser}"
        )
    binary = study.binary if study.binary and shutil.which(study.binary) else None
    surveyor.flags = study.flags
    return surveyor.engine(browser, binary)


def _try(source: sources.Source, study: Study, *, wait: bool) -> Sequence[Path]:
    """Returns the files that the workload loaded. One that does not run is refused here, and not on every host."""
    workload = Own(source, [])
    with (
        lock.machine(
            wait, lambda event: cache.announce("waiting for a study on this machine to end")
        ),
        Surveyor(install=False, timeout=study.timeout_seconds) as surveyor,
    ):
        engine = _engine(surveyor, study)
        if workload.needs_browser and not engine.is_browser:
            raise BadInput(f"{workload.title} needs a browser, and {engine.title} is a shell.")
        workload.try_on(partial(plain_session, engine))
    return workload.fingerprint.files()


def loaded(reference: Reference, study: Study, *, wait: bool) -> dict[str, bytes]:
    """Returns the contents of each file by its name in the workload's folder, the entry first.

    Nothing from above that folder is among them, and no hidden file unless a module imports it.
    """
    source = sources.of_path(reference)
    root = source.files[0].parent
    read = [
        file.relative_to(root).as_posix()
        for file in _try(source, study, wait=wait)
        if file.is_relative_to(root)
    ]
    served = (
        list(source.site.loaded) if isinstance(source.site, Folder) else []
    )  # These may be the names of links.
    names = [file.relative_to(root).as_posix() for file in source.files]
    names += sorted(
        name for name in {*read, *served} if is_shown(root, name, (root / name).resolve())
    )
    folder = Path(str(source.entry["folder"]))  # The imports of the modules in here are resolved.
    names += [file.relative_to(folder).as_posix() for file in source.on_disk]
    files = {name: folder / name for name in names}
    if sum(file.stat().st_size for file in files.values()) > MAX_BYTES:
        raise BadInput(
            f"the workload in {root} loads more than the limit of {MAX_BYTES >> 20} MiB. Make its input smaller."
        )
    return {name: file.read_bytes() for name, file in files.items()}
