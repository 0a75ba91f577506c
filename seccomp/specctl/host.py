"""Tells whether a process can choose its children's speculation state, from files or by trying."""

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
_CONTROLLABLE = "The kernel lets each task switch it on or off with prctl."
_ARM64_SIGNS = ("CPU implementer", "CSV2", "Branch predictor hardening")
#: Runs the module in the second argument from the folder in the first.
_RUN_MODULE = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); "
    "runpy.run_module(sys.argv.pop(1), None, '__main__')"
)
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
    """The parts of the indirect-branch restriction that a task can choose: STIBP, IBPB, or both."""

    #: The parts that are on in every task.
    always_on: tuple[str, ...] = ()
    #: The part that a task chooses. None if it chooses both, or if the kernel does not say.
    label: str | None = None


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError:
        return ""


def boot_line(root: Path = Path("/")) -> str:
    return _read(root / "proc/cmdline")


def vulnerabilities(root: Path = Path("/")) -> dict[str, str]:
    files = root.glob("sys/devices/system/cpu/vulnerabilities/*")
    return {file.name: _read(file) for file in sorted(files)}


def is_arm64(root: Path = Path("/")) -> bool:
    text = _read(root / "proc/cpuinfo") + vulnerabilities(root).get("spectre_v2", "")
    return any(sign in text for sign in _ARM64_SIGNS)


def _why_no_ssbd_control(root: Path, sysfs: str, thread: str) -> str:
    """Explains a kernel that has no per-task control, from its words in sysfs and for a thread."""
    if sysfs == "Not affected" or (not sysfs and thread == "not vulnerable"):
        return "The kernel reports that this CPU is not affected, so there is nothing to switch."
    if not sysfs and not thread:
        return (
            "The kernel reports nothing about speculative store bypass. "
            "Controlling SSBD needs Linux 4.17 or later."
        )
    sentences = [f'SSBD is not controllable: the kernel says "{sysfs or thread}".']
    words = boot_line(root).split()
    given = " ".join(word for word in words if word.partition("=")[0] in _BOOT_OPTIONS)
    if given:
        sentences.append(f"The kernel was booted with {given}.")
    elif sysfs == "Vulnerable" or thread == "vulnerable":
        sentences.append("The microcode or the hypervisor may not offer SSBD.")
    if "ssbd=force" in given:
        sentences.append("Boot with ssbd=kernel to control it.")
    else:
        sentences.append(SSBD.boot_remedy)
    return " ".join(sentences)


def judge_ssbd(root: Path = Path("/")) -> Control:
    """Judges from the proc and sys files under `root`, which may be missing, with no live call."""
    sysfs = vulnerabilities(root).get("spec_store_bypass", "")
    thread = status.parse(_read(root / "proc/self/status")).ssbd_text or ""
    seccomp_implies = None
    if sysfs:
        seccomp_implies = sysfs == f"{_PER_TASK} and seccomp"
    if thread == "thread force mitigated":
        return Control(False, SSBD.forced_reason, seccomp_implies)
    # Either source is enough, but the thread's own line overrules sysfs.
    is_per_task = thread.startswith("thread ") if thread else sysfs.startswith(_PER_TASK)
    if is_per_task:
        return Control(True, _CONTROLLABLE, seccomp_implies)
    return Control(False, _why_no_ssbd_control(root, sysfs, thread), seccomp_implies)


def branch_control(root: Path = Path("/")) -> BranchControl:
    """Judges from the spectre_v2 file under `root`. With enhanced IBRS, that leaves STIBP out."""
    spectre_v2 = vulnerabilities(root).get("spectre_v2", "")
    modes = dict(re.findall(r"\b(IBPB|STIBP):\s([\w-]+)", spectre_v2))
    always_on = tuple(name for name, mode in modes.items() if mode in ("always-on", "forced"))
    chosen = [name for name, mode in modes.items() if mode == "conditional"]
    if chosen == ["IBPB"]:
        return BranchControl(always_on, BARRIER_ALONE)
    if chosen == ["STIBP"]:
        return BranchControl(always_on, "STIBP alone")
    return BranchControl(always_on)


def module_command(module: str) -> list[str]:
    """Returns the command that runs one of specctl's modules, whatever the environment holds."""
    folder = Path(__file__).parents[1]
    bytecode = "-B"
    if sys.pycache_prefix and not sys.dont_write_bytecode:
        bytecode = f"-Xpycache_prefix={sys.pycache_prefix}"
    return [sys.executable, "-I", bytecode, "-c", _RUN_MODULE, str(folder), module]


def wrapper_command(ssbd: str = "keep", stibp: str = "keep") -> list[str]:
    """Returns the words to put before a command, so that it runs in those modes."""
    return [*module_command("specctl"), "--ssbd", ssbd, "--stibp", stibp, "--"]


def try_mode(feature: Feature, mode: str) -> status.ThreadState | str:
    """Returns the state of a real child in that mode, or why there was none."""
    wrapper = wrapper_command(ssbd=mode) if feature is SSBD else wrapper_command(stibp=mode)
    done = subprocess.run([*wrapper, "cat", "/proc/self/status"], capture_output=True, text=True)
    if done.returncode:
        return done.stderr.strip().removeprefix("specctl: ")
    return status.parse(done.stdout)


def _is_on(feature: Feature, state: status.ThreadState) -> bool | None:
    return state.ssbd if feature is SSBD else state.stibp


def _why_children_fail(feature: Feature) -> str | None:
    """Starts a child with the mitigation off and one with it on. Returns what went wrong."""
    for mode, wanted in (("off", False), ("prctl", True)):
        child = try_mode(feature, mode)
        if isinstance(child, str):
            return child
        if _is_on(feature, child) is not wanted:
            return f"{feature.title} cannot be verified: this kernel does not show it in /proc."
    return None


def probe(feature: Feature) -> Control:
    """Judges this machine by giving real children both states."""
    from_files = judge_ssbd() if feature is SSBD else Control(True, _CONTROLLABLE)
    failure = _why_children_fail(feature)
    if failure is not None:
        if from_files.controllable:
            return replace(from_files, controllable=False, reason=failure)
        return from_files
    filtered = try_mode(feature, "seccomp")
    if isinstance(filtered, str) or _is_on(feature, status.of_thread(os.getpid())):
        return from_files
    return replace(from_files, seccomp_implies=_is_on(feature, filtered))
