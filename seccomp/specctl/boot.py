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
_EVERYTHING = "mitigations=off"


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
    # Without the microcode the kernel still runs its part, such as verw, and pays for it.
    return "Mitigation" in state or "attempted" in state or state.startswith("Vulnerable: Safe RET")


def ladder(vulnerabilities: Mapping[str, str]) -> list[Step]:
    active = {name: state for name, state in vulnerabilities.items() if _is_active(name, state)}
    steps: list[Step] = []
    for name in (name for name in _OPTIONS if name in active):
        so_far = " ".join([*(step.option for step in steps), _OPTIONS[name]])
        steps.append(Step(name, active.pop(name), _OPTIONS[name], so_far))
    if steps or active:
        rest = "; ".join(f"{name}: {state}" for name, state in active.items())
        steps.append(Step("everything else", rest, _EVERYTHING, _EVERYTHING))
    return steps
