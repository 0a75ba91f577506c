"""Puts this thread, and so whatever it executes, into a speculation state, and reads that back."""

from __future__ import annotations

import errno
from contextlib import suppress

from specctl import SpecError, kernel

MODES = ("keep", "off", "prctl", "force", "seccomp")
_VALUES = {"off": kernel.ENABLE, "prctl": kernel.DISABLE, "force": kernel.FORCE_DISABLE}


class Feature:
    def __init__(self, name: str, title: str, number: int, boot_option: str) -> None:
        self.name = name
        self.title = title
        self.number = number
        self.boot_option = boot_option

    @property
    def boot_remedy(self) -> str:
        return f"Boot with {self.boot_option}=prctl, and without mitigations=off, to control it."

    @property
    def forced_reason(self) -> str:
        return (
            f"{self.title} was force-enabled before this process started, which cannot be undone. "
            "On older kernels, a container's seccomp filter does this. Run outside the container, "
            "start Docker with --security-opt seccomp=unconfined, or boot with "
            f"{self.boot_option}=prctl."
        )

    def not_controllable(self, cause: str) -> SpecError:
        return SpecError(f"{self.title} is not controllable: {cause}. {self.boot_remedy}")


SSBD = Feature("ssbd", "SSBD", kernel.STORE_BYPASS, "spec_store_bypass_disable")
STIBP = Feature(
    "stibp", "The indirect-branch restriction", kernel.INDIRECT_BRANCH, "spectre_v2_user"
)
FEATURES = (SSBD, STIBP)


def set_mode(feature: Feature, mode: str, prctl: kernel.Prctl | None = None) -> None:
    """Sets the mode off, prctl or force. Raises SpecError unless it reads back."""
    prctl = prctl or kernel.backend()
    value = _VALUES[mode]
    try:
        prctl.set_speculation_ctrl(feature.number, value)
        state = prctl.get_speculation_ctrl(feature.number)
    except OSError as error:
        if error.errno == errno.EPERM and _forced(feature, prctl):
            raise SpecError(feature.forced_reason) from None
        code = errno.errorcode.get(error.errno or 0, str(error))
        raise feature.not_controllable(f"prctl gave {code}") from None
    accepted = value
    if mode == "prctl":  # A mitigation that was forced on is on, too.
        accepted |= kernel.FORCE_DISABLE
    if not state & accepted:
        raise feature.not_controllable("prctl reported success but changed nothing")


def _forced(feature: Feature, prctl: kernel.Prctl) -> bool:
    try:
        return bool(prctl.get_speculation_ctrl(feature.number) & kernel.FORCE_DISABLE)
    except OSError:
        return False


def install_filter() -> None:
    """Loads a real seccomp filter without SPEC_ALLOW, so that the kernel decides on speculation."""
    try:
        import pyseccomp

        rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        rules.add_rule(pyseccomp.ERRNO(errno.EPERM), "kexec_load")
        rules.load()
    except (ImportError, RuntimeError, OSError) as error:
        raise SpecError(
            f"no seccomp filter can be installed ({error}). It needs libseccomp."
        ) from None


def apply(ssbd: str = "keep", stibp: str = "keep") -> None:
    """Sets both features to one of MODES. Raises SpecError unless the kernel confirms it."""
    for feature, mode in ((SSBD, ssbd), (STIBP, stibp)):
        if mode in _VALUES:
            set_mode(feature, mode)
        elif mode == "seccomp":
            # Start from "off" where that can be set, so that what remains is the filter's doing.
            with suppress(SpecError):
                set_mode(feature, "off")
    if "seccomp" in (ssbd, stibp):
        install_filter()
