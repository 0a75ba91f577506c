"""Reads the options of a boot line, and judges whether a kernel has put them in force.

A kernel boots happily with an option that it does not know, or cannot honour.
"""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from jitcost.core.errors import BadInput
from jitcost.guest.state import Seen, key_of

#: These switches of mitigations have the names of the vulnerability files that report on them.
_NAMED_AS_THEIR_FILES = (
    "mds",
    "tsx_async_abort",
    "mmio_stale_data",
    "reg_file_data_sampling",
    "tsa",
    "l1tf",
    "srbds",
    "gather_data_sampling",
    "vmscape",
    "indirect_target_selection",
    "retbleed",
    "spec_rstack_overflow",
    "spectre_v2",
)
#: The vulnerability file that reports on each switch.
_FILES = {name: name for name in _NAMED_AS_THEIR_FILES} | {
    "pti": "meltdown",
    "nopti": "meltdown",
    "nospectre_v1": "spectre_v1",
    "mitigations": "spectre_v1",
    "nospectre_v2": "spectre_v2",
    "spectre_v2_user": "spectre_v2",
    "spectre_bhi": "spectre_v2",
    "spec_store_bypass_disable": "spec_store_bypass",
    "nospec_store_bypass_disable": "spec_store_bypass",
}
#: What that file has to say under an option, which may name the default and so change nothing.
#: The first pattern that matches the option counts. None means that the file cannot tell.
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
    r"no\w+|\w+=off": r"^Vulnerable(?!.*(attempted|Safe RET))",
    r"\w+=(on|full|auto)": r"^Mitigation(?!.*prctl)|attempted|Safe RET",
}
#: The kernel's line holds 2,047 bytes, and jitcost needs some of them.
_MOST_BYTES = 1900
_OPTION = re.compile(r'(?:[^\s"]|"[^"]*")+')
_ADVICE = (
    "Check the spelling, that this kernel and the guest's CPU have that mitigation, and that no "
    "other option overrides it."
)

#: The user's part of a boot line.
Options = tuple[str, ...]
#: Returns what a guest shows when it is booted with those options.
_Look = Callable[[Options], Seen]


def parse_options(text: str) -> Options:
    """Splits a boot line as the kernel does: at spaces outside double quotes."""
    is_printable = text.isascii() and text.isprintable()
    has_open_quote = text.count('"') % 2 == 1
    if not is_printable or has_open_quote or len(text) > _MOST_BYTES:
        raise BadInput(
            f"--append {text[:80]!a} must be printable ASCII, with quotes in pairs, "
            f"and under {_MOST_BYTES} bytes."
        )
    options = tuple(_OPTION.findall(text))
    if "--" in options:
        raise BadInput(
            "--append cannot contain --, because the kernel passes what follows it to init. "
            "Remove it."
        )
    if "maxcpus" in map(key_of, options):
        raise BadInput(
            "--append cannot contain maxcpus, because jitcost starts a guest's CPUs itself. "
            "Use --cpus instead."
        )
    return options


def _expected_text(option: str) -> str | None:
    for option_pattern, text_pattern in _SHOWN_AS.items():
        if re.fullmatch(option_pattern, option):
            return text_pattern
    return None


def _is_shown(option: str, seen: Seen) -> bool | None:
    """Tells whether the guest is in the state that an option names.

    Returns None where only a boot without that option can tell.
    """
    # A kernel applies the good words of a list, and only complains of the others.
    if option in seen.complaints and "," in option:
        return False
    key = key_of(option)
    _, equals, value = option.partition("=")
    normalised = key + equals + value
    # The file of Meltdown says "Not affected" even where isolation is forced on.
    if normalised == "pti=on":
        return "pti" in seen.cpu_flags
    if normalised in ("pti=off", "nopti"):
        return "pti" not in seen.cpu_flags
    expected = _expected_text(normalised)
    if key not in _FILES or not expected:
        return None
    return bool(re.search(expected, seen.vulnerabilities.get(_FILES[key], "")))


def _evidence(option: str, seen: Seen) -> str:
    """Says how a guest shows that it ignored an option."""
    if option in seen.complaints:
        return f'it said "{seen.complaints[option]}"'
    file = _FILES.get(key_of(option))
    if not file:
        return "the kernel did not recognise it, or complained about its value"
    if file not in seen.vulnerabilities:
        return f"this kernel has no vulnerability file {file}"
    return f'its {file} file says "{seen.vulnerabilities[file]}"'


class _Judgement(NamedTuple):
    """The options of a boot line that are not known to be in force."""

    #: The evidence for each option that the kernel ignored.
    ignored: dict[str, str]
    #: The options that the kernel took, with no effect that can be seen.
    unverifiable: list[str]


def _judge(options: Options, look: _Look) -> _Judgement:
    seen = look(options)
    judgement = _Judgement({}, [])
    for option in options:
        is_shown = _is_shown(option, seen)
        if is_shown:
            continue
        if is_shown is None:
            others = tuple(other for other in options if other != option)
            if look(others).effects != seen.effects:
                continue
            if key_of(option) not in _FILES and option not in seen.unclaimed:
                judgement.unverifiable.append(option)
                continue
        judgement.ignored[option] = _evidence(option, seen)
    return judgement


def _refusal(options: Options, ignored: dict[str, str], look: _Look) -> BadInput:
    """Names every ignored option, and the rest of the line if that is in force."""
    all_ignored = dict(ignored)
    rest = options
    while ignored:  # One option can hide that another is ignored.
        rest = tuple(option for option in rest if option not in ignored)
        ignored = _judge(rest, look).ignored if rest else {}
        all_ignored |= ignored
    release = look(options).release
    lines = [f"Linux {release} ignored {option}: {why}." for option, why in all_ignored.items()]
    lines.append(_ADVICE)
    if rest:
        lines.append(
            f"The remaining options do take effect: --append {shlex.quote(' '.join(rest))}"
        )
    return BadInput("\n".join(lines))


def unverifiable(options: Options, look: _Look) -> list[str]:
    """Returns the options that the kernel took, with no effect that can be seen.

    Raises BadInput if it ignored any.
    """
    judgement = _judge(options, look)
    if judgement.ignored:
        raise _refusal(options, judgement.ignored, look)
    return judgement.unverifiable
