"""Whether a boot option took effect. A kernel boots happily with one that it does not know, or cannot honour."""

import re
from collections.abc import Callable

from jitcost.core.errors import BadInput
from jitcost.guest.state import Seen, key_of

#: Each switch of a mitigation, and the vulnerability file that reports on it.
_FILES = {
    **{name: name for name in ("mds", "tsx_async_abort", "mmio_stale_data", "reg_file_data_sampling", "tsa", "l1tf")},
    **{name: name for name in ("srbds", "gather_data_sampling", "vmscape", "indirect_target_selection", "retbleed")},
    "spec_rstack_overflow": "spec_rstack_overflow",
    **dict.fromkeys(("pti", "nopti"), "meltdown"),
    **dict.fromkeys(("nospectre_v1", "mitigations"), "spectre_v1"),
    **dict.fromkeys(("spectre_v2", "nospectre_v2", "spectre_v2_user", "spectre_bhi"), "spectre_v2"),
    **dict.fromkeys(("spec_store_bypass_disable", "nospec_store_bypass_disable"), "spec_store_bypass"),
}
_OFF, _ON = r"^Vulnerable(?!.*(attempted|Safe RET))", r"^Mitigation(?!.*prctl)|attempted|Safe RET"
#: What that file has to say under an option, which may name the default and so change nothing. The first match counts.
_SHOWN_AS = {
    r"spectre_bhi=off": r"BHI: Vulnerable",
    r"spectre_bhi=on": r"BHI: (?!Vulnerable|Not affected)",
    r"spectre_v2_user=(prctl|auto)": r"(IBPB|STIBP): conditional",
    r"spectre_v2_user=.*|l1tf=.*": None,
    r"spectre_v2=retpoline(,generic)?": r"^Mitigation: (Full generic )?[Rr]etpoline",
    r"spectre_v2=ibrs": r"^Mitigation: IBRS",
    r"spectre_v2=eibrs": r"^Mitigation: Enhanced",
    r"spec_store_bypass_disable=(prctl|auto)": r"via prctl$",
    r"spec_store_bypass_disable=seccomp": r"and seccomp$",
    r"no\w+|\w+=off": _OFF,
    r"\w+=(on|full|auto)": _ON,
}
#: The kernel's line holds 2,047 bytes, and jitcost needs some of them.
_MOST_BYTES = 1900


def parse(text: str) -> tuple[str, ...]:
    """As the kernel splits it: at spaces outside double quotes."""
    if not (text.isascii() and text.isprintable()) or text.count('"') % 2 or len(text) > _MOST_BYTES:
        raise BadInput(
            f"--append {text[:80]!a} must be printable ASCII, with quotes in pairs, and under {_MOST_BYTES} bytes."
        )
    if "--" in (words := re.findall(r'(?:[^\s"]|"[^"]*")+', text)):
        raise BadInput("--append cannot hold --: what follows that is not for the kernel.")
    if "maxcpus" in map(key_of, words):
        raise BadInput("--append cannot hold maxcpus, since jitcost starts a guest's CPUs itself. Give --cpus.")
    return tuple(words)


def _is_shown(option: str, seen: Seen) -> bool | None:
    """Whether the guest is in the state that the option names. None where only a boot without it can tell."""
    key, word = key_of(option), key_of(option) + "".join(option.partition("=")[1:])
    if word in ("pti=on", "pti=off", "nopti"):  # The file says "Not affected" even where isolation is forced on.
        return ("pti" in seen.cpu_flags) is (word == "pti=on")
    shown_as = next((text for words, text in _SHOWN_AS.items() if re.fullmatch(words, word)), None)
    if key not in _FILES or not shown_as:
        return None
    return bool(re.search(shown_as, seen.vulnerabilities.get(_FILES[key], "")))


def evidence(option: str, seen: Seen) -> str:
    if not (file := _FILES.get(key_of(option))):
        return "no part of the kernel took it, or one complained of its value"
    if file not in seen.vulnerabilities:
        return f"this kernel has no vulnerability file {file}"
    return f'its {file} file says "{seen.vulnerabilities[file]}"'


def unverifiable(options: tuple[str, ...], look: Callable[[tuple[str, ...]], Seen]) -> list[str]:
    """Those that the kernel took, with no effect that can be seen. Raises BadInput for one that it ignored."""
    seen, found = look(options), []
    for option in options:
        shown = _is_shown(option, seen)
        if shown is None and look(tuple(other for other in options if other != option)).effects != seen.effects:
            continue
        if shown is None and key_of(option) not in _FILES and option not in seen.unclaimed:
            found.append(option)
        elif not shown:
            raise BadInput(
                f"Linux {seen.release} ignored {option}: {evidence(option, seen)}. Check its spelling, that this "
                "kernel and the guest's CPU have that mitigation, and that no other option overrules it."
            )
    return found
