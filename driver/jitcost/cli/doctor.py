"""`jitcost doctor`: says what this machine can measure, as one document or in words."""

from collections.abc import Iterator

from jitcost.cli.printing import print_json
from jitcost.cli.progress import Progress
from jitcost.cli.requests import DoctorRequest
from jitcost.core import defaults
from jitcost.experiments.diagnosis import (
    Availability,
    BrowserFacts,
    Controllability,
    Diagnosis,
    SsbdControl,
    of_sysroot,
    of_this_machine,
)
from jitcost.host import lock
from jitcost.neighbours import core_now
from jitstats.render.terminal import on_terminal

_SECCOMP = {
    True: "A seccomp filter turns SSBD on here.",
    False: "A seccomp filter does not turn SSBD on here.",
    None: "Whether a seccomp filter turns SSBD on is unknown.",
}
_BARRIER = {
    True: "Its branch predictor barrier (IBPB) has a real effect.",
    False: (
        "Its branch predictor barrier (IBPB) shows NO effect, so a hypervisor may be ignoring it."
    ),
    None: "Whether its branch predictor barrier (IBPB) has an effect is unknown.",
}


def _machine_lines(diagnosis: Diagnosis) -> Iterator[str]:
    machine = diagnosis["machine"]
    if "cpu" in machine:
        cpus = f"{machine['cores']} CPUs"
        if machine["virtual"]:
            cpus += ", virtual"
        yield f"Machine: {machine['cpu']}, {cpus}, Linux {machine['kernel']}"
    if quota := machine.get("cpu_quota"):
        yield f"  A cgroup quota limits jitcost to the time of {quota} CPUs."
    if "core" in diagnosis:
        yield core_now.sentence(diagnosis["core"])


def _control_line(name: str, control: Controllability) -> str:
    state = "controllable" if control["controllable"] else "unavailable"
    return f"{name}: {state}. {control['reason']}"


def _ssbd_lines(ssbd: SsbdControl) -> Iterator[str]:
    yield _control_line("SSBD", ssbd)
    yield f"  {_SECCOMP[ssbd['seccomp_implies_ssbd']]}"
    effect = ssbd.get("effect")
    if not effect:
        return
    if effect["real"]:
        finding = "SSBD has a real effect"
    else:
        finding = "SSBD shows NO effect, so a hypervisor may be ignoring it"
    yield (
        f"  {finding}: with SSBD, a store-then-load loop takes {effect['store_load_ratio']:.1f} "
        f"times as long, and an arithmetic loop {effect['arithmetic_ratio']:.1f} times as long."
    )


def _stibp_lines(diagnosis: Diagnosis) -> Iterator[str]:
    if stibp := diagnosis.get("stibp"):
        yield _control_line("Indirect-branch restriction", stibp)
        yield f"  {_BARRIER[stibp['barrier']['acts']]} {stibp['barrier']['reason']}"
    parts = diagnosis["stibp_parts"]
    if parts["label"]:
        always_on = "".join(f" {name} is on in the baseline too." for name in parts["always_on"])
        yield f"On this machine, the arm stibp measures {parts['label']}.{always_on}"


def _meter_line(name: str, meter: Availability) -> str:
    if meter["available"]:
        return f"{name.capitalize()}: available."
    return f"{name.capitalize()}: unavailable. {meter['reason']}"


def _kvm_line(kvm: Availability) -> str:
    if kvm["available"]:
        return "KVM: available, so guest --ladder can time boot options."
    return f"KVM: unavailable: {kvm['reason']}. guest --emulate can still count instructions."


def _ladder_lines(ladder: list[dict[str, str]]) -> Iterator[str]:
    if not ladder:
        return
    yield (
        "These boot-time mitigations are active. "
        "To measure one, reboot with its option and with all the options listed above it:"
    )
    for rung in ladder:
        state = f": {rung['state']}" if rung["state"] else ""
        yield f"  {rung['option']:32} {rung['vulnerability']}{state}"


def _browser_lines(browser: BrowserFacts) -> Iterator[str]:
    if not browser["available"]:
        yield f"{browser['name']}: unavailable. {browser['reason']}"
        return
    yield f"{browser['title']} {browser['version']} ({browser['binary']})"
    for note in browser["notes"]:
        yield f"  {note}"


def in_words(diagnosis: Diagnosis) -> Iterator[str]:
    """Gives the lines that a terminal shows of a diagnosis."""
    yield from _machine_lines(diagnosis)
    yield from _ssbd_lines(diagnosis["ssbd"])
    yield from _stibp_lines(diagnosis)
    for name, meter in diagnosis.get("probes", {}).items():
        yield _meter_line(name, meter)
    if "kvm" in diagnosis:
        yield _kvm_line(diagnosis["kvm"])
    yield from _ladder_lines(diagnosis["boot_ladder"])
    for browser in diagnosis.get("browsers", []):
        yield from _browser_lines(browser)


def _diagnose(request: DoctorRequest) -> Diagnosis:
    if request.sysroot:
        return of_sysroot(request.sysroot)
    browser = request.browser
    if request.binary and not browser:
        browser = defaults.BROWSER
    progress = Progress()
    with lock.machine(request.wait, progress):
        return of_this_machine(browser, request.binary, progress, install=not request.no_install)


def run_doctor(request: DoctorRequest) -> None:
    diagnosis = _diagnose(request)
    if request.json:
        print_json(diagnosis)
    else:
        on_terminal(in_words(diagnosis))
