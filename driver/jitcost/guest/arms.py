"""An arm in a guest: a boot, and one of the arms of the command that runs inside it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from jitcost.arms.arm import Arm
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.engines import Maker
from jitcost.engines.base import ArmRequest, Configuration, Engine, Instance, Settings
from jitcost.engines.native import NativeEngine
from jitcost.guest.state import Seen
from jitcost.guest.survey import Rung
from jitcost.harness.page import Content, Page
from jitstats.store.format import ArmInfo, Skipped, State
from specctl import control, host, status

#: How /proc begins the state of a mitigation that each task may choose.
_PER_TASK = {"ssbd": "thread ", "stibp": "conditional "}


class ForGuests(Surveyor):
    """Engines are surveyed on the host, which is quick. What the kernel allows is left for each guest to say."""

    def __init__(self, *, install: bool, timeout: float) -> None:
        super().__init__(install=install, timeout=timeout)
        self.controls = {feature.name: host.Control(True, "") for feature in control.FEATURES}
        self.ssbd_is_ignored = None
        self.branch_control = host.BranchControl(
            label=host.BARRIER_ALONE
        )  # A guest has no sibling threads.

    def off(self, feature: str) -> str:
        return "keep"

    def _survey(self, make: Maker, version: str | None, binary: str | None) -> Engine:
        engine = super()._survey(make, version, binary)
        engine.shipped |= dict.fromkeys(_PER_TASK, False)
        return engine


class _Record(Instance):
    """The host's side of a launch, which holds no process: the protocol boots a guest for all arms of a boot."""

    def open(self, content: Content) -> Page:
        raise BadInput("a guest's pages cannot be opened from the host.")

    def observe(self, page: Page) -> State:
        return {}


class InGuest(Engine):
    """An engine under a guest's kernel. Its identity is that of both."""

    title = "a guest of Linux"

    def __init__(self, rung: Rung, inner: Engine) -> None:
        kernel, self._inner = rung.boot.kernel, inner
        self.binary, self.version, self.fingerprint = (
            kernel.image,
            kernel.release,
            kernel.fingerprint,
        )
        self.mitigations, self.shipped, self.reports_options = {}, {}, True
        self._title = (
            "Linux" if isinstance(inner, NativeEngine) else f"{inner.title} {inner.version} on Linux"
        )

    def launch(self, settings: Settings) -> Instance:
        return _Record(self.binary, settings, 0)

    def configure(self, asked: ArmRequest) -> Configuration:
        return self._inner.configure(asked)

    def heading(self) -> str:
        return f"{self._title} {self.version}, in guests ({self.binary})"

    def identity(self) -> dict[str, str]:
        both = hashlib.sha256(
            f"{self.fingerprint.sha256}{self._inner.fingerprint.sha256}".encode()
        ).hexdigest()
        return {
            "title": self._title,
            "version": self.version,
            "binary": str(self.binary),
            "sha256": both,
        }


@dataclass(frozen=True, kw_only=True)
class GuestArm(Arm):
    rung: Rung
    inner: Arm
    #: What it adds a step to, and the layer of that step.
    step: ArmInfo

    def info(self, earlier: Sequence[Arm]) -> ArmInfo:
        return (
            super()
            .info([])
            .model_copy(update={"step_from": self.step.step_from, "layer": self.step.layer})
        )

    def summary(self) -> str:
        line = " ".join(self.rung.boot.options) or "no options"
        return ", ".join([f"boots with {line}", *sorted(self.mitigations)])


def _inside(arm: Arm, seen: Seen, varied: set[str]) -> Arm | str:
    """With the wrapper's modes as this guest's kernel allows them, or why it cannot run there."""
    thread, modes = status.parse(seen.status), {}
    wanted = {key: value for key, value in arm.wanted.items() if key not in _PER_TASK}
    for feature in control.FEATURES:
        name, text = feature.name, getattr(thread, f"{feature.name}_text") or "nothing"
        can, asked = text.startswith(_PER_TASK[name]), getattr(arm.settings, name)
        if name in arm.mitigations and not can:
            return f'{feature.title} is not controllable in this guest: its kernel says "{text}".'
        modes[name] = "off" if can and asked == "keep" else asked
        if can and name in varied and "seccomp" not in arm.mitigations:
            wanted[name] = name in arm.mitigations
    # What the host's kernel does about a filter says nothing of the guest's.
    notes = [note for note in arm.notes if "SSBD" not in note]
    settings = replace(arm.settings, ssbd=modes["ssbd"], stibp=modes["stibp"])
    return replace(arm, settings=settings, wanted=wanted, notes=notes)


def cross(
    rungs: Sequence[tuple[Rung, State]], inner: Sequence[Arm]
) -> tuple[list[GuestArm], list[Skipped]]:
    """Every inner arm in every boot. Each boot comes with the state that it has to show."""

    def name(rung: str, arm: str) -> str:
        return rung if len(inner) == 1 else arm if len(rungs) == 1 else f"{rung} / {arm}"

    arms: list[GuestArm] = []
    skipped, varied = [], {each for arm in inner for each in arm.mitigations}
    for rung, wanted in rungs:
        engines, earlier = {arm.engine: InGuest(rung, arm.engine) for arm in inner}, list[Arm]()
        for arm in inner:
            shown = name(rung.name, arm.name)
            if isinstance(own := _inside(arm, rung.seen, varied), str):
                if not earlier:
                    raise BadInput(
                        f"the baseline, {arm.name}, cannot be run under {rung.name}. {own}"
                    )
                skipped.append(Skipped(name=shown, reason=own))
                continue
            step = own.info(earlier)
            if step.step_from:
                step.step_from = name(rung.name, step.step_from)
            elif arms:
                step.step_from, step.layer = name(rung.after or rungs[0][0].name, arm.name), "os"
            earlier.append(own)
            is_control, notes = own.control and rung is rungs[0][0], [*rung.notes, *own.notes]
            plain = shown, engines[arm.engine], own.mitigations, own.settings, wanted | own.wanted
            arms.append(
                GuestArm(*plain, control=is_control, notes=notes, rung=rung, inner=own, step=step)
            )
    return arms, skipped
