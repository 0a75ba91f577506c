"""Why the kernel would not let one process look into another, and how to allow it."""

from pathlib import Path

from jitasm import CaptureError

_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")


def refused(action: str, pid: int, yama: Path = _YAMA) -> CaptureError:
    scope = yama.read_text().strip() if yama.exists() else "0"
    if scope == "3":
        remedy = "Yama's ptrace_scope is 3, which only a reboot lowers: boot with kernel.yama.ptrace_scope=1."
    elif scope == "2":
        remedy = "Yama's ptrace_scope is 2. Allow it with: sudo sysctl kernel.yama.ptrace_scope=1"
    else:
        remedy = (
            "A container or a security module forbids it. With Docker, add --cap-add SYS_PTRACE."
        )
    return CaptureError(
        f"the kernel refused to let jitcost {action} process {pid}, which it started. {remedy}"
    )
