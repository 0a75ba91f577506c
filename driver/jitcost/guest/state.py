"""What a guest shows of itself from inside, and what a boot has to show before it is measured."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from jitcost.guest.agent import Agent
from jitcost.guest.machine import Boot, Equipment, Qemu, console
from jitstats.store.format import Observed, State

_VULNERABILITIES = "/sys/devices/system/cpu/vulnerabilities"
_PLAIN = (
    "/proc/cmdline",
    "/proc/sys/kernel/osrelease",
    "/proc/sys/kernel/version",
    "/proc/self/status",
)
_CPUINFO, _ONLINE, _BOOT_PARAMS = (
    "/proc/cpuinfo",
    "/sys/devices/system/cpu/online",
    "/sys/kernel/boot_params/data",
)
#: The byte of the boot protocol's load flags, and the bit that says that the kernel's address was randomised.
_LOAD_FLAGS, _KASLR = 0x211, 2
#: Each option's handler words its own. A line counts against an option only if it also names that option.
_COMPLAINT = re.compile(
    r"\b(malformed|invalid|unknown|unrecognized|unsupported|too large|failed to set|(cannot|unable to) parse)\b",
    re.I,
)


@dataclass(frozen=True)
class Seen:
    boot_line: str
    release: str
    build: str
    #: /proc/self/status of init.
    status: str
    hypervisor: str
    cpus: int
    kaslr: bool
    cpu_flags: list[str]
    vulnerabilities: dict[str, str]
    #: The user's options that no part of the kernel claimed, or that it complained of.
    unclaimed: list[str]
    #: These are the kernel's words about an option, by that option.
    complaints: dict[str, str]

    @property
    def effects(self) -> object:
        """All that an option can be seen to change."""
        return self.vulnerabilities, self.cpu_flags, self.kaslr, self.cpus

    def state(self) -> State:
        identity: State = {
            "kernel": self.release,
            "kernel_build": self.build,
            "hypervisor": self.hypervisor,
        }
        files = {f"vulnerability:{name}": text for name, text in self.vulnerabilities.items()}
        return {**identity, "boot_line": self.boot_line, "pti": "pti" in self.cpu_flags, **files}

    def observed(self) -> Observed:
        return {**self.state(), "cpus": self.cpus, "vulnerabilities": dict(self.vulnerabilities)}


def key_of(option: str) -> str:
    """The kernel reads - and _ alike."""
    return option.partition("=")[0].replace("-", "_")


def _complaints(agent: Agent, boot: Boot) -> dict[str, str]:
    said = [
        line
        for line in console(agent).splitlines()
        if "ommand line" not in line and _COMPLAINT.search(line)
    ]
    found = {}
    for option in boot.options:
        named = re.compile(
            rf"(?<![\w.]){re.escape(key_of(option).removeprefix('sysctl.'))}(?![\w:])"
        )
        if line := next((line for line in said if named.search(line.replace("-", "_"))), None):
            found[option] = re.sub(r"^\[.*?\] *", "", line).strip()
    return found


def _unclaimed(agent: Agent, boot: Boot) -> list[str]:
    """A word with a dot is kept for a module without a sound, so its parameter is looked for."""
    found, complaints = [], _complaints(agent, boot)
    for option in boot.options:
        module, dot, parameter = (key := key_of(option)).partition(".")
        missing = (
            dot
            and module != "sysctl"
            and not agent.read(f"/sys/module/{module}/parameters/{parameter}")
        )
        if missing or key in map(key_of, agent.passed_on) or option in complaints:
            found.append(option)
    return found


def look(agent: Agent, boot: Boot) -> Seen:
    files = agent.read(*_PLAIN, _CPUINFO, _ONLINE, _BOOT_PARAMS, f"{_VULNERABILITIES}/*")
    line, release, build, status = (files.get(path, "").strip() for path in _PLAIN)
    flags = re.search(r"^flags\s*:(.*)", files.get(_CPUINFO, ""), re.M)
    spans = [[int(cpu) for cpu in span.split("-")] for span in files.get(_ONLINE, "0").split(",")]
    return Seen(
        boot_line=line,
        release=release,
        build=build,
        status=status,
        hypervisor=agent.hypervisor,
        cpus=sum(span[-1] - span[0] + 1 for span in spans),
        kaslr=bool(ord(files.get(_BOOT_PARAMS, "")[_LOAD_FLAGS:][:1] or "\0") & _KASLR),
        cpu_flags=flags[1].split() if flags else [],
        vulnerabilities={
            PurePosixPath(path).name: text.strip()
            for path, text in files.items()
            if path.startswith(_VULNERABILITIES)
        },
        unclaimed=_unclaimed(agent, boot),
        complaints=_complaints(agent, boot),
    )


def wanted(qemu: Qemu, boot: Boot, equipment: Equipment, surveyed: Seen) -> State:
    """The identity comes from the image and the request. The mitigations are those that the survey accepted."""
    return surveyed.state() | {
        "kernel": boot.kernel.release,
        "kernel_build": boot.kernel.build,
        "hypervisor": qemu.accelerator.signature,
        "boot_line": equipment.boot_line(boot),
    }
