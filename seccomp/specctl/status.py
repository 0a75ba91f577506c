"""Reads the speculation state of one thread, as /proc reports it."""

from dataclasses import dataclass
from pathlib import Path

# "not vulnerable" is left out on purpose: arm64 prints it with SSBD forced on, too.
_SSBD = {
    "thread vulnerable": False,
    "vulnerable": False,
    "thread mitigated": True,
    "thread force mitigated": True,
    "globally mitigated": True,
}
_STIBP = {
    "conditional enabled": False,
    "always enabled": False,
    "conditional disabled": True,
    "conditional force disabled": True,
    "always disabled": True,
}
_SECCOMP_FILTER_MODE = "2"


@dataclass(frozen=True)
class ThreadState:
    """Each mitigation as on (True), off (False) or unknown (None), with the kernel's own words."""

    ssbd: bool | None
    ssbd_text: str | None
    stibp: bool | None
    stibp_text: str | None
    seccomp: bool
    seccomp_filters: int | None


def parse(status: str) -> ThreadState:
    """Reads the text of a /proc/PID/status file."""
    fields = {}
    for line in status.splitlines():
        key, _, value = line.partition(":")
        fields[key.strip()] = value.strip()
    ssbd = fields.get("Speculation_Store_Bypass")
    stibp = fields.get("SpeculationIndirectBranch")
    filters = fields.get("Seccomp_filters", "")
    return ThreadState(
        ssbd=_SSBD.get(ssbd or ""),
        ssbd_text=ssbd,
        stibp=_STIBP.get(stibp or ""),
        stibp_text=stibp,
        seccomp=fields.get("Seccomp") == _SECCOMP_FILTER_MODE,
        seccomp_filters=int(filters) if filters.isdigit() else None,
    )


def of_thread(pid: int, tid: int | None = None) -> ThreadState:
    return parse(Path(f"/proc/{pid}/task/{tid or pid}/status").read_text(errors="replace"))


def has_more_filters(child: ThreadState, parent: ThreadState) -> bool | None:
    """Tells whether `child` has a seccomp filter of its own. None if the kernel does not say."""
    if child.seccomp_filters is not None and parent.seccomp_filters is not None:
        return child.seccomp_filters > parent.seccomp_filters
    return None if parent.seccomp else child.seccomp
