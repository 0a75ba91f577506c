"""What `doctor` finds out: what this machine can measure, and what its browsers ship with."""

from dataclasses import asdict
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from jitcost import meters
from jitcost.arms import ssbd_effect
from jitcost.arms.survey import Surveyor, ships_with
from jitcost.core.errors import BadInput, JitcostError
from jitcost.core.events import Listener
from jitcost.engines import ENGINES
from jitcost.host import machine
from jitcost.neighbours import core_now
from jitcost.study.model import Study
from jitcost.workloads.micro import Micro
from jitstats.store.format import Facts, State
from specctl import boot, host


class Barrier(TypedDict):
    """Whether a switch between processes wipes a branch's training under stibp. None is unknown."""

    acts: bool | None
    reason: str


class Controllability(TypedDict):
    """Whether a task can switch a kernel mitigation for itself."""

    controllable: bool
    reason: str


class SsbdControl(Controllability):
    seccomp_implies_ssbd: bool | None
    #: It is measured, so the diagnosis of another machine lacks it.
    effect: NotRequired[ssbd_effect.Effect | None]


class StibpControl(Controllability):
    barrier: Barrier


class StibpParts(TypedDict):
    """What the arm stibp measures, where that is not both STIBP and the barrier."""

    label: str | None
    always_on: list[str]


class Availability(TypedDict):
    available: bool
    reason: NotRequired[str | None]


class BrowserFacts(Availability, total=False):
    name: str
    title: str
    version: str
    binary: str
    sha256: str
    mitigations: dict[str, State]
    shipped: State
    notes: list[str]


class Diagnosis(TypedDict):
    """What `doctor --json` prints. The optional keys are known only of this machine."""

    machine: Facts
    ssbd: SsbdControl
    boot_ladder: list[dict[str, str]]
    stibp: NotRequired[StibpControl]
    stibp_parts: StibpParts
    core: NotRequired[core_now.CoreNow]
    probes: NotRequired[dict[str, Availability]]
    kvm: NotRequired[Availability]
    browsers: NotRequired[list[BrowserFacts]]


def _from_files(facts: Facts, ssbd: host.Control, root: Path) -> Diagnosis:
    """Returns the part of a diagnosis that the files in proc/ and sys/ give."""
    rungs = boot.ladder(host.vulnerabilities(root), host.is_arm64(root), host.boot_line(root))
    branches = host.branch_control(root)
    return Diagnosis(
        machine=facts,
        ssbd=SsbdControl(
            controllable=ssbd.controllable,
            seccomp_implies_ssbd=ssbd.seccomp_implies,
            reason=ssbd.reason,
        ),
        stibp_parts=StibpParts(label=branches.label, always_on=list(branches.always_on)),
        boot_ladder=[asdict(rung) for rung in rungs],
    )


def of_sysroot(root: Path) -> Diagnosis:
    """Judges another machine, from copies of its files in proc/ and sys/."""
    if not root.is_dir():
        raise BadInput(
            f"{root} is not a folder. "
            "--sysroot takes a folder with copies of another machine's proc/ and sys/ files."
        )
    facts: Facts = {
        "boot_line": host.boot_line(root) or None,
        "vulnerabilities": dict(host.vulnerabilities(root)),
    }
    return _from_files(facts, host.judge_ssbd(root), root)


def _browser(surveyor: Surveyor, name: str, binary: str | None) -> BrowserFacts:
    engine = surveyor.engine(name, binary)
    mitigations: dict[str, State] = {}
    for key, mitigation in engine.mitigations.items():
        shipped = engine.shipped.get(mitigation.observed)
        mitigations[key] = {"description": mitigation.description, "shipped": shipped}
    facts = BrowserFacts(
        name=name,
        available=True,
        mitigations=mitigations,
        shipped=engine.shipped,
        notes=ships_with(engine),
    )
    return {**facts, **cast(BrowserFacts, engine.identity())}


def _browser_or_reason(surveyor: Surveyor, name: str) -> BrowserFacts:
    try:
        return _browser(surveyor, name, None)
    except JitcostError as error:
        return {"name": name, "available": False, "reason": str(error)}


def _barrier(surveyor: Surveyor, tell: Listener, *, install: bool) -> Barrier:
    # These bring pandas, which judging another machine's files should not wait for.
    from jitcost.run import kernel
    from jitcost.run.plan import prepare
    from jitstats.kinds.common.kernel import barrier_acts

    if reason := kernel.why_no_barrier(surveyor):
        return {"acts": None, "reason": reason}
    try:
        micro = Micro(["getppid"], [], install=install)
        arms = prepare(Study(select=["none", "stibp"]), surveyor, micro).arms
        measured, _ = kernel.measure(micro, arms, surveyor, tell, steps=False, predictor=True)
    except JitcostError as error:
        return {"acts": None, "reason": str(error)}
    acts, reason = barrier_acts(measured)
    return {"acts": acts, "reason": reason}


def _availability(why_not: str | None) -> Availability:
    return {"available": not why_not, "reason": why_not}


def of_this_machine(
    browser: str | None, binary: str | None, tell: Listener, *, install: bool
) -> Diagnosis:
    """Tries this machine. Without a browser it tries every kind, and installs no system package."""
    install = install and bool(browser)
    with Surveyor(install=install, may_emulate=True) as surveyor:
        ssbd = surveyor.controls["ssbd"]
        stibp = surveyor.controls["stibp"]
        diagnosis = _from_files(machine.describe(), ssbd, Path("/"))
        if browser:
            diagnosis["browsers"] = [_browser(surveyor, browser, binary)]
        else:
            diagnosis["browsers"] = [_browser_or_reason(surveyor, name) for name in ENGINES]
        barrier = _barrier(surveyor, tell, install=install)
    diagnosis["core"] = core_now.look()
    _, lacking = meters.available(one_at_a_time=True)
    diagnosis["ssbd"]["effect"] = ssbd_effect.measure() if ssbd.controllable else None
    diagnosis["stibp"] = StibpControl(
        controllable=stibp.controllable, reason=stibp.reason, barrier=barrier
    )
    diagnosis["kvm"] = _availability(machine.why_no_kvm())
    diagnosis["probes"] = {
        meter.name: _availability(lacking.get(meter.name)) for meter in meters.METERS
    }
    return diagnosis
