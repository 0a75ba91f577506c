"""`jitcost doctor`."""

from collections.abc import Iterator

from jitcost import doctor
from jitcost.cli.common import print_json
from jitcost.cli.progress import Progress
from jitcost.cli.requests import Doctor
from jitcost.core import defaults
from jitcost.host import lock
from jitstats import terminal

_SECCOMP = {
    True: "A seccomp filter turns SSBD on here.",
    False: "A seccomp filter does not turn SSBD on here.",
    None: "Whether a seccomp filter turns SSBD on is unknown.",
}


def _control(name: str, found: doctor.Control) -> str:
    return f"{name}: {'controllable' if found['controllable'] else 'unavailable'}. {found['reason']}"


def _lines(found: doctor.Diagnosis) -> Iterator[str]:
    machine, ssbd = found["machine"], found["ssbd"]
    if "cpu" in machine:
        virtual = ", virtual" if machine["virtual"] else ""
        yield f"Machine: {machine['cpu']}, {machine['cores']} CPUs{virtual}, Linux {machine['kernel']}"
    if quota := machine.get("cpu_quota"):
        yield f"  A cgroup allows it the time of {quota} CPUs."
    yield _control("SSBD", ssbd)
    yield f"  {_SECCOMP[ssbd['seccomp_implies_ssbd']]}"
    if effect := ssbd.get("effect"):
        verdict = "It has a real effect" if effect["real"] else "It shows NO effect, so a hypervisor may ignore it"
        yield (
            f"  {verdict}: a store-then-load loop takes {effect['store_load_ratio']:.1f} times as long, "
            f"and an arithmetic loop {effect['arithmetic_ratio']:.1f} times."
        )
    if "stibp" in found:
        yield _control("Indirect-branch restriction", found["stibp"])
    for name, probe in found.get("probes", {}).items():
        yield f"{name.capitalize()}: " + ("available." if probe["available"] else f"unavailable. {probe['reason']}")
    if kvm := found.get("kvm"):
        lacking = f"unavailable: {kvm['reason']}. With --emulate, guest counts instructions."
        yield "KVM: " + ("available, so guest --ladder can time boot options." if kvm["available"] else lacking)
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
        found = doctor.of_sysroot(request.sysroot)
    else:
        chosen = request.browser or (defaults.BROWSER if request.binary else None)
        with lock.machine(request.wait, Progress()):
            found = doctor.of_this_machine(chosen, request.binary, install=not request.no_install)
    if request.json:
        print_json(found)
    else:
        terminal.show([], _lines(found))
