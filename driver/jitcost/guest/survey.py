"""Boots each kernel and boot line once before a study.

That refuses the options which are not in force, and finds the rungs of a ladder.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial

from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.core.events import Listener, Said
from jitcost.core.paths import VERSION
from jitcost.guest import state
from jitcost.guest.kernel import Kernel
from jitcost.guest.machine import Boot, Equipment, Qemu
from jitcost.guest.options import Options, unverifiable
from jitcost.guest.state import Seen
from jitcost.setup import cache
from jitstats.store.format import Skipped
from specctl.boot import ladder

#: The name of a boot without options.
_NO_OPTIONS = "default"
_EQUIPMENT = Equipment(talks=True)


@dataclass(frozen=True)
class Rung:
    """A boot that the survey accepted, with what the guest showed in it."""

    name: str
    boot: Boot
    seen: Seen
    notes: list[str] = field(default_factory=list)
    #: The name of the rung before it, on a ladder.
    after: str | None = None


def _label(kernel: Kernel, kernels: Sequence[Kernel]) -> str:
    """Returns a kernel's release, with the start of its digest if another has that release too."""
    namesakes = [other for other in kernels if other.release == kernel.release]
    if len(namesakes) > 1:
        return f"{kernel.release} ({kernel.fingerprint.sha256[:6]})"
    return kernel.release


def _changed_files(before: Seen, after: Seen) -> list[str]:
    earlier = before.vulnerabilities
    return [name for name, text in after.vulnerabilities.items() if earlier.get(name) != text]


class Survey:
    """Finds out what guests show under each boot, and boots none of them twice."""

    def __init__(self, qemu: Qemu, tell: Listener) -> None:
        self._qemu = qemu
        self._tell = tell
        self._seen: dict[Boot, Seen] = {}
        #: The rungs that changed nothing.
        self.skipped: list[Skipped] = []

    def _boot(self, boot: Boot) -> Seen:
        title = f"Linux {boot.kernel.release} with {boot.options_in_words()}"
        self._tell(Said(f"Booting {title} to check its mitigations."))
        try:
            with self._qemu.running(boot, _EQUIPMENT) as agent:
                return state.look(agent, boot)
        except LaunchFailure as failure:
            raise BadInput(f"{title}: {failure}") from None

    def _remembered(self, boot: Boot) -> Seen:
        """Returns what an emulated boot shows, from the cache if it is there.

        Such a boot is slow, and depends on nothing but the key. Each measured boot is verified
        anyway.
        """
        key = cache.digest(
            VERSION,
            self._qemu.version,
            self._qemu.programs.name,
            *self._qemu.accelerator.arguments,
            *Seen.__annotations__,
            boot.kernel.fingerprint.sha256,
            _EQUIPMENT.boot_line(boot),
        )

        def make(build: cache.Build) -> None:
            (build.folder / "seen.json").write_text(json.dumps(asdict(self._boot(boot))))

        folder = cache.ensure(f"boot-{key}", None, make)
        return Seen(**json.loads((folder / "seen.json").read_bytes()))

    def _look(self, kernel: Kernel, options: Options) -> Seen:
        boot = Boot(kernel, options)
        if boot not in self._seen:
            is_emulated = self._qemu.accelerator.emulated
            self._seen[boot] = self._remembered(boot) if is_emulated else self._boot(boot)
        return self._seen[boot]

    def _accepted(self, name: str, kernel: Kernel, options: Options) -> Rung:
        notes = []
        if unseen := unverifiable(options, partial(self._look, kernel)):
            notes.append(f"accepted by the kernel, but not verifiable: {' '.join(unseen)}")
        return Rung(name, Boot(kernel, options), self._look(kernel, options), notes)

    def _climb(self, prefix: str, first: Rung) -> list[Rung]:
        """Returns the rungs after `first`, each of which switches another mitigation off.

        An option that changes nothing stays on the line, since a later one may act only together
        with it.
        """
        kernel = first.boot.kernel
        rungs = [first]
        for step in ladder(first.seen.vulnerabilities, boot_line=" ".join(first.boot.options)):
            name = f"{prefix}+{step.option}"
            options = (*first.boot.options, *step.boot_options.split())
            seen = self._look(kernel, options)
            last = rungs[-1]
            if changed := _changed_files(last.seen, seen):
                notes = [f"changed {', '.join(changed)}"]
                rungs.append(Rung(name, Boot(kernel, options), seen, notes, after=last.name))
            else:
                reason = (
                    "It changed nothing: the kernel's vulnerability files read the same as under "
                    f"{last.name}."
                )
                self.skipped.append(Skipped(name=name, reason=reason))
        return rungs[1:]

    def rungs(
        self, kernels: Sequence[Kernel], lines: Sequence[Options], *, climb: bool
    ) -> list[Rung]:
        """Returns a rung for each kernel with each boot line, the baseline first.

        With `climb`, a ladder follows each of them.
        """
        rungs = []
        for kernel in kernels:
            label = _label(kernel, kernels)
            prefix = f"{label} " if len(kernels) > 1 else ""
            for options in lines:
                name = (prefix + " ".join(options)).strip() or _NO_OPTIONS
                first = self._accepted(name, kernel, options)
                higher = self._climb(prefix, first) if climb else []
                if climb and not higher:
                    raise BadInput(
                        f"--ladder has nothing to measure: Linux {label} has no mitigation to "
                        "switch off on this machine."
                    )
                rungs += [first, *higher]
        return rungs
