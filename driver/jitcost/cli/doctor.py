"""`jitcost doctor`: what this machine can measure, as one document and in words."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from jitcost import meters
from jitcost.arms import ssbd_effect
from jitcost.arms.survey import Surveyor, ships_with
from jitcost.cli.common import print_json
from jitcost.cli.progress import Progress
from jitcost.cli.requests import Doctor
from jitcost.core import defaults
from jitcost.core.errors import BadInput, JitcostError
from jitcost.engines import ENGINES
from jitcost.host import lock, machine
from jitcost.host.machine import why_no_kvm
from jitcost.neighbours import core_now
from jitcost.study.model import Study
from jitcost.workloads.micro import Micro
from jitstats.render.terminal import on_terminal
from jitstats.store.format import Facts, State
from specctl import boot, host


class Control(TypedDict):
    controllable: bool
    reason: str
    seccomp_implies_ssbd: NotRequired[bool | None]
    effect: NotRequired[ssbd_effect.Effect | None]
    barrier: NotRequired["Barrier"]


class Parts(TypedDict):
    """This says what the arm stibp measures, where that is not both STIBP and the barrier."""

    label: str | None
    always_on: list[str]


class Barrier(TypedDict):
    """This says whether a switch between processes wipes a branch's training under stibp. None is unknown."""

    acts: bool | None
    reason: str


class Availability(TypedDict):
    available: bool
    reason: NotRequired[str | None]


class Browser(Availability, total=False):
    name: str
    title: str
    version: str
    binary: str
    sha256: str
    mitigations: dict[str, State]
    shipped: State
    notes: list[str]


class Diagnosis(TypedDict):
    machine: Facts
    ssbd: Control
    boot_ladder: list[dict[str, str]]
    stibp: NotRequired[Control]
    stibp_parts: Parts
    core: NotRequired[core_now.CoreNow]
    probes: NotRequired[dict[str, Availability]]
    kvm: NotRequired[Availability]
    browsers: NotRequired[list[Browser]]


def _diagnosis(facts: Facts, ssbd: host.Control, root: Path) -> Diagnosis:
    rungs = boot.ladder(host.vulnerabilities(root), host.is_arm64(root), host.boot_line(root))
    control = Control(
        controllable=ssbd.controllable,
        seccomp_implies_ssbd=ssbd.seccomp_implies,
        reason=ssbd.reason,
    )
    branches = host.branch_control(root)
    parts = Parts(label=branches.label, always_on=list(branches.always_on))
    return Diagnosis(
        machine=facts, ssbd=control, stibp_parts=parts, boot_ladder=list(map(asdict, rungs))
    )


def of_sysroot(root: Path) -> Diagnosis:
    if not root.is_dir():
        raise BadInput(
            f"{root} is not a folder. --sysroot takes one with copies of proc/ and sys/ files."
        )
    facts: Facts = {
        "boot_line": host.boot_line(root) or None,
        "vulnerabilities": dict(host.vulnerabilities(root)),
    }
    return _diagnosis(facts, host.judge_ssbd(root), root)


def _browser(surveyor: Surveyor, name: str, binary: str | None) -> Browser:
    engine = surveyor.engine(name, binary)
    mitigations: dict[str, State] = {
        name: {"description": entry.description, "shipped": engine.shipped.get(entry.observed)}
        for name, entry in engine.mitigations.items()
    }
    notes = ships_with(engine)
    found = Browser(
        name=name, available=True, mitigations=mitigations, shipped=engine.shipped, notes=notes
    )
    return {**found, **cast(Browser, engine.identity())}


def _browser_or_reason(surveyor: Surveyor, name: str) -> Browser:
    try:
        return _browser(surveyor, name, None)
    except JitcostError as error:
        return {"name": name, "available": False, "reason": str(error)}


def _barrier(surveyor: Surveyor, *, install: bool) -> Barrier:
    # These bring pandas, which judging another machine's files should not wait for.
    from jitcost.run import kernel
    from jitcost.run.plan import prepare
    from jitstats.kinds.common import kernel as _kernel

    if reason := kernel.why_no_barrier(surveyor):
        return {"acts": None, "reason": reason}
    try:
        micro = Micro(["getppid"], [], install=install)
        arms = prepare(Study(select=["none", "stibp"]), surveyor, micro).arms
        measured, _ = kernel.measure(micro, arms, surveyor, Progress(), steps=False, predictor=True)
    except JitcostError as error:
        return {"acts": None, "reason": str(error)}
    acts, reason = _kernel.barrier_acts(measured)
    return {"acts": acts, "reason": reason}


