"""The facts about this machine: those that go into a manifest, and whether it can run guests on its own CPU."""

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
    pairs = (line.partition(":") for line in reversed(text.splitlines()))
    return {key.strip(): value.strip() for key, colon, value in pairs if colon}


def fields(file: Path) -> dict[str, str]:
    """Returns the first value of each "key: value" line."""
    return _pairs(_read(file) or "")


def cpu_fields(file: Path, number: int) -> dict[str, str]:
    """Returns what /proc/cpuinfo says of one CPU. Big and small cores differ there."""
    blocks = map(_pairs, (_read(file) or "").split("\n\n"))
    return fields(file) | next(
        (block for block in blocks if block.get("processor") == str(number)), {}
    )


def _cache_name(index: Path) -> str:
    kind = {"Data": "d", "Instruction": "i"}.get(_read(index / "type") or "", "")
    return f"l{_read(index / 'level')}{kind}"


def describe() -> Facts:
    """The facts of a CPU are those of the one that measures."""
    number = Cores.choose().measuring
    cpu, own = cpu_fields(Path("/proc/cpuinfo"), number), _CPUS / f"cpu{number}"
    caches = {
        _cache_name(index): _read(index / "size") for index in sorted(own.glob("cache/index*"))
    }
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
        "governor": _read(own / "cpufreq/scaling_governor"),
        "kernel": platform.release(),
        # What follows "--" is for init, and not for the kernel.
        "boot_line": host.boot_line().partition(" -- ")[0],
        "vulnerabilities": dict(host.vulnerabilities()),
    }


def _cgroups(root: Path) -> list[Path]:
    """This process's own, and those above it."""
    own = re.search(r"^0::/(.*)$", _read(root / "proc/self/cgroup") or "", re.M)
    return [
        root / "sys/fs/cgroup" / group
        for group in ([Path(own[1]), *Path(own[1]).parents] if own else [])
    ]


def cpu_quota(root: Path = Path("/")) -> float | None:
    """How many CPUs' worth of time the tightest cgroup allows. None if there is no quota."""
    old = root / "sys/fs/cgroup/cpu"
    limits = [_read(group / "cpu.max") or "" for group in _cgroups(root)]
    limits.append(f"{_read(old / 'cpu.cfs_quota_us')} {_read(old / 'cpu.cfs_period_us')}")
    found = (re.fullmatch(r"(\d+) (\d+)", limit) for limit in limits)
    return min((int(each[1]) / int(each[2]) for each in found if each), default=None)


def restricts_user_namespaces(root: Path = Path("/")) -> bool:
    """As Ubuntu 24.04 does, for every user but root."""
    refusals = {
        "kernel/apparmor_restrict_unprivileged_userns": "1",
        "kernel/unprivileged_userns_clone": "0",
        "user/max_user_namespaces": "0",
    }
    return any(_read(root / "proc/sys" / name) == value for name, value in refusals.items())


def _room_in_cgroup(folder: Path) -> int | None:
    """Under its limit, counting the file cache as room."""
    limit, used = _read(folder / "memory.max") or "", _read(folder / "memory.current") or ""
    if not (limit.isdigit() and used.isdigit()):
        return None
    counters = dict(line.split() for line in (_read(folder / "memory.stat") or "").splitlines())
    return (
        int(limit)
        - int(used)
        + int(counters.get("inactive_file", 0))
        + int(counters.get("active_file", 0))
    )


def available_memory(root: Path = Path("/")) -> int:
    """In bytes, within the limits of this process's cgroups."""
    free = int(fields(root / "proc/meminfo")["MemAvailable"].split()[0]) << 10
    rooms = map(_room_in_cgroup, _cgroups(root))
    return min([free, *(room for room in rooms if room is not None)])


def why_no_kvm(root: Path = Path("/")) -> str | None:
    """A /dev/kvm on a CPU without the extensions is some other thing, whose times mean nothing either."""
    if not {"vmx", "svm"} & set(fields(root / "proc/cpuinfo").get("flags", "").split()):
        return "this CPU shows neither vmx nor svm"
    if not (device := root / "dev/kvm").exists():
        return "there is no /dev/kvm"
    return None if os.access(device, os.R_OK | os.W_OK) else "you may not open /dev/kvm"
