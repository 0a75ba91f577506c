import os
import signal
import subprocess
import tempfile

import pytest

from helpers.cli import wait_for
from specctl import procs, status
from specctl.tree import Tree


def test_closing_ends_frozen_and_orphaned_processes_and_no_others():
    def words_in(tree):
        return {word for pid in tree.pids() for word in procs.command_line(pid)}

    command = ["sh", "-c", "(setsid sleep 61 &); sleep 62"]
    with subprocess.Popen(["sleep", "60"]) as bystander:
        with Tree(command, {"PATH": os.environ["PATH"]}) as tree:
            wait_for(lambda: {"61", "62"} <= words_in(tree))
            pids = tree.pids()
            procs.send(pids, signal.SIGSTOP)
        assert not any(map(procs.alive, pids))
        assert not tree.folder.exists()
        assert bystander.poll() is None
        bystander.kill()


def test_a_process_that_is_gone_reads_as_empty():
    with subprocess.Popen(["true"]) as gone:
        pass
    assert procs.alive(gone.pid) is False
    assert procs.threads(gone.pid) == []
    assert procs.command_line(gone.pid) == []


def test_a_command_that_cannot_start_raises_and_leaves_no_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(OSError, match="No such file"):
        Tree(["/no/such/program"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("mode", "is_on"), [("prctl", True), ("off", False)])
def test_the_command_gets_its_state_and_a_group_of_its_own(ssbd, mode, is_on):
    with Tree(["/bin/sh", "-c", "echo; read line"], pipes=True, modes=(mode, "keep")) as tree:
        tree.pipes[1].readline()
        [pid] = tree.pids()
        assert (status.of_thread(pid).ssbd, os.getpgid(pid)) == (is_on, pid)
        assert status.of_thread(tree.reaper_pid).ssbd is False


def test_a_command_that_cannot_start_in_its_state_says_why_and_leaves_the_folder_to_the_reaper():
    with Tree(["/no/such/program"], pipes=True, modes=("keep", "keep")) as tree:
        assert tree.pipes[1].read() == b""
        assert tree.output() == "specctl: cannot run /no/such/program: No such file or directory\n"
        assert tree.folder.exists()
