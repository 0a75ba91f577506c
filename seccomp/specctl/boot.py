"""The mitigations that only a reboot can switch off, as a ladder of boot options."""

from collections.abc import Mapping
from dataclasses import dataclass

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
#: ARM64 has no switch for Spectre V1, and none for what the hardware does by itself (CSV2).
_ARM64 = [
    ("meltdown", "PTI", "kpti=0"),
    ("spectre_v2", ", BHB", "nospectre_bhb"),
    ("spectre_v2", "Branch predictor hardening", "nospectre_v2"),
    ("spec_store_bypass", "disabled", "ssbd=kernel"),
]
_EVERYTHING = "mitigations=off"
#: These mitigations follow from something else, such as a feature that is off, so their own option changes nothing.
_WITHOUT_A_SWITCH = ("TSX disabled", "VMX disabled", "VMX unsupported", "SMT disabled")


@dataclass(frozen=True)
class Step:
    vulnerability: str
    state: str
    option: str
    #: This step's option and all earlier ones.
    boot_options: str


def _is_active(name: str, state: str) -> bool:
    if name == "spec_store_bypass" and "via prctl" in state:
        return False  # Each task chooses that, with no reboot.
    if any(state.endswith(f"Mitigation: {words}") for words in _WITHOUT_A_SWITCH) or state.endswith(
        "(locked)"
    ):
        return False
    if (
        name == "retbleed" and "Enhanced IBRS" in state
    ):  # That is there for Spectre V2, and goes with it.
        return False
    if name == "l1tf":  # PTE inversion has no switch. Only the flush on entry to a guest has.
        return "cache flushes" in state
    # Without the microcode the kernel still runs its part, such as verw, and pays for it.
    return "Mitigation" in state or "attempted" in state or state.startswith("Vulnerable: Safe RET")


def ladder(
    vulnerabilities: Mapping[str, str], arm64: bool = False, boot_line: str = ""
) -> list[Step]:
    """It has no rung that would change nothing, and none whose option is on the `boot_line` already."""
    given = boot_line.partition(" -- ")[0].split()
    active = {name: state for name, state in vulnerabilities.items() if _is_active(name, state)}
    rungs = _ARM64 if arm64 else [(name, "", option) for name, option in _OPTIONS.items()]
    steps: list[Step] = []
    for name, sign, option in rungs:
        if name in active and sign in active[name] and option not in given:
            steps.append(
                Step(
                    name, active[name], option, " ".join([*(step.option for step in steps), option])
                )
            )
    known = {name for name, _, _ in rungs} | ({"spectre_v1"} if arm64 else set())
    active = {name: state for name, state in active.items() if name not in known}
    if (active or (steps and not arm64)) and _EVERYTHING not in given:
        rest = "; ".join(f"{name}: {state}" for name, state in active.items())
        steps.append(Step("everything else", rest, _EVERYTHING, _EVERYTHING))
    return steps
