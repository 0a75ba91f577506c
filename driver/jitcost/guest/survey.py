"""Boots each kernel and boot line once before a study, to refuse what is not in force and to find a ladder's rungs."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial

from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.core.events import Booting, Listener
from jitcost.core.paths import VERSION
from jitcost.guest import options, state
from jitcost.guest.kernel import Kernel
from jitcost.guest.machine import Boot, Equipment, Qemu
from jitcost.guest.state import Seen
from jitcost.setup import cache
from jitstats.format import Skipped
from specctl.boot import ladder

_NO_OPTIONS = "default"
_KIT = Equipment(talks=True)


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
        self._tell(Booting(title))
        try:
            with self._qemu.running(boot, _KIT) as agent:
                return state.look(agent, boot)
        except LaunchFailure as failure:
            raise BadInput(f"{title}: {failure}") from None

    def _remembered(self, boot: Boot) -> Seen:
        """An emulated boot is slow, and depends on nothing but this key. Each measured boot is verified anyway."""
        qemu = self._qemu
        key = [VERSION, qemu.version, qemu.programs.name, *qemu.accelerator.arguments, *Seen.__annotations__]
        key += [boot.kernel.fingerprint.sha256, _KIT.boot_line(boot)]

        def make(build: cache.Build) -> None:
            (build.folder / "seen.json").write_text(json.dumps(asdict(self._boot(boot))))

        folder = cache.ensure(f"boot-{cache.digest(*key)}", None, make)
        return Seen(**json.loads((folder / "seen.json").read_bytes()))

    def look(self, kernel: Kernel, words: tuple[str, ...]) -> Seen:
        if (boot := Boot(kernel, words)) not in self._seen:
            self._seen[boot] = self._remembered(boot) if self._qemu.accelerator.emulated else self._boot(boot)
        return self._seen[boot]

    def _accepted(self, name: str, kernel: Kernel, words: tuple[str, ...]) -> Rung:
        unseen = options.unverifiable(words, partial(self.look, kernel))
        notes = [f"taken by the kernel, but not verifiable: {' '.join(unseen)}"] * bool(unseen)
        return Rung(name, Boot(kernel, words), self.look(kernel, words), notes)

    def _climb(self, prefix: str, last: Rung) -> Iterator[Rung]:
        """An option that changes nothing stays on the line, since a later one may act only together with it."""
        kernel, base = last.boot.kernel, last.boot.options
        for step in ladder(last.seen.vulnerabilities):
            name, words = f"{prefix}+{step.option}", (*base, *step.boot_options.split())
            seen, before = self.look(kernel, words), last.seen.vulnerabilities
            if changed := [file for file, text in seen.vulnerabilities.items() if before.get(file) != text]:
                yield (last := Rung(name, Boot(kernel, words), seen, [f"changed {', '.join(changed)}"], last.name))
            else:
                reason = f"It changed nothing: every vulnerability file reads as under {last.name}."
                self.skipped.append(Skipped(name=name, reason=reason))

    def rungs(self, kernels: Sequence[Kernel], lines: Sequence[tuple[str, ...]], *, climb: bool) -> list[Rung]:
        """Each kernel with each line, the baseline first."""
        found, releases = [], [kernel.release for kernel in kernels]
        for kernel in kernels:
            label = kernel.release + f" ({kernel.fingerprint.sha256[:6]})" * (releases.count(kernel.release) > 1)
            prefix = f"{label} " * (len(kernels) > 1)
            for words in lines:
                name = (prefix + " ".join(words)).strip() or _NO_OPTIONS
                found.append(first := self._accepted(name, kernel, words))
                if climb:
                    found += self._climb(prefix, first)
                    if found[-1] is first:
                        raise BadInput(f"there is no ladder: Linux {label} has no mitigation to switch off here.")
        return found
