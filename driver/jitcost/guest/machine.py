"""QEMU: what runs a guest's instructions, what a guest is given, and one boot from end to end."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from jitcost.core.errors import BadInput, JitcostError, LaunchFailure, Unverified, quoted
from jitcost.core.interrupts import clock
from jitcost.guest import initramfs
from jitcost.guest.agent import MONITOR, Agent
from jitcost.guest.kernel import Kernel
from jitcost.harness.programs import asked_version, environment
from jitcost.host.machine import why_no_kvm
from jitcost.setup import system
from specctl.tree import Tree


@dataclass(frozen=True)
class Accelerator:
    """What runs a guest's instructions: the host's CPU through KVM, or QEMU's emulator."""

    name: Literal["kvm", "emulated"]
    arguments: Sequence[str]
    #: What a guest has to read in CPUID's hypervisor leaf.
    signature: str

    @property
    def emulated(self) -> bool:
        return self.name == "emulated"


#: Without "migratable=off", QEMU would hide the features that it cannot migrate, among them those
#: that say what a CPU is immune to.
KVM = Accelerator("kvm", ["-accel", "kvm", "-cpu", "host,migratable=off"], "KVMKVMKVM")
#: This model of CPU is old enough for a kernel to turn its mitigations on.
EMULATOR = Accelerator("emulated", ["-accel", "tcg", "-cpu", "Broadwell"], "TCGTCGTCGTCG")


def choose_accelerator(*, emulate: bool) -> Accelerator:
    """Returns the emulator or KVM, and refuses one that this machine cannot have."""
    if platform.machine() != "x86_64":
        raise BadInput(f"guests need an x86-64 host, and this is {platform.machine()}.")
    if emulate:
        return EMULATOR
    if reason := why_no_kvm():
        raise BadInput(
            f"guests cannot be timed here: {reason}. You have two options:\n"
            "  To measure times, use KVM. That needs a CPU with vmx or svm (in a virtual machine, "
            "nested virtualisation), the kvm_intel or kvm_amd module, and membership of the group "
            "kvm.\n"
            "  To count instructions and verify each guest's state without timing it, add "
            "--emulate."
        )
    return KVM


QEMU = "qemu-system-x86_64"
#: With these options a panic ends QEMU at once, and even the earliest one reaches the console.
#: On a busy host the kernel's test of its timer can miss its ticks, and would panic.
_OWN_OPTIONS = ("console=ttyS0", "earlyprintk=ttyS0", "panic=-1", "no_timer_check")
_DISK_BYTES = 2 << 30
#: On the console, the first group is init's own complaint, and the second the cause of a panic.
_CAUSE = re.compile(r"jitcost: (this kernel lacks .*)|Kernel panic - (?:not syncing: )?(.*)")
_CONSOLE_LINES = 10
_ERROR_LINES = 4
_POLL_SECONDS = 0.2


class _Mount(NamedTuple):
    """A file system that init mounts, and what a kernel needs for it."""

    description: str
    configuration: str
    modules: Sequence[str]
    #: The source, place, type, flags and options.
    arguments: Sequence[object]


_DISK = _Mount(
    "the emulated disk",
    "CONFIG_VIRTIO_PCI, CONFIG_VIRTIO_BLK and CONFIG_EXT4_FS",
    # ext4 does not name the checksum's module among those that it depends on.
    ["virtio_pci", "virtio_blk", "crc32c_generic", "ext4"],
    ["/dev/vda", "/run/disk", "ext4", 0, ""],
)
_HOST_FILES = _Mount(
    "the host's files",
    "CONFIG_VIRTIO_PCI, CONFIG_NET_9P_VIRTIO and CONFIG_9P_FS",
    ["virtio_pci", "9pnet_virtio", "9p"],
    ["host", "/host", "9p", os.ST_RDONLY, "trans=virtio,version=9p2000.L,msize=262144,cache=loose"],
)


