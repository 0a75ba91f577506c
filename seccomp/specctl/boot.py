"""Lists the mitigations that only a reboot can switch off, as a ladder of boot options."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class _Switch(NamedTuple):
    vulnerability: str
    option: str
    #: What the vulnerability's file has to say for the option to change anything.
    sign: str = ""


#: By vulnerability file, in the ladder's order: what depends on spectre_v2 goes before it.
_OPTIONS = {
    "meltdown": "pti=off",
    "mds": "mds=off",
    "tsx_async_abort": "tsx_async_abort=off",
    "mmio_stale_data": "mmio_stale_data=off",
    "reg_file_data_sampling": "reg_file_data_sampling=off",
    "tsa": "tsa=off",
    "l1tf": "l1tf=off",
    "srbds": "srbds=off",
    "gather_data_sampling": "gather_data_sampling=off",
    "vmscape": "vmscape=off",
    "indirect_target_selection": "indirect_target_selection=off",
    "spec_rstack_overflow": "spec_rstack_overflow=off",
    "retbleed": "retbleed=off",
    "spectre_v2": "nospectre_v2",
    "spectre_v1": "nospectre_v1",
    "spec_store_bypass": "spec_store_bypass_disable=prctl",
}
_X86 = [_Switch(vulnerability, option) for vulnerability, option in _OPTIONS.items()]
#: ARM64 has no switch for Spectre V1, and none for what the hardware does by itself (CSV2).
_ARM64 = [
    _Switch("meltdown", "kpti=0", sign="PTI"),
    _Switch("spectre_v2", "nospectre_bhb", sign=", BHB"),
    _Switch("spectre_v2", "nospectre_v2", sign="Branch predictor hardening"),
    _Switch("spec_store_bypass", "ssbd=kernel", sign="disabled"),
]
_EVERYTHING = "mitigations=off"
#: A state that ends so is locked, or follows from something else, such as a feature that is off.
#: Its own option then changes nothing.
_WITHOUT_A_SWITCH = (
    "Mitigation: TSX disabled",
    "Mitigation: VMX disabled",
    "Mitigation: VMX unsupported",
    "Mitigation: SMT disabled",
    "(locked)",
)


@dataclass(frozen=True)
class BootStep:
    vulnerability: str
    state: str
    option: str
    #: This step's option and all earlier ones.
    boot_options: str


def _is_active(name: str, state: str) -> bool:
    """Tells whether a vulnerability's state shows a mitigation that a boot option could end."""
    if name == "spec_store_bypass" and "via prctl" in state:
        return False  # Each task chooses that, with no reboot.
    if state.endswith(_WITHOUT_A_SWITCH):
        return False
    if name == "retbleed" and "Enhanced IBRS" in state:
        return False  # That is there for Spectre V2, and goes with it.
    if name == "l1tf":  # PTE inversion has no switch. Only the flush on entry to a guest has.
        return "cache flushes" in state
    # Without the microcode the kernel still runs its part, such as verw, which takes time.
    return "Mitigation" in state or "attempted" in state or state.startswith("Vulnerable: Safe RET")


def ladder(
    vulnerabilities: Mapping[str, str], arm64: bool = False, boot_line: str = ""
) -> list[BootStep]:
    """Returns the steps that switch off the active mitigations, one after another.

    It has no step that would change nothing, and none whose option is on the `boot_line` already.
    """
    kernel_options, _, _ = boot_line.partition(" -- ")
    given = kernel_options.split()
    active = {name: state for name, state in vulnerabilities.items() if _is_active(name, state)}
    switches = _ARM64 if arm64 else _X86
    steps = []
    options = []
    for name, option, sign in switches:
        if name in active and sign in active[name] and option not in given:
            options.append(option)
            steps.append(BootStep(name, active[name], option, " ".join(options)))

    known = {switch.vulnerability for switch in switches} | {"spectre_v1"}
    others = [f"{name}: {state}" for name, state in active.items() if name not in known]
    may_have_more = bool(others) or (bool(steps) and not arm64)
    if may_have_more and _EVERYTHING not in given:
        steps.append(BootStep("everything else", "; ".join(others), _EVERYTHING, _EVERYTHING))
    return steps
