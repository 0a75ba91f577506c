"""The facts about this machine: those for a manifest, its limits, and whether it has KVM."""

import hashlib
import os
import platform
import re
from pathlib import Path

from jitcost.host.cores import Cores
from jitstats.store.format import Facts
from specctl import host

_CPUS = Path("/sys/devices/system/cpu")


def _read(file: Path) -> str | None:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return None


def _pairs(text: str) -> dict[str, str]:
    pairs = {}
    # Backwards, so that a key's first value stands.
    for line in reversed(text.splitlines()):
        key, colon, value = line.partition(":")
        if colon:
            pairs[key.strip()] = value.strip()
    return pairs


def fields(file: Path) -> dict[str, str]:
    """Returns the first value of each "key: value" line."""
    return _pairs(_read(file) or "")


def cpu_fields(file: Path, number: int) -> dict[str, str]:
    """Returns what /proc/cpuinfo says of one CPU. Big and small cores differ there."""
    text = _read(file) or ""
    for paragraph in text.split("\n\n"):
        of_cpu = _pairs(paragraph)
        if of_cpu.get("processor") == str(number):
            return _pairs(text) | of_cpu
    return _pairs(text)


def _cache_name(index: Path) -> str:
    """Returns a name such as "l1d" or "l2" for that folder of sysfs."""
    suffixes = {"Data": "d", "Instruction": "i"}
    cache_type = _read(index / "type") or ""
    return f"l{_read(index / 'level')}{suffixes.get(cache_type, '')}"


def describe() -> Facts:
    """Returns the facts for a manifest. Those of a CPU are of the one that measures."""
    number = Cores.choose().measuring
    cpu = cpu_fields(Path("/proc/cpuinfo"), number)
    folder = _CPUS / f"cpu{number}"
    indices = sorted(folder.glob("cache/index*"))
    caches = {_cache_name(index): _read(index / "size") for index in indices}
    identity = f"jitcost {_read(Path('/etc/machine-id'))} {platform.node()}"
    return {
        # Tells machines apart without naming them.
        "id": hashlib.sha256(identity.encode()).hexdigest()[:12],
        "architecture": platform.machine(),
        "vendor": cpu.get("vendor_id") or cpu.get("CPU implementer"),
        "cpu": cpu.get("model name") or cpu.get("CPU part"),
        "family": cpu.get("cpu family"),
        "model": cpu.get("model"),
        "stepping": cpu.get("stepping"),
        "microcode": cpu.get("microcode"),
        "virtual": "hypervisor" in cpu["flags"].split() if "flags" in cpu else None,
        "cores": len(os.sched_getaffinity(0)),
        "measuring_cpu": number,
        "cpu_quota": cpu_quota(),
        **caches,
        "smt": _read(_CPUS / "smt/control"),
        "governor": _read(folder / "cpufreq/scaling_governor"),
        "kernel": platform.release(),
        # What follows "--" is for init, and not for the kernel.
        "boot_line": host.boot_line().partition(" -- ")[0],
        "vulnerabilities": dict(host.vulnerabilities()),
    }


def _cgroups(root: Path) -> list[Path]:
    """Returns the folder of this process's cgroup, and those above it."""
    match = re.search(r"^0::/(.*)$", _read(root / "proc/self/cgroup") or "", re.M)
    if not match:
        return []
    innermost = Path(match[1])
    return [root / "sys/fs/cgroup" / group for group in (innermost, *innermost.parents)]


def cpu_quota(root: Path = Path("/")) -> float | None:
    """Returns how many CPUs' worth of time the tightest cgroup allows, or None without a quota."""
    limits = [_read(group / "cpu.max") or "" for group in _cgroups(root)]
    version_1 = root / "sys/fs/cgroup/cpu"
    quota = _read(version_1 / "cpu.cfs_quota_us")
    period = _read(version_1 / "cpu.cfs_period_us")
    limits.append(f"{quota} {period}")
    shares = []
    for limit in limits:
        if match := re.fullmatch(r"(\d+) (\d+)", limit):
            shares.append(int(match[1]) / int(match[2]))
    return min(shares, default=None)


def restricts_user_namespaces(root: Path = Path("/")) -> bool:
    """Tells whether only root may make user namespaces, as on Ubuntu 24.04."""
    refusals = {
        "kernel/apparmor_restrict_unprivileged_userns": "1",
        "kernel/unprivileged_userns_clone": "0",
        "user/max_user_namespaces": "0",
    }
    return any(_read(root / "proc/sys" / name) == value for name, value in refusals.items())


def _room_in_cgroup(folder: Path) -> int | None:
    """Returns the bytes left under that cgroup's limit, counting the file cache as room."""
    limit = _read(folder / "memory.max") or ""
    used = _read(folder / "memory.current") or ""
    if not (limit.isdigit() and used.isdigit()):
        return None
    statistics = _read(folder / "memory.stat") or ""
    counters = dict(line.split() for line in statistics.splitlines())
    file_cache = int(counters.get("inactive_file", 0)) + int(counters.get("active_file", 0))
    return int(limit) - int(used) + file_cache


def available_memory(root: Path = Path("/")) -> int:
    """Returns the bytes that are available, within the limits of this process's cgroups."""
    kibibytes = fields(root / "proc/meminfo")["MemAvailable"].split()[0]
    available = 1024 * int(kibibytes)
    for group in _cgroups(root):
        room = _room_in_cgroup(group)
        if room is not None:
            available = min(available, room)
    return available


def cpu_flags(root: Path = Path("/")) -> set[str]:
    """Returns the features of the CPU, as /proc/cpuinfo lists them."""
    return set(fields(root / "proc/cpuinfo").get("flags", "").split())


def why_no_kvm(root: Path = Path("/")) -> str | None:
    """Says why guests cannot run on this machine's own CPU, or returns None if they can.

    A /dev/kvm on a CPU without the extensions is some other thing, whose times mean nothing either.
    """
    if not {"vmx", "svm"} & cpu_flags(root):
        return "this CPU reports neither vmx nor svm (hardware virtualisation)"
    device = root / "dev/kvm"
    if not device.exists():
        return "there is no /dev/kvm"
    if not os.access(device, os.R_OK | os.W_OK):
        return "you do not have permission to open /dev/kvm"
    return None