def of_this_machine(browser: str | None, binary: str | None, *, install: bool) -> Diagnosis:
    """Without a browser it looks at every kind, and installs no system package for any."""
    with Surveyor(install=install and bool(browser), may_emulate=True) as surveyor:
        ssbd, stibp = surveyor.controls["ssbd"], surveyor.controls["stibp"]
        found = _diagnosis(machine.describe(), ssbd, Path("/"))
        chosen = [_browser(surveyor, browser, binary)] if browser else []
        found["browsers"] = chosen or [_browser_or_reason(surveyor, name) for name in ENGINES]
        barrier = _barrier(surveyor, install=install and bool(browser))
    found["core"] = core_now.look()
    _, lacking = meters.available(one_at_a_time=True)
    found["ssbd"]["effect"] = ssbd_effect.measure() if ssbd.controllable else None
    found["stibp"] = {
        "controllable": stibp.controllable,
        "reason": stibp.reason,
        "barrier": barrier,
    }
    found["kvm"] = {"available": not (reason := why_no_kvm()), "reason": reason}
    found["probes"] = {
        kind.name: {"available": kind.name not in lacking, "reason": lacking.get(kind.name)}
        for kind in meters.METERS
    }
    return found


_SECCOMP = {
    True: "A seccomp filter turns SSBD on here.",
    False: "A seccomp filter does not turn SSBD on here.",
    None: "Whether a seccomp filter turns SSBD on is unknown.",
}


_BARRIER = {
    True: "Its barrier really acts.",
    False: "Its barrier shows NO effect, so a hypervisor may ignore it.",
    None: "Whether its barrier acts is unknown.",
}


def _control(name: str, found: Control) -> str:
    return (
        f"{name}: {'controllable' if found['controllable'] else 'unavailable'}. {found['reason']}"
    )


def _lines(found: Diagnosis) -> Iterator[str]:
    machine, ssbd = found["machine"], found["ssbd"]
    if "cpu" in machine:
        virtual = ", virtual" if machine["virtual"] else ""
        yield f"Machine: {machine['cpu']}, {machine['cores']} CPUs{virtual}, Linux {machine['kernel']}"
    if quota := machine.get("cpu_quota"):
        yield f"  A cgroup allows it the time of {quota} CPUs."
    if "core" in found:
        yield core_now.sentence(found["core"])
    yield _control("SSBD", ssbd)
    yield f"  {_SECCOMP[ssbd['seccomp_implies_ssbd']]}"
    if effect := ssbd.get("effect"):
        verdict = (
            "It has a real effect"
            if effect["real"]
            else "It shows NO effect, so a hypervisor may ignore it"
        )
        yield (
            f"  {verdict}: a store-then-load loop takes {effect['store_load_ratio']:.1f} times as long, "
            f"and an arithmetic loop {effect['arithmetic_ratio']:.1f} times."
        )
    if "stibp" in found:
        yield _control("Indirect-branch restriction", found["stibp"])
        barrier = found["stibp"]["barrier"]
        yield f"  {_BARRIER[barrier['acts']]} {barrier['reason']}"
    if label := found["stibp_parts"]["label"]:
        always_on = "".join(
            f" {name} is on in the baseline too." for name in found["stibp_parts"]["always_on"]
        )
        yield f"The arm stibp measures {label} here.{always_on}"
    for name, probe in found.get("probes", {}).items():
        yield f"{name.capitalize()}: " + (
            "available." if probe["available"] else f"unavailable. {probe['reason']}"
        )
    if kvm := found.get("kvm"):
        lacking = f"unavailable: {kvm['reason']}. With --emulate, guest counts instructions."
        yield "KVM: " + (
            "available, so guest --ladder can time boot options." if kvm["available"] else lacking
        )
    if found["boot_ladder"]:
        yield "Boot-time mitigations that are active. To measure one, reboot with its option added to those above it:"
        for step in found["boot_ladder"]:
            yield f"  {step['option']:32} {step['vulnerability']}{': ' * bool(step['state'])}{step['state']}"
    for browser in found.get("browsers", []):
        if browser["available"]:
            yield f"{browser['title']} {browser['version']} ({browser['binary']})"
            yield from (f"  {note}" for note in browser["notes"])
        else:
            yield f"{browser['name']}: unavailable. {browser['reason']}"


def run_doctor(request: Doctor) -> None:
    if request.sysroot:
        found = of_sysroot(request.sysroot)
    else:
        chosen = request.browser or (defaults.BROWSER if request.binary else None)
        with lock.machine(request.wait, Progress()):
            found = of_this_machine(chosen, request.binary, install=not request.no_install)
    if request.json:
        print_json(found)
    else:
        on_terminal(_lines(found))
