"""Boots each kernel and boot line once before a study, to refuse what is not in force and to find a ladder's rungs.

A kernel boots happily with an option that it does not know, or cannot honour.
"""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial

from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.core.events import Listener, Said
from jitcost.core.paths import VERSION
from jitcost.guest import state
from jitcost.guest.kernel import Kernel
from jitcost.guest.machine import Boot, Equipment, Qemu
from jitcost.guest.state import Seen, key_of
from jitcost.setup import cache
from jitstats.store.format import Skipped
from specctl.boot import ladder

#: Each switch of a mitigation, and the vulnerability file that reports on it.
_FILES = {
    **{
        name: name
        for name in (
            "mds",
            "tsx_async_abort",
            "mmio_stale_data",
            "reg_file_data_sampling",
            "tsa",
            "l1tf",
        )
    },
    **{
        name: name
        for name in (
            "srbds",
            "gather_data_sampling",
            "vmscape",
            "indirect_target_selection",
            "retbleed",
        )
    },
    "spec_rstack_overflow": "spec_rstack_overflow",
    **dict.fromkeys(("pti", "nopti"), "meltdown"),
    **dict.fromkeys(("nospectre_v1", "mitigations"), "spectre_v1"),
    **dict.fromkeys(("spectre_v2", "nospectre_v2", "spectre_v2_user", "spectre_bhi"), "spectre_v2"),
    **dict.fromkeys(
        ("spec_store_bypass_disable", "nospec_store_bypass_disable"), "spec_store_bypass"
    ),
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


def parse_options(text: str) -> tuple[str, ...]:
    """As the kernel splits it: at spaces outside double quotes."""
    if (
        not (text.isascii() and text.isprintable())
        or text.count('"') % 2
        or len(text) > _MOST_BYTES
    ):
        raise BadInput(
            f"--append {text[:80]!a} must be printable ASCII, with quotes in pairs, and under {_MOST_BYTES} bytes."
        )
    if "--" in (words := re.findall(r'(?:[^\s"]|"[^"]*")+', text)):
        raise BadInput("--append cannot hold --: what follows that is not for the kernel.")
    if "maxcpus" in map(key_of, words):
        raise BadInput(
            "--append cannot hold maxcpus, since jitcost starts a guest's CPUs itself. Give --cpus."
        )
    return tuple(words)


def _is_shown(option: str, seen: Seen) -> bool | None:
    """Whether the guest is in the state that the option names. None where only a boot without it can tell."""
    key, word = key_of(option), key_of(option) + "".join(option.partition("=")[1:])
    if word in (
        "pti=on",
        "pti=off",
        "nopti",
    ):  # The file says "Not affected" even where isolation is forced on.
        return ("pti" in seen.cpu_flags) is (word == "pti=on")
    shown_as = next((text for words, text in _SHOWN_AS.items() if re.fullmatch(words, word)), None)
    if key not in _FILES or not shown_as:
        return None
    return bool(re.search(shown_as, seen.vulnerabilities.get(_FILES[key], "")))


def evidence(option: str, seen: Seen) -> str:
    if option in seen.complaints:
        return f'it said "{seen.complaints[option]}"'
    if not (file := _FILES.get(key_of(option))):
        return "no part of the kernel took it, or one complained of its value"
    if file not in seen.vulnerabilities:
        return f"this kernel has no vulnerability file {file}"
    return f'its {file} file says "{seen.vulnerabilities[file]}"'


_Look = Callable[[tuple[str, ...]], Seen]


def _judge(options: tuple[str, ...], look: _Look) -> tuple[dict[str, str], list[str]]:
    """Returns the options that the kernel ignored, with the evidence, and those whose effect cannot be seen."""
    seen, ignored, unseen = look(options), {}, []
    for option in options:
        shown = _is_shown(option, seen)
        # A kernel applies the good words of a list, and only complains of the others.
        if option in seen.complaints and "," in option:
            shown = False
        if (
            shown is None
            and look(tuple(other for other in options if other != option)).effects != seen.effects
        ):
            continue
        if shown is None and key_of(option) not in _FILES and option not in seen.unclaimed:
            unseen.append(option)
        elif not shown:
            ignored[option] = evidence(option, seen)
    return ignored, unseen


def unverifiable(options: tuple[str, ...], look: _Look) -> list[str]:
    """Returns those that the kernel took, with no effect that can be seen. Raises BadInput if it ignored any."""
    ignored, unseen = _judge(options, look)
    if not ignored:
        return unseen
    rest, more = options, ignored
    while more:  # One option can hide that another is ignored.
        rest = tuple(option for option in rest if option not in more)
        more = _judge(rest, look)[0] if rest else {}
        ignored = ignored | more
    faults = [
        f"Linux {look(options).release} ignored {option}: {reason}."
        for option, reason in ignored.items()
    ]
    advice = (
        "Check the spelling, that this kernel and the guest's CPU have that mitigation, and that no other option "
        "overrules it."
    )
    working = [f"This line is in force: --append {shlex.quote(' '.join(rest))}"] if rest else []
    raise BadInput("\n".join([*faults, advice, *working]))


_NO_OPTIONS = "default"
_EQUIPMENT = Equipment(talks=True)


@dataclass(frozen=True)
class Rung:
    """A boot that was accepted."""

    name: str
    boot: Boot
    seen: Seen
    notes: list[str] = field(default_factory=list)
    #: The name of the rung before it, on a ladder.
    after: str | None = None


class Survey:
    def __init__(self, qemu: Qemu, tell: Listener) -> None:
        self._qemu, self._tell = qemu, tell
        self._seen: dict[Boot, Seen] = {}
        #: The rungs that changed nothing.
        self.skipped: list[Skipped] = []

    def _boot(self, boot: Boot) -> Seen:
        title = f"Linux {boot.kernel.release} with {' '.join(boot.options) or 'no options'}"
        self._tell(Said(f"Checking {title}, in a boot of its own."))
        try:
            with self._qemu.running(boot, _EQUIPMENT) as agent:
                return state.look(agent, boot)
        except LaunchFailure as failure:
            raise BadInput(f"{title}: {failure}") from None

    def _remembered(self, boot: Boot) -> Seen:
        """An emulated boot is slow, and depends on nothing but this key. Each measured boot is verified anyway."""
        qemu = self._qemu
        key = [
            VERSION,
            qemu.version,
            qemu.programs.name,
            *qemu.accelerator.arguments,
            *Seen.__annotations__,
        ]
        key += [boot.kernel.fingerprint.sha256, _EQUIPMENT.boot_line(boot)]

        def make(build: cache.Build) -> None:
            (build.folder / "seen.json").write_text(json.dumps(asdict(self._boot(boot))))

        folder = cache.ensure(f"boot-{cache.digest(*key)}", None, make)
        return Seen(**json.loads((folder / "seen.json").read_bytes()))

    def look(self, kernel: Kernel, words: tuple[str, ...]) -> Seen:
        if (boot := Boot(kernel, words)) not in self._seen:
            self._seen[boot] = (
                self._remembered(boot) if self._qemu.accelerator.emulated else self._boot(boot)
            )
        return self._seen[boot]

    def _accepted(self, name: str, kernel: Kernel, words: tuple[str, ...]) -> Rung:
        unseen = unverifiable(words, partial(self.look, kernel))
        notes = [f"taken by the kernel, but not verifiable: {' '.join(unseen)}"] * bool(unseen)
        return Rung(name, Boot(kernel, words), self.look(kernel, words), notes)

    def _climb(self, prefix: str, last: Rung) -> Iterator[Rung]:
        """An option that changes nothing stays on the line, since a later one may act only together with it."""
        kernel, base = last.boot.kernel, last.boot.options
        for step in ladder(last.seen.vulnerabilities, boot_line=" ".join(base)):
            name, words = f"{prefix}+{step.option}", (*base, *step.boot_options.split())
            seen, before = self.look(kernel, words), last.seen.vulnerabilities
            if changed := [
                file for file, text in seen.vulnerabilities.items() if before.get(file) != text
            ]:
                yield (
                    last := Rung(
                        name,
                        Boot(kernel, words),
                        seen,
                        [f"changed {', '.join(changed)}"],
                        last.name,
                    )
                )
            else:
                reason = f"It changed nothing: every vulnerability file reads as under {last.name}."
                self.skipped.append(Skipped(name=name, reason=reason))

    def rungs(
        self, kernels: Sequence[Kernel], lines: Sequence[tuple[str, ...]], *, climb: bool
    ) -> list[Rung]:
        """Each kernel with each line, the baseline first."""
        found, releases = [], [kernel.release for kernel in kernels]
        for kernel in kernels:
            label = kernel.release + f" ({kernel.fingerprint.sha256[:6]})" * (
                releases.count(kernel.release) > 1
            )
            prefix = f"{label} " * (len(kernels) > 1)
            for words in lines:
                name = (prefix + " ".join(words)).strip() or _NO_OPTIONS
                found.append(first := self._accepted(name, kernel, words))
                if climb:
                    found += self._climb(prefix, first)
                    if found[-1] is first:
                        raise BadInput(
                            f"there is no ladder: Linux {label} has no mitigation to switch off here."
                        )
        return found
