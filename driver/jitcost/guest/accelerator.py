"""What runs a guest's instructions: the CPU, through KVM, or the emulator. Only the first gives times."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from jitcost.core.errors import BadInput
from jitcost.host.kvm import why_no_kvm


@dataclass(frozen=True)
class Accelerator:
    name: Literal["kvm", "emulated"]
    arguments: Sequence[str]
    #: What a guest has to read in CPUID's hypervisor leaf.
    signature: str

    @property
    def emulated(self) -> bool:
        return self.name == "emulated"


KVM = Accelerator("kvm", ["-accel", "kvm", "-cpu", "host"], "KVMKVMKVM")
#: This model is old enough for a kernel to turn its mitigations on.
EMULATOR = Accelerator("emulated", ["-accel", "tcg", "-cpu", "Broadwell"], "TCGTCGTCGTCG")


def choose(*, emulate: bool) -> Accelerator:
    if platform.machine() != "x86_64":
        raise BadInput(f"guests need an x86-64 host, and this is {platform.machine()}.")
    if emulate:
        return EMULATOR
    if reason := why_no_kvm():
        raise BadInput(
            f"guests cannot be timed here: {reason}. There are two ways on:\n"
            "  For times, use KVM: a machine whose CPU shows vmx or svm (in a VM, nested virtualisation), with the "
            "kvm_intel or kvm_amd module loaded, as a member of the group kvm.\n"
            "  For instruction counts and the verified state, and no times, add --emulate."
        )
    return KVM
