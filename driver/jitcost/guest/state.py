"""What a guest shows of itself from inside, and what a boot has to show before it is measured."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from jitcost.guest.agent import Agent
from jitcost.guest.machine import Boot, Equipment, Qemu, console
from jitstats.store.format import Observed, State

_BOOT_LINE = "/proc/cmdline"
_RELEASE = "/proc/sys/kernel/osrelease"
_BUILD = "/proc/sys/kernel/version"
_STATUS = "/proc/self/status"
_CPUINFO = "/proc/cpuinfo"
_ONLINE = "/sys/devices/system/cpu/online"
_BOOT_PARAMS = "/sys/kernel/boot_params/data"
_VULNERABILITIES = "/sys/devices/system/cpu/vulnerabilities"
_FILES = (_BOOT_LINE, _RELEASE, _BUILD, _STATUS, _CPUINFO, _ONLINE, _BOOT_PARAMS)

#: The offset of the boot protocol's load flags.
_LOAD_FLAGS = 0x211
#: The load flag that says that the kernel's address was randomised.
_KASLR_FLAG = 2
#: Each option's handler words its own complaint. A line counts against an option only if it also
#: names that option.
_COMPLAINT = re.compile(
    r"\b(malformed|invalid|unknown|unrecognized|unsupported|too large|failed to set"
    r"|(cannot|unable to) parse)\b",
    re.I,
)
_REPEATS_BOOT_LINE = re.compile(r"[Cc]ommand line")
_TIME_STAMP = re.compile(r"^\[.*?\] *")


@dataclass(frozen=True)
class Seen:
    """What one boot of a guest showed."""

    boot_line: str
    release: str
    build: str
    #: The text of init's /proc/self/status.
    status: str
    hypervisor: str
    cpus: int
    kaslr: bool
    cpu_flags: list[str]
    vulnerabilities: dict[str, str]
    #: The user's options that no part of the kernel claimed, or that it complained of.
    unclaimed: list[str]
    #: The kernel's complaint about an option, by that option.
    complaints: dict[str, str]

    @property
    def effects(self) -> object:
        """All that an option can be seen to change."""
        return self.vulnerabilities, self.cpu_flags, self.kaslr, self.cpus

    def state(self) -> State:
        """Returns what is verified in every boot, but for the number of CPUs."""
        files = {f"vulnerability:{name}": text for name, text in self.vulnerabilities.items()}
        return {
            "kernel": self.release,
            "kernel_build": self.build,
            "hypervisor": self.hypervisor,
            "boot_line": self.boot_line,
            "pti": "pti" in self.cpu_flags,
            **files,
        }

    def observed(self) -> Observed:
        """Returns what is stored with a launch."""
        return {**self.state(), "cpus": self.cpus, "vulnerabilities": dict(self.vulnerabilities)}


def key_of(option: str) -> str:
    """Returns an option's name, with _ for each -, since the kernel reads those two alike."""
    return option.partition("=")[0].replace("-", "_")


def _names_option(line: str, option: str) -> bool:
    name = re.escape(key_of(option).removeprefix("sysctl."))
    return bool(re.search(rf"(?<![\w.]){name}(?![\w:])", line.replace("-", "_")))


def _complaints(agent: Agent, boot: Boot) -> dict[str, str]:
    """Returns the first line on the console that complains of an option, by that option."""
    lines = [
        line
        for line in console(agent).splitlines()
        if _COMPLAINT.search(line) and not _REPEATS_BOOT_LINE.search(line)
    ]
    complaints = {}
    for option in boot.options:
        about_option = [line for line in lines if _names_option(line, option)]
        if about_option:
            complaints[option] = _TIME_STAMP.sub("", about_option[0]).strip()
    return complaints


def _is_missing_parameter(agent: Agent, option: str) -> bool:
    """Tells whether an option with a dot names a parameter that no module has.

    The kernel keeps such an option for its module without a word.
    """
    module, dot, parameter = key_of(option).partition(".")
    if not dot or module == "sysctl":
        return False
    return not agent.read(f"/sys/module/{module}/parameters/{parameter}")


def _unclaimed(agent: Agent, boot: Boot, complaints: Mapping[str, str]) -> list[str]:
    passed_on = {key_of(word) for word in agent.passed_on}
    return [
        option
        for option in boot.options
        if _is_missing_parameter(agent, option)
        or key_of(option) in passed_on
        or option in complaints
    ]


def _cpu_count(cpu_list: str) -> int:
    """Counts the CPUs in a list such as "0-2,5"."""
    count = 0
    for span in cpu_list.split(","):
        ends = [int(cpu) for cpu in span.split("-")]
        count += ends[-1] - ends[0] + 1
    return count


def _cpu_flags(cpuinfo: str) -> list[str]:
    match = re.search(r"^flags\s*:(.*)", cpuinfo, re.M)
    return match[1].split() if match else []


def _has_kaslr(boot_params: str) -> bool:
    return len(boot_params) > _LOAD_FLAGS and bool(ord(boot_params[_LOAD_FLAGS]) & _KASLR_FLAG)


def look(agent: Agent, boot: Boot) -> Seen:
    """Reads the state of a running guest."""
    files = agent.read(*_FILES, f"{_VULNERABILITIES}/*")
    vulnerabilities = {
        PurePosixPath(path).name: text.strip()
        for path, text in files.items()
        if path.startswith(_VULNERABILITIES)
    }
    complaints = _complaints(agent, boot)
    return Seen(
        boot_line=files.get(_BOOT_LINE, "").strip(),
        release=files.get(_RELEASE, "").strip(),
        build=files.get(_BUILD, "").strip(),
        status=files.get(_STATUS, "").strip(),
        hypervisor=agent.hypervisor,
        cpus=_cpu_count(files.get(_ONLINE, "0")),
        kaslr=_has_kaslr(files.get(_BOOT_PARAMS, "")),
        cpu_flags=_cpu_flags(files.get(_CPUINFO, "")),
        vulnerabilities=vulnerabilities,
        unclaimed=_unclaimed(agent, boot, complaints),
        complaints=complaints,
    )


def wanted(qemu: Qemu, boot: Boot, equipment: Equipment, surveyed: Seen) -> State:
    """Returns the state that a measured boot has to show.

    Its identity comes from the image and the request. Its mitigations are those that the survey
    accepted.
    """
    return surveyed.state() | {
        "kernel": boot.kernel.release,
        "kernel_build": boot.kernel.build,
        "hypervisor": qemu.accelerator.signature,
        "boot_line": equipment.boot_line(boot),
    }
