"""Whether a machine lets a process choose its children's speculation state: from its files, or by trying."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from specctl import status
from specctl.control import SSBD, Feature

BARRIER_ALONE = "the barrier (IBPB) alone"
_PER_TASK = "Mitigation: Speculative Store Bypass disabled via prctl"
_BOOT_OPTIONS = (
    "spec_store_bypass_disable",
    "nospec_store_bypass_disable",
    "mitigations",
    "ssbd",
    "no_stf_barrier",
)


@dataclass(frozen=True)
class Control:
    controllable: bool
    reason: str
    #: Whether a seccomp filter turns the mitigation on. None if that cannot be told.
    seccomp_implies: bool | None = None


@dataclass(frozen=True)
class BranchControl:
    """Says which parts of the indirect-branch restriction a task can choose: STIBP, the barrier IBPB, or both."""

    #: These are on in every task.
    always_on: tuple[str, ...] = ()
    #: This names the part that a task chooses, unless it chooses both or the kernel does not say.
    label: str | None = None


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError:
        return ""


def boot_line(root: Path = Path("/")) -> str:
    return _read(root / "proc/cmdline")


def vulnerabilities(root: Path = Path("/")) -> dict[str, str]:
    return {
        file.name: _read(file)
        for file in sorted(root.glob("sys/devices/system/cpu/vulnerabilities/*"))
    }


def is_arm64(root: Path = Path("/")) -> bool:
    signs = _read(root / "proc/cpuinfo") + vulnerabilities(root).get("spectre_v2", "")
    return any(sign in signs for sign in ("CPU implementer", "CSV2", "Branch predictor hardening"))


def judge_ssbd(root: Path = Path("/")) -> Control:
    """Judge from the proc and sys files under `root`, any of which may be missing. Makes no live call."""
    sysfs = vulnerabilities(root).get("spec_store_bypass", "")
    thread = status.parse(_read(root / "proc/self/status")).ssbd_text or ""
    implies = sysfs == f"{_PER_TASK} and seccomp" if sysfs else None
    if thread == "thread force mitigated":
        return Control(False, SSBD.forced_reason, implies)
    # A thread's line that says anything else overrules sysfs; either alone is enough.
    if thread.startswith("thread ") or (not thread and sysfs.startswith(_PER_TASK)):
        return Control(True, "The kernel lets each task choose, through prctl.", implies)
    if sysfs == "Not affected" or (not sysfs and thread == "not vulnerable"):
        return Control(
            False,
            "The kernel reports that this CPU is not affected, so there is no switch.",
            implies,
        )
    if not sysfs and not thread:
        reason = "The kernel reports nothing about speculative store bypass. Control needs Linux 4.17 or later."
        return Control(False, reason, implies)
    given = [word for word in boot_line(root).split() if word.partition("=")[0] in _BOOT_OPTIONS]
    cause = f" The boot line has {' '.join(given)}." if given else ""
    if not given and (sysfs == "Vulnerable" or thread == "vulnerable"):
        cause = " The microcode or the hypervisor may not offer SSBD."
    remedy = "Boot with ssbd=kernel to control it." if "ssbd=force" in cause else SSBD.boot_remedy
    return Control(
        False,
        f'SSBD is not controllable: the kernel says "{sysfs or thread}".{cause} {remedy}',
        implies,
    )


def branch_control(root: Path = Path("/")) -> BranchControl:
    """Judges from the spectre_v2 file under `root`. With Intel's enhanced IBRS, that file leaves STIBP out."""
    said = dict(
        re.findall(r"\b(IBPB|STIBP):\s([\w-]+)", vulnerabilities(root).get("spectre_v2", ""))
    )
    always_on = tuple(name for name, mode in said.items() if mode in ("always-on", "forced"))
    chosen = [name for name, mode in said.items() if mode == "conditional"]
    if chosen == ["IBPB"]:
        return BranchControl(always_on, BARRIER_ALONE)
    if chosen == ["STIBP"]:
        return BranchControl(always_on, "STIBP alone")
    return BranchControl(always_on)


def module_command(module: str) -> list[str]:
    """The command that runs one of specctl's modules, whatever the environment holds."""
    start = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module(sys.argv.pop(1), None, '__main__')"
    return [sys.executable, "-I", "-B", "-c", start, str(Path(__file__).parents[1]), module]


def wrapper_command(ssbd: str = "keep", stibp: str = "keep") -> list[str]:
    """What to put before a command."""
    return [*module_command("specctl"), "--ssbd", ssbd, "--stibp", stibp, "--"]


def try_mode(feature: Feature, mode: str) -> status.ThreadState | str:
    """The state of a real child in that mode, or why there was none."""
    command = [*wrapper_command(**{feature.name: mode}), "cat", "/proc/self/status"]
    done = subprocess.run(command, capture_output=True, text=True)
    return (
        done.stderr.strip().removeprefix("specctl: ")
        if done.returncode
        else status.parse(done.stdout)
    )


def probe(feature: Feature) -> Control:
    """Judge this machine by giving real children both states."""
    files = (
        judge_ssbd()
        if feature is SSBD
        else Control(True, "The kernel lets each task choose, through prctl.")
    )
    for mode, wanted in (("off", False), ("prctl", True)):
        seen = try_mode(feature, mode)
        if isinstance(seen, str) or getattr(seen, feature.name) is not wanted:
            unseen = f"{feature.title} cannot be verified: this kernel does not show it in /proc."
            reason = seen if isinstance(seen, str) else unseen
            return (
                replace(files, controllable=False, reason=reason) if files.controllable else files
            )
    filtered = try_mode(feature, "seccomp")
    if isinstance(filtered, str) or getattr(status.of_thread(os.getpid()), feature.name):
        return files
    return replace(files, seccomp_implies=getattr(filtered, feature.name))
