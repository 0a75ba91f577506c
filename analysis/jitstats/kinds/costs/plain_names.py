"""Plain names for arms and mitigations, for plots that are read far from the manual."""

from jitstats.kinds.common.document import ArmLoss

#: This follows the name of a control.
NO_CHANGE = "(no change)"
_ALL_JIT = "all-jit"
_NAMES = {
    "index": "index masking",
    "object": "object guards",
    "string": "string guards",
    "value": "value masking",
    "jit-to-cxx": "fences after C++ calls",
    _ALL_JIT: "all JIT mitigations",
    "ssbd": "SSBD",
    "stibp": "STIBP/IBPB",
    "site-isolation": "site isolation",
    "wasm-bounds": "wasm bounds checks",
    "jitless": "no JavaScript JIT",
    "no-optimizer": "no optimising JIT",
    "write-protect": "write-protected code",
    "protection-keys": "protection keys",
    "untrusted-code": "load poisoning",
}


def of_mitigation(name: str) -> str:
    return _NAMES.get(name, name)


def of_joined(name: str) -> str:
    """Spells out a name such as "index+object"."""
    return " + ".join(map(of_mitigation, name.split("+")))


def of_arm(arm: ArmLoss) -> str:
    """Spells out an arm that is named after its mitigations. Any other keeps its user's name."""
    if arm["control"]:
        return f"{arm['name']} {NO_CHANGE}"
    if "reenables" in arm:
        return "mitigations re-enabled"
    parts = arm["name"].split("+")
    if arm["mitigations"] and set(parts) <= {_ALL_JIT, *arm["mitigations"]}:
        return of_joined(arm["name"])
    return arm["name"]
