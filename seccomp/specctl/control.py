"""Puts this thread, and so whatever it executes, into a speculation state, and reads that state back."""

import errno
from contextlib import suppress
from dataclasses import dataclass

from specctl import SpecError, kernel

MODES = ("keep", "off", "prctl", "force", "seccomp")
_VALUES = {"off": kernel.ENABLE, "prctl": kernel.DISABLE, "force": kernel.FORCE_DISABLE}


@dataclass(frozen=True)
class Feature:
    name: str
    title: str
    number: int
    boot_option: str

    @property
    def boot_remedy(self) -> str:
        return f"Boot with {self.boot_option}=prctl, and without mitigations=off, to control it."

    @property
    def forced_reason(self) -> str:
        return (
            f"{self.title} was force-enabled before this process started, which cannot be undone. A seccomp "
            "filter does that on older kernels: start outside the container, or with Docker's "
            f"--security-opt seccomp=unconfined, or boot with {self.boot_option}=prctl."
        )


SSBD = Feature("ssbd", "SSBD", kernel.STORE_BYPASS, "spec_store_bypass_disable")
STIBP = Feature(
    "stibp", "The indirect-branch restriction", kernel.INDIRECT_BRANCH, "spectre_v2_user"
)
FEATURES = (SSBD, STIBP)


def set_mode(feature: Feature, mode: str, prctl: kernel.Prctl | None = None) -> None:
    """`mode` is off, prctl or force."""
    prctl = prctl or kernel.backend()
    value = _VALUES[mode]
    try:
        prctl.set_speculation_ctrl(feature.number, value)
        state = prctl.get_speculation_ctrl(feature.number)
    except OSError as error:
        if error.errno == errno.EPERM and _forced(feature, prctl):
            raise SpecError(feature.forced_reason) from None
        code = errno.errorcode.get(error.errno or 0, str(error))
        raise SpecError(
            f"{feature.title} is not controllable: prctl gave {code}. {feature.boot_remedy}"
        ) from None
    if not state & (value | kernel.FORCE_DISABLE if mode == "prctl" else value):
        raise SpecError(
            f"{feature.title} is not controllable: prctl reported success and changed nothing. {feature.boot_remedy}"
        )


def _forced(feature: Feature, prctl: kernel.Prctl) -> bool:
    try:
        return bool(prctl.get_speculation_ctrl(feature.number) & kernel.FORCE_DISABLE)
    except OSError:
        return False


def install_filter() -> None:
    """Load a real seccomp filter, without SPEC_ALLOW: the kernel then decides about speculation."""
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
    """Each mode is one of MODES. Raises SpecError unless the state is seen to be in force."""
    for feature, mode in ((SSBD, ssbd), (STIBP, stibp)):
        if mode in _VALUES:
            set_mode(feature, mode)
        elif mode == "seccomp":
            with suppress(
                SpecError
            ):  # From "off" where that can be set, so that what remains is the filter's doing.
                set_mode(feature, "off")
    if "seccomp" in (ssbd, stibp):
        install_filter()
