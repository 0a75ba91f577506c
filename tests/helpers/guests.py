"""Guests that exist only as a script.

All of `guest` above QEMU is real, and so is the worker, which runs on this machine.
"""

import json
import struct
import sys
from contextlib import contextmanager, redirect_stdout
from fnmatch import fnmatch
from functools import cache
from io import StringIO
from types import SimpleNamespace

from helpers.fake_core import Undisturbed
from jitcost.cli import showing
from jitcost.cli.app import app
from jitcost.core.errors import LaunchFailure
from jitcost.guest import crossings, machine
from jitcost.guest.agent import Agent
from jitcost.guest.arms import ForGuests
from jitcost.guest.machine import Qemu
from jitcost.guest.survey import Survey
from jitcost.harness.page import PipePage
from jitcost.harness.programs import environment
from jitcost.host import load
from jitcost.workloads.micro import listing
from specctl.tree import Tree

BUILD = "#1 SMP today"
_KNOWN = (
    "console",
    "earlyprintk",
    "panic",
    "maxcpus",
    "mds",
    "tsx_async_abort",
    "mitigations",
    "audit",
    "nosmp",
)
_native = cache(ForGuests(install=False, timeout=60).native)
_listing = cache(listing)


def image(file, release="6.1.0", payload=b"payload"):
    data = bytearray(0x600)
    data[0x1F1] = 2  # setup_sects
    data[0x202:0x206] = b"HdrS"
    data[0x236] = 1  # xloadflags
    struct.pack_into("<H", data, 0x20E, 0x100)
    struct.pack_into("<II", data, 0x248, 0, len(payload))
    version = f"{release} (someone@somewhere) {BUILD}".encode()
    data[0x300 : 0x300 + len(version)] = version
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data + payload)
    return file


class FakeAgent(Agent):
    """As in a real kernel, buffers are cleared until both mds and tsx_async_abort are off."""

    def __init__(self, world, boot, equipment, tree):
        self.world = world
        self.boot = boot
        self.equipment = equipment
        self.tree = tree
        self.timeout = 60
        self.executed = 0
        words = set(boot.options)
        self.hypervisor = world.hypervisor or world.qemu.accelerator.signature
        self.passed_on = [
            word for word in words if word.partition("=")[0] not in _KNOWN and "." not in word
        ]
        self.pti = not words & {"pti=off", "mitigations=off"}
        self.clears = not (
            words >= {"mds=off", "tsx_async_abort=off"} or "mitigations=off" in words
        )

    def read(self, *patterns):
        clearing = "Mitigation: Clear CPU buffers" if self.clears else "Vulnerable"
        states = {
            "meltdown": "Mitigation: PTI" if self.pti else "Vulnerable",
            "retbleed": "Not affected",
        }
        states |= {"mds": clearing, "tsx_async_abort": clearing}
        files = {
            f"/sys/devices/system/cpu/vulnerabilities/{name}": text for name, text in states.items()
        } | {
            "/proc/cmdline": self.equipment.boot_line(self.boot),
            "/proc/sys/kernel/osrelease": self.boot.kernel.release,
            "/proc/sys/kernel/version": BUILD,
            "/proc/self/status": "Speculation_Store_Bypass: vulnerable",
            "/proc/cpuinfo": "flags : fpu pti" if self.pti else "flags : fpu",
            "/sys/devices/system/cpu/online": "0"
            if "nosmp" in self.boot.options
            else f"0-{self.equipment.cpus - 1}",
        }
        files |= self.world.override(self)
        return {
            path: text
            for path, text in files.items()
            if any(fnmatch(path, pattern) for pattern in patterns)
        }

    def run(self, program, subtest, count):
        self.world.fault(self)
        instructions = 300
        if self.pti:
            instructions += 100
        if self.clears:
            instructions += 5
        if self.boot.kernel.release != "6.1.0":
            instructions += 50
        if subtest == "arithmetic":
            instructions = self.world.known_loop
        self.executed += 99_999 + instructions * count
        return f"{instructions} {instructions} {instructions * count}"

    def instructions(self):
        return self.executed

    def tell(self, op, *words):
        job = self.tree.folder / "job"
        job.write_bytes(self.equipment.files["job"])
        self.worker = PipePage(
            self.world.keep(Tree([*words[:-1], job], environment(), pipes=True)), 60
        )

    def receive(self, timeout=None):
        """A worker that has ended has the status 0."""
        try:
            return self.worker.receive()
        except LaunchFailure:
            assert not self.worker.tree.output()
            return 0


class Guests:
    """Tests replace `override`, `fault`, `hypervisor` and `known_loop`."""

    def __init__(self, monkeypatch, folder, keep):
        self.monkeypatch = monkeypatch
        self.keep = keep
        self.tree = SimpleNamespace(folder=folder, reaper_pid=0)
        self.kernel = image(folder / "vmlinuz")
        self.boots = []
        self.override = lambda agent: {}
        self.fault = lambda agent: None
        self.hypervisor = None
        self.known_loop = 6
        monkeypatch.setattr(
            Qemu, "running", lambda qemu, boot, equipment: self._running(qemu, boot, equipment)
        )
        monkeypatch.setattr(Survey, "_remembered", Survey._boot)
        monkeypatch.setattr(machine, "why_no_kvm", lambda: None)
        monkeypatch.setattr(load, "Disturbance", Undisturbed)
        # Each of these starts processes, and always learns the same.
        monkeypatch.setattr(ForGuests, "native", lambda _, program: _native(program))
        monkeypatch.setattr(crossings, "listing", _listing)
        monkeypatch.setattr(machine, "asked_version", lambda *_: ["", "7.2"])

    @contextmanager
    def _running(self, qemu, boot, equipment):
        self.qemu = qemu
        if equipment.files:
            self.boots.append((" ".join(boot.options), equipment.cpus))
        yield FakeAgent(self, boot, equipment, self.tree)

    def run(self, *words):
        return command(self.monkeypatch, "guest", "--json", *words)

    def micro(self, *words, subtests="getppid"):
        return self.run("--kernel", self.kernel, *words, "--", "micro", "--subtests", subtests)


def command(monkeypatch, *words):
    """Runs a command in this process, without the report that a study draws. Errors are raised."""
    monkeypatch.setattr(sys, "argv", ["jitcost", *map(str, words)])
    monkeypatch.setattr(showing, "write_report", lambda *_: [])
    with redirect_stdout(StringIO()) as printed:
        app(sys.argv[1:], standalone_mode=False)
    return json.loads(printed.getvalue()) if "--json" in words else printed.getvalue()
