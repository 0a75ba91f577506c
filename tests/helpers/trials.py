"""Tries many workloads in one launch of a real engine."""

from contextlib import contextmanager, nullcontext

from jitcost import workloads
from jitcost.arms.session import plain_session
from jitcost.arms.survey import Surveyor

#: An expression that takes some microseconds, and that no compiler can remove.
WORK = "Array.from({ length: 999 }, Math.random).length"


def write(folder, files):
    """Writes texts or bytes below a folder, by their names, and returns that folder."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@contextmanager
def launched(browser):
    with (
        Surveyor(install=True, timeout=60) as surveyor,
        plain_session(surveyor.engine(browser)) as session,
    ):
        yield session


def tried(session, text, subtests=(), *, cold=False):
    """Returns the workload that --workload would make of `text`, after its trial."""
    workload = workloads.create(str(text), subtests)
    workload.cold = cold
    workload.try_on(lambda: nullcontext(session))
    return workload