@dataclass(frozen=True)
class Boot:
    """A kernel, and the user's part of its boot line."""

    kernel: Kernel
    options: tuple[str, ...]

    def options_in_words(self) -> str:
        return " ".join(self.options) or "no options"


@dataclass(frozen=True)
class Equipment:
    """What a guest gets besides its kernel."""

    cpus: int = 1
    memory_bytes: int = 512 << 20
    #: The files that appear in its /run, by name.
    files: Mapping[str, bytes] = field(default_factory=dict)
    disk: bool = False
    host_files: bool = False
    #: Whether its clock advances by one nanosecond for each instruction.
    counting: bool = False
    #: Whether it boots with one CPU and then starts the others. init.c gives the reason.
    starts_cpus_late: bool = False
    #: Whether its kernel's complaints reach the console, even if the user's options ask for quiet.
    talks: bool = False

    def boot_line(self, boot: Boot) -> str:
        words = list(_OWN_OPTIONS)
        if self.starts_cpus_late:
            words.append("maxcpus=1")
        if self.talks:
            words.append("ignore_loglevel")
        return " ".join([*words, *boot.options])


class NoDriver(Unverified):
    """A kernel lacks a driver that the guest needs, so another boot would not help."""


def console(agent: Agent) -> str:
    """Returns all that a guest has written to its console so far."""
    file = agent.tree.folder / "console"
    return file.read_text(errors="replace") if file.exists() else ""


def _cause(failure: JitcostError, console_text: str) -> str:
    match = _CAUSE.search(console_text)
    if match:
        cause = match[1] or f"the kernel panicked: {match[2]}"
    else:
        cause = str(failure)
    cause = cause.replace("the page hung", "the guest hung")
    cause = cause.replace("the process died", "the guest ended")
    return cause.rstrip(". ")


def _explained(failure: JitcostError, agent: Agent) -> JitcostError:
    """Returns a failure with the cause that the console shows, and with the console's end."""
    console_text = console(agent).strip()
    if console_text:
        ending = f"The last lines of its console:{quoted(console_text, _CONSOLE_LINES)}"
    else:
        ending = "Its console is empty."
    from_qemu = [line for line in agent.tree.output().splitlines() if "warning: TCG" not in line]
    complaints = quoted("\n".join(from_qemu), _ERROR_LINES)
    return type(failure)(f"{_cause(failure, console_text)}. {ending}{complaints}")


def _mounts(equipment: Equipment) -> list[_Mount]:
    mounts = []
    if equipment.disk:
        mounts.append(_DISK)
    if equipment.host_files:
        mounts.append(_HOST_FILES)
    return mounts


def _make_disk(file: Path) -> None:
    """Makes a disk that is initialised whole, or the guest would do that while it is measured."""
    with file.open("wb") as stream:
        stream.truncate(_DISK_BYTES)
    options = f"lazy_itable_init=0,lazy_journal_init=0,root_owner={os.getuid()}:{os.getgid()}"
    program = shutil.which("mkfs.ext4", path=system.search_path()) or "mkfs.ext4"
    done = subprocess.run([program, "-qF", "-E", options, file], capture_output=True, text=True)
    if done.returncode:
        complaints = quoted(done.stderr, _ERROR_LINES)
        raise JitcostError(f"the guest's disk could not be made.{complaints}")


def _equip(agent: Agent, release: str, equipment: Equipment, modules: Iterable[str]) -> None:
    """Has init start the other CPUs, load the modules and mount the file systems."""
    if equipment.starts_cpus_late:
        agent.ask("cpus")  # How many came up is verified with the rest of the state.
    module_failures = []
    for name in modules:
        if cause := agent.ask("module", f"/modules/{name}"):
            module_failures.append(f"{name}: {cause}")
    for mount in _mounts(equipment):
        if cause := agent.ask("mount", *mount.arguments):
            causes = "; ".join([cause, *module_failures[:1]])
            raise NoDriver(
                f"Linux {release} lacks a driver for {mount.description} ({causes}). "
                f"It needs {mount.configuration}. If they are modules, give the kernel's package, "
                "or leave its image where it was built or installed"
            )
    if not equipment.host_files:
        return
    if cause := agent.ask("enter"):
        raise LaunchFailure(
            f"the guest could not use the host's files as its root file system ({cause})"
        )


