"""Real boots of Debian's kernel, in the emulator.

Each costs seconds, so the logic is tested on scripted guests.
"""

import os
import signal
from dataclasses import replace

import pytest

from helpers.cli import wait_for
from helpers.guests import command
from jitcost.core.errors import JitcostError, LaunchFailure
from jitcost.guest import crossings, machine, plan
from jitcost.guest.kernel import Kernel
from jitcost.guest.machine import QEMU, Boot, Equipment, Qemu
from specctl import procs


@pytest.fixture(scope="module")
def kernel():
    return Kernel.given([], install=True)[0]


@pytest.fixture
def qemu():
    return Qemu(machine.EMULATOR, 200, 200, install=True)


@pytest.fixture
def here(monkeypatch, tmp_path):
    monkeypatch.setenv("JITCOST_LOCK", f"test{os.getpid()}")
    monkeypatch.chdir(tmp_path)
    return lambda *words: command(monkeypatch, "guest", "--json", *words)


def test_page_table_isolation_adds_the_same_instructions_to_every_system_call(here):
    lines = ("--append", "pti=off", "--append", "pti=on")
    summary = here("--emulate", *lines, "micro", "--subtests", "getppid,pipe-one-cpu")
    off, on = summary["arms"]
    assert [arm["observed"]["vulnerabilities"]["meltdown"] for arm in (off, on)] == [
        "Vulnerable",
        "Mitigation: PTI",
    ]
    assert (summary["accelerator"], on["score_loss_pct"], on["absolute"]) == (
        "emulated",
        None,
        None,
    )
    assert "getppid" not in on["instructions_spread"]
    one_call, two_calls = (
        on["instructions"][name] - count for name, count in off["instructions"].items()
    )
    assert 4 < one_call < 40
    assert two_calls == pytest.approx(2 * one_call, abs=2)


def test_the_timed_path_with_the_emulator_in_the_place_of_kvm(here, monkeypatch, kernel):
    monkeypatch.setattr(
        plan, "choose_accelerator", lambda emulate: replace(machine.EMULATOR, name="kvm")
    )
    # The modules are found from where the image lies, so before it is swapped for a quicker one.
    assert kernel.modules(["ext4"])
    monkeypatch.setattr(kernel, "image", kernel.for_emulator)
    monkeypatch.setattr(crossings, "TIMED_ON_DISK", {"small-files": 4, "large-file": 2})
    monkeypatch.setattr(Kernel, "given", lambda *_, install: [kernel])
    (arm,) = here(
        "--cpus", 1, "--rounds", 1, "micro", "--subtests", "getppid,small-files,large-file"
    )["arms"]
    times = arm["absolute"]["subtests"]
    assert (arm["verified"], arm["absolute"]["unit"]) == (True, "ns")
    assert list(times) == ["getppid", "small-files", "large-file"]


def test_a_guest_reads_the_hosts_files_and_has_no_network_and_no_way_to_write(
    qemu, kernel, tmp_path
):
    (file := tmp_path / "a b").write_text("kept\n")
    with qemu.running(Boot(kernel, ()), Equipment(host_files=True)) as agent:
        assert agent.run("/bin/cat", file) == "kept"
        assert (
            agent.run("/bin/sh", "-c", "echo /sys/class/net/* > /tmp/own && cat /tmp/own")
            == "/sys/class/net/lo"
        )
        with pytest.raises(LaunchFailure, match="exited with"):
            agent.run("/bin/sh", "-c", 'echo lost > "$0"', file)
        assert file.read_text() == "kept\n"
        (process,) = agent.tree.pids()
        os.kill(agent.tree.reaper_pid, signal.SIGKILL)
        wait_for(lambda: not procs.alive(process))
    for left in agent.tree.folder.iterdir():
        left.unlink()
    agent.tree.folder.rmdir()


def test_a_panic_a_hang_and_a_missing_driver_give_their_cause_and_the_console(
    qemu, kernel, monkeypatch
):
    def failure(options, equipment):
        with pytest.raises(JitcostError) as caught, qemu.running(Boot(kernel, options), equipment):
            pass
        return str(caught.value)

    said = failure(("mem=32M",), Equipment())
    assert "panicked" in said
    assert "last lines of its console:\n  | " in said
    monkeypatch.setattr(kernel, "modules", lambda names: {})
    assert "lacks a driver for the emulated disk" in failure((), Equipment(disk=True))
    qemu.boot_seconds = 0.2
    assert "did not boot within 0.2 s" in failure((), Equipment())


def test_no_guest_outlives_a_killed_jitcost(cli, kernel):
    running = cli.start("guest", "--emulate", "--append", "audit=0", "--", "micro")

    def is_guest(pid):
        words = procs.command_line(pid)
        return words[:1] == [QEMU] and "-kernel" in words

    wait_for(lambda: any(map(is_guest, running.pids())))
    os.killpg(running.process.pid, signal.SIGKILL)
    running.finish(-signal.SIGKILL)
