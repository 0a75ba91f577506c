import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from helpers import surveys
from helpers.cli import Cli
from helpers.fake import World
from helpers.in_process import command_in
from jitcost.arms import ssbd_effect
from specctl import control, host, kernel

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Marks the tests of whole commands and live shells, which `npm run test:fast` leaves out."""
    for item in items:
        if item.path.parent.name == "e2e" or {"make_cli", "shell"} & set(item.fixturenames):
            item.add_marker("engine")


def pytest_collection_finish():
    gc.freeze()  # Each full collection would otherwise go through all the imported libraries.


@pytest.fixture(scope="session", autouse=True)
def adopt_orphans():
    """Makes whatever escapes from jitcost a descendant of this process, where it is noticed."""
    kernel.backend().set_child_subreaper(1)


@pytest.fixture(scope="session", autouse=True)
def share_surveys(tmp_path_factory, worker_id):
    folder = tmp_path_factory.getbasetemp()
    if worker_id != "master":  # Each worker of xdist has a folder in that of the whole run.
        folder = folder.parent
    os.environ[surveys.VARIABLE] = str(folder)
    surveys.share()


@pytest.fixture(scope="session")
def make_cli():
    # Short, because Chromium puts a socket below it.
    scratch = Path(tempfile.mkdtemp(prefix="t"))
    yield lambda folder: Cli(folder, Path(tempfile.mkdtemp(prefix="", dir=scratch)))
    shutil.rmtree(scratch)


@pytest.fixture
def cli(make_cli, tmp_path):
    """Runs whole commands, and then checks that no process and no profile is left behind."""
    runner = make_cli(tmp_path)
    yield runner
    runner.assert_clean()


@pytest.fixture
def world(monkeypatch):
    """Puts the scripted engine "fake" and its machine in the place of the real ones."""
    return World(monkeypatch)


@pytest.fixture
def run_here(world, tmp_path, monkeypatch, capsys):
    """Runs a command in this process and in tmp_path, with the scripted engine."""
    return command_in(tmp_path, monkeypatch, capsys)


@pytest.fixture(scope="session")
def ssbd():
    probed = host.probe(control.SSBD)
    if not probed.controllable:
        pytest.skip(probed.reason)
    if reason := ssbd_effect.why_not_real():
        pytest.skip(reason)


@pytest.fixture(scope="session")
def two_cpus():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("It needs two CPUs.")
