"""QEMU: what runs a guest's instructions, what a guest is given, and one boot from its start to its end."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from jitcost.core.errors import BadInput, JitcostError, LaunchFailure, Unverified, quoted
from jitcost.core.interrupts import clock
from jitcost.guest import kernel
from jitcost.guest.agent import MONITOR, Agent
from jitcost.guest.kernel import Kernel
from jitcost.harness.programs import asked_version, environment
from jitcost.host.machine import why_no_kvm
from jitcost.setup import system
from specctl.tree import Tree


@dataclass(frozen=True)
class Accelerator:
    name: Literal["kvm", "emulated"]
    arguments: Sequence[str]
    #: What a guest has to read in CPUID's hypervisor leaf.
    signature: str

    @property
    def emulated(self) -> bool:
        return self.name == "emulated"


#: QEMU would otherwise hide the features that it cannot migrate, among them those that say what a CPU is immune to.
KVM = Accelerator("kvm", ["-accel", "kvm", "-cpu", "host,migratable=off"], "KVMKVMKVM")
#: This model is old enough for a kernel to turn its mitigations on.
EMULATOR = Accelerator("emulated", ["-accel", "tcg", "-cpu", "Broadwell"], "TCGTCGTCGTCG")


def choose_accelerator(*, emulate: bool) -> Accelerator:
    if platform.machine() != "x86_64":
        raise BadInput(f"guests need an x86-64 host, and this is {platform.machine()}.")
    if emulate:
        return EMULATOR
    if reason := why_no_kvm():
        raise BadInput(
            f"guests cannot be timed here: {reason}. There are two ways on:\n"
            "  For times, use KVM: a machine whose CPU shows vmx or svm (in a VM, nested virtualisation), with the "
            "kvm_intel or kvm_amd module loaded, as a member of the group kvm.\n"
            "  For instruction counts and the verified state, and no times, add --emulate."
        )
    return KVM


QEMU = "qemu-system-x86_64"
#: A panic ends QEMU at once, and even the earliest one reaches the console.
_OWN_OPTIONS = ("console=ttyS0", "earlyprintk=ttyS0", "panic=-1")
_DISK_BYTES = 2 << 30
_CAUSE = re.compile(r"jitcost: (this kernel lacks .*)|Kernel panic - (?:not syncing: )?(.*)")
_CONSOLE_LINES = 10


class _Mount(NamedTuple):
    what: str
    configuration: str
    #: ext4 does not name the checksum's module among those that it depends on.
    modules: Sequence[str]
    #: Source, place, type, flags and options.
    words: Sequence[object]


_DISK = _Mount(
    "the emulated disk",
    "CONFIG_VIRTIO_PCI, CONFIG_VIRTIO_BLK and CONFIG_EXT4_FS",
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
    kernel: Kernel
    #: The user's part of the boot line.
    options: tuple[str, ...]


@dataclass(frozen=True)
class Equipment:
    """What a guest gets besides its kernel."""

    cpus: int = 1
    memory_bytes: int = 512 << 20
    #: They appear in its /run.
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
        late, talking = ["maxcpus=1"] * self.starts_cpus_late, ["ignore_loglevel"] * self.talks
        return " ".join([*_OWN_OPTIONS, *late, *talking, *boot.options])


class NoDriver(Unverified):
    """Another boot would not help."""


def console(agent: Agent) -> str:
    file = agent.tree.folder / "console"
    return file.read_text(errors="replace") if file.exists() else ""


def _explained(failure: JitcostError, agent: Agent) -> JitcostError:
    """With the cause that the console shows, and its last lines."""
    said = console(agent).strip()
    found = _CAUSE.search(said)
    cause = (found[1] or f"the kernel panicked: {found[2]}") if found else str(failure)
    cause = cause.replace("the page hung", "the guest hung").replace(
        "the process died", "the guest ended"
    )
    complaints = "\n".join(
        line for line in agent.tree.output().splitlines() if "warning: TCG" not in line
    )
    ending = (
        f"The last lines of its console:{quoted(said, _CONSOLE_LINES)}"
        if said
        else "Its console is empty."
    )
    return type(failure)(f"{cause.rstrip('. ')}. {ending}{quoted(complaints, 4)}")


class Qemu:
    def __init__(
        self, accelerator: Accelerator, boot_seconds: float, timeout: float, *, install: bool
    ) -> None:
        system.require_programs([QEMU, "setpriv", "mkfs.ext4"], "guest", install=install)
        self.accelerator, self.boot_seconds, self.timeout = accelerator, boot_seconds, timeout
        self.version = asked_version([QEMU, "--version"], r"version (\S+)", "QEMU", boot_seconds)[1]
        self.programs = kernel.programs(install=install)

    def _command(self, boot: Boot, equipment: Equipment, scratch: Path) -> list[str | Path]:
        image = boot.kernel.for_emulator if self.accelerator.emulated else boot.kernel.image
        disk = f"file={str(scratch / 'disk').replace(',', ',,')},format=raw,if=virtio,cache=unsafe"
        shared = "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"
        return [
            # The reaper ends the guest, and if the reaper itself is killed, the kernel does.
            *("setpriv", "--pdeathsig", "KILL", QEMU, *self.accelerator.arguments),
            *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"),
            *("-smp", str(equipment.cpus), "-m", f"{equipment.memory_bytes >> 20}M"),
            *(
                "-kernel",
                image,
                "-initrd",
                scratch / "initramfs",
                "-append",
                equipment.boot_line(boot),
            ),
            *("-serial", "file:console", "-serial", "stdio"),
            *("-icount", "shift=0", "-qmp", f"unix:{MONITOR},server=on,wait=off")
            * equipment.counting,
            *("-drive", disk) * equipment.disk,
            *("-virtfs", shared) * equipment.host_files,
        ]

    def _await_init(self, agent: Agent) -> None:
        deadline = clock() + self.boot_seconds
        try:
            while not agent.poll(0.2) and clock() < deadline:
                pass
        except LaunchFailure:
            raise LaunchFailure("the guest ended before it had booted") from None
        if not agent.result:
            limit = f"{self.boot_seconds:g} s"
            raise LaunchFailure(
                f"the kernel did not boot within {limit}. If it is only slow, raise --timeout"
            )
        agent.hypervisor, *agent.passed_on = agent.result

    @contextmanager
    def running(self, boot: Boot, equipment: Equipment) -> Iterator[Agent]:
        """A LaunchFailure inside gets the cause and the end of the console."""
        mounts = [_DISK] * equipment.disk + [_HOST_FILES] * equipment.host_files
        modules = boot.kernel.modules([name for mount in mounts for name in mount.modules])
        files = {"init": (self.programs / "init").read_bytes(), "run/.keep": b""}
        files |= {f"run/{name}": data for name, data in equipment.files.items()}
        files |= {f"modules/{name}": code for name, code in modules.items()}
        with Tree() as scratch:
            (scratch.folder / "initramfs").write_bytes(kernel.archive(files))
            if equipment.disk:
                _make_disk(scratch.folder / "disk")
            with Tree(
                self._command(boot, equipment, scratch.folder), environment(), pipes=True
            ) as tree:
                agent = Agent(tree, self.timeout)
                try:
                    self._await_init(agent)
                    _equip(agent, boot.kernel.release, equipment, mounts, list(modules))
                    yield agent
                except (LaunchFailure, NoDriver) as failure:
                    raise _explained(failure, agent) from None


def _make_disk(file: Path) -> None:
    """Initialised whole, or the guest would do that in the background of the measurement."""
    with file.open("wb") as stream:
        stream.truncate(_DISK_BYTES)
    options = f"lazy_itable_init=0,lazy_journal_init=0,root_owner={os.getuid()}:{os.getgid()}"
    program = shutil.which("mkfs.ext4", path=system.search_path()) or "mkfs.ext4"
    if (
        done := subprocess.run(
            [program, "-qF", "-E", options, file], capture_output=True, text=True
        )
    ).returncode:
        raise JitcostError(f"the guest's disk could not be made.{quoted(done.stderr, 4)}")


def _equip(
    agent: Agent,
    release: str,
    equipment: Equipment,
    mounts: Sequence[_Mount],
    modules: Sequence[str],
) -> None:
    if equipment.starts_cpus_late:
        agent.ask("cpus")  # How many came up is verified with the rest of the state.
    refused = [
        f"{name}: {cause}" for name in modules if (cause := agent.ask("module", f"/modules/{name}"))
    ]
    for mount in mounts:
        if cause := agent.ask("mount", *mount.words):
            raise NoDriver(
                f"Linux {release} lacks a driver for {mount.what} ({'; '.join([cause, *refused[:1]])}). It needs "
                f"{mount.configuration}. If they are modules, give the kernel's package, or leave its image where "
                "it was built or installed"
            )
    if equipment.host_files and (cause := agent.ask("enter")):
        raise LaunchFailure(f"the guest could not make the host's files its root ({cause})")
