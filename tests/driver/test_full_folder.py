"""A TMPDIR that is too small gets one sentence, however the failure shows."""

import errno
import os
import shutil
import tempfile
from types import SimpleNamespace

import pytest

from jitcost.core import errors
from jitcost.engines.firefox import instance
from jitcost.harness.page import PipePage
from specctl.tree import Tree


@pytest.fixture
def sentence(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return (
        f"the temporary folder {tmp_path} is full: "
        "set TMPDIR to a folder with about 100 MB free for each arm."
    )


def copy_profile(folder, destination):
    def no_space(_source, file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), file)

    (folder / "profile").mkdir()
    for number in range(50):
        (folder / "profile" / f"{number}.sqlite").touch()
    shutil.copytree(folder / "profile", folder / destination, copy_function=no_space)


def leave_free(monkeypatch, mebibytes):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=mebibytes << 20))


def test_a_profile_that_cannot_be_copied(tmp_path, sentence, capsys):
    with pytest.raises(SystemExit), errors.exit_on_error():
        copy_profile(tmp_path, "jitcost-0/profile")
    assert capsys.readouterr().err == f"error: {sentence}\n"


def test_a_copy_to_another_folder_is_not_blamed_on_tmpdir(tmp_path, sentence, capsys):
    with pytest.raises(SystemExit), errors.exit_on_error():
        copy_profile(tmp_path, "results")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"error: No space left on device: {tmp_path}/results/")


def test_a_launch_of_firefox_that_runs_out_of_space(tmp_path, sentence, monkeypatch):
    leave_free(monkeypatch, 0)
    with pytest.raises(errors.JitcostError) as failure, instance._driving("to start"):
        copy_profile(tmp_path, "jitcost-0/profile")
    assert str(failure.value) == sentence


@pytest.mark.parametrize(("mebibytes", "said"), [(0, "set TMPDIR"), (500, "the process died")])
def test_an_engine_that_dies(sentence, monkeypatch, mebibytes, said):
    leave_free(monkeypatch, mebibytes)
    with Tree(["/bin/true"], pipes=True) as tree, pytest.raises(errors.JitcostError, match=said):
        PipePage(tree, 30).call("ping")
