"""Says why the kernel would not let one process look into another, and how to allow it."""

from pathlib import Path

from jitasm import CaptureError

_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
_REMEDIES_BY_SCOPE = {
    "2": "Yama's ptrace_scope is 2. Allow it with: sudo sysctl kernel.yama.ptrace_scope=1",
    "3": (
        "Yama's ptrace_scope is 3, which cannot be lowered without a reboot: boot with "
        "kernel.yama.ptrace_scope=1."
    ),
}
_OTHER_REMEDY = (
    "A container or a security module forbids it. With Docker, add --cap-add SYS_PTRACE."
)


def refused(action: str, pid: int, yama: Path = _YAMA) -> CaptureError:
    """Returns the error for an `action` on a process, such as "trace", that was not permitted."""
    scope = yama.read_text().strip() if yama.exists() else "0"
    remedy = _REMEDIES_BY_SCOPE.get(scope, _OTHER_REMEDY)
    return CaptureError(
        f"the kernel refused to let jitcost {action} process {pid}, which it started. {remedy}"
    )
