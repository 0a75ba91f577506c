"""An arm in a guest: a boot, and one of the arms of the command that runs inside it."""

import hashlib
from collections.abc import Collection, Sequence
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
    """Surveys engines on the host, which is quick, and leaves the kernel's part to each guest."""

    def __init__(self, *, install: bool, timeout: float) -> None:
        super().__init__(install=install, timeout=timeout)
        self.controls = {feature.name: host.Control(True, "") for feature in control.FEATURES}
        self.ssbd_is_ignored = None
        # A guest has no sibling threads.
        self.branch_control = host.BranchControl(label=host.BARRIER_ALONE)

    def off(self, feature: str) -> str:
        return "keep"

    def _survey(self, make: Maker, version: str | None, binary: str | None) -> Engine:
        engine = super()._survey(make, version, binary)
        engine.shipped |= dict.fromkeys(_PER_TASK, False)
        return engine


class _HostSide(Instance):
    """Stands for a launch on the host.

    It holds no process, since the protocol boots one guest for all arms of a boot.
    """

    def open(self, content: Content) -> Page:
        raise BadInput("a guest's pages cannot be opened from the host.")

    def observe(self, page: Page) -> State:
        return {}


class InGuest(Engine):
    """Stands for an engine under a guest's kernel, with the identity of both."""

    title = "a guest of Linux"

    def __init__(self, rung: Rung, inner: Engine) -> None:
        kernel = rung.boot.kernel
        self.binary = kernel.image
        self.version = kernel.release
        self.fingerprint = kernel.fingerprint
        self.mitigations = {}
        self.shipped = {}
        self.reports_options = True
        self._inner = inner
        if isinstance(inner, NativeEngine):
            self._title = "Linux"
        else:
            self._title = f"{inner.title} {inner.version} on Linux"

    def launch(self, settings: Settings) -> Instance:
        return _HostSide(self.binary, settings, 0)

    def configure(self, asked: ArmRequest) -> Configuration:
        return self._inner.configure(asked)

    def heading(self) -> str:
        return f"{self._title} {self.version}, in guests ({self.binary})"

    def identity(self) -> dict[str, str]:
        both_digests = self.fingerprint.sha256 + self._inner.fingerprint.sha256
        return {
            "title": self._title,
            "version": self.version,
            "binary": str(self.binary),
            "sha256": hashlib.sha256(both_digests.encode()).hexdigest(),
        }


@dataclass(frozen=True, kw_only=True)
class GuestArm(Arm):
    """An arm of the command inside, under one boot."""

    rung: Rung
    inner: Arm
    #: Its `step_from` and `layer` are this arm's.
    step: ArmInfo

    def info(self, earlier: Sequence[Arm]) -> ArmInfo:
        step = {"step_from": self.step.step_from, "layer": self.step.layer}
        return super().info([]).model_copy(update=step)

    def summary(self) -> str:
        boot = f"boots with {self.rung.boot.options_in_words()}"
        return ", ".join([boot, *sorted(self.mitigations)])


class _Uncontrollable(Exception):
    """An arm needs a mitigation that a guest's kernel does not let a task choose."""


def _inside(arm: Arm, seen: Seen, varied: Collection[str]) -> Arm:
    """Returns an arm with the wrapper's modes as a guest's kernel allows them.

    `varied` has the mitigations of all arms of the command inside.
    """
    thread = status.parse(seen.status)
    texts = {"ssbd": thread.ssbd_text, "stibp": thread.stibp_text}
    modes = {"ssbd": arm.settings.ssbd, "stibp": arm.settings.stibp}
    wanted = {key: value for key, value in arm.wanted.items() if key not in _PER_TASK}
    for feature in control.FEATURES:
        name = feature.name
        text = texts[name] or "nothing"
        is_controllable = text.startswith(_PER_TASK[name])
        if name in arm.mitigations and not is_controllable:
            raise _Uncontrollable(
                f'{feature.title} is not controllable in this guest: its kernel says "{text}".'
            )
        if is_controllable and modes[name] == "keep":
            modes[name] = "off"
        if is_controllable and name in varied and "seccomp" not in arm.mitigations:
            wanted[name] = name in arm.mitigations
    # What the host's kernel does about a filter says nothing of the guest's.
    notes = [note for note in arm.notes if "SSBD" not in note]
    settings = replace(arm.settings, ssbd=modes["ssbd"], stibp=modes["stibp"])
    return replace(arm, settings=settings, wanted=wanted, notes=notes)


def cross(
    rungs: Sequence[Rung], states: Sequence[State], inner: Sequence[Arm]
) -> tuple[list[GuestArm], list[Skipped]]:
    """Returns every inner arm under every boot, and those that cannot run there.

    `states` has the state that each rung's boot has to show.
    """

    def name_of(rung_name: str, arm_name: str) -> str:
        if len(inner) == 1:
            return rung_name
        if len(rungs) == 1:
            return arm_name
        return f"{rung_name} / {arm_name}"

    arms: list[GuestArm] = []
    skipped = []
    varied = {mitigation for arm in inner for mitigation in arm.mitigations}
    for rung, boot_state in zip(rungs, states, strict=True):
        engines = {arm.engine: InGuest(rung, arm.engine) for arm in inner}
        earlier: list[Arm] = []
        for arm in inner:
            name = name_of(rung.name, arm.name)
            try:
                inside = _inside(arm, rung.seen, varied)
            except _Uncontrollable as reason:
                if not earlier:
                    raise BadInput(
                        f"the baseline, {arm.name}, cannot be run under {rung.name}. {reason}"
                    ) from None
                skipped.append(Skipped(name=name, reason=str(reason)))
                continue
            step = inside.info(earlier)
            if step.step_from:
                step.step_from = name_of(rung.name, step.step_from)
            elif arms:  # The first arm of a later boot is a step from an earlier boot.
                step.step_from = name_of(rung.after or rungs[0].name, arm.name)
                step.layer = "os"
            earlier.append(inside)
            guest_arm = GuestArm(
                name=name,
                engine=engines[arm.engine],
                mitigations=inside.mitigations,
                settings=inside.settings,
                wanted=boot_state | inside.wanted,
                control=inside.control and rung is rungs[0],
                notes=[*rung.notes, *inside.notes],
                set_by_user=inside.set_by_user,
                rung=rung,
                inner=inside,
                step=step,
            )
            arms.append(guest_arm)
    return arms, skipped