class Qemu:
    """Boots guests with one accelerator."""

    def __init__(
        self, accelerator: Accelerator, boot_seconds: float, timeout: float, *, install: bool
    ) -> None:
        system.require_programs([QEMU, "setpriv", "mkfs.ext4"], "guest", install=install)
        self.accelerator = accelerator
        self.boot_seconds = boot_seconds
        self.timeout = timeout
        self.version = asked_version([QEMU, "--version"], r"version (\S+)", "QEMU", boot_seconds)[1]
        self.programs = initramfs.programs(install=install)

    def _command(self, boot: Boot, equipment: Equipment, scratch: Path) -> list[str | Path]:
        image = boot.kernel.for_emulator if self.accelerator.emulated else boot.kernel.image
        # The reaper ends the guest, and if the reaper itself is killed, the kernel does.
        command: list[str | Path] = ["setpriv", "--pdeathsig", "KILL"]
        command += [QEMU, *self.accelerator.arguments]
        command += ["-nodefaults", "-no-user-config", "-no-reboot"]
        command += ["-display", "none", "-nic", "none"]
        command += ["-smp", str(equipment.cpus), "-m", f"{equipment.memory_bytes >> 20}M"]
        command += ["-kernel", image, "-initrd", scratch / "initramfs"]
        command += ["-append", equipment.boot_line(boot)]
        command += ["-serial", "file:console", "-serial", "stdio"]
        if equipment.counting:
            command += ["-icount", "shift=0", "-qmp", f"unix:{MONITOR},server=on,wait=off"]
        if equipment.disk:
            disk = str(scratch / "disk").replace(",", ",,")
            command += ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"]
        if equipment.host_files:
            share = "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"
            command += ["-virtfs", share]
        return command

    def _initramfs(self, equipment: Equipment, modules: Mapping[str, bytes]) -> bytes:
        files = {"init": (self.programs / "init").read_bytes(), "run/.keep": b""}
        files |= {f"run/{name}": data for name, data in equipment.files.items()}
        files |= {f"modules/{name}": code for name, code in modules.items()}
        return initramfs.archive(files)

    def _await_init(self, agent: Agent) -> None:
        deadline = clock() + self.boot_seconds
        try:
            while not agent.poll(_POLL_SECONDS) and clock() < deadline:
                pass
        except LaunchFailure:
            raise LaunchFailure("the guest ended before it had booted") from None
        if not agent.result:
            raise LaunchFailure(
                f"the kernel did not boot within {self.boot_seconds:g} s. "
                "If it is only slow, raise --timeout"
            )
        agent.hypervisor, *agent.passed_on = agent.result

    @contextmanager
    def running(self, boot: Boot, equipment: Equipment) -> Iterator[Agent]:
        """Boots a guest, gives its agent, and ends the guest afterwards.

        A LaunchFailure meanwhile gets its cause and the end of the console added.
        """
        module_names = [name for mount in _mounts(equipment) for name in mount.modules]
        modules = boot.kernel.modules(module_names)
        with Tree() as scratch:
            (scratch.folder / "initramfs").write_bytes(self._initramfs(equipment, modules))
            if equipment.disk:
                _make_disk(scratch.folder / "disk")
            command = self._command(boot, equipment, scratch.folder)
            with Tree(command, environment(), pipes=True) as tree:
                agent = Agent(tree, self.timeout)
                try:
                    self._await_init(agent)
                    _equip(agent, boot.kernel.release, equipment, modules)
                    yield agent
                except (LaunchFailure, NoDriver) as failure:
                    raise _explained(failure, agent) from None
