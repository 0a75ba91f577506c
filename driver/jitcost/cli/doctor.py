"""`jitcost doctor`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from jitcost import defaults
from jitcost.cli import common as option

_SYSROOT = "Judge another machine, from copies of its proc/cmdline, proc/self/status and vulnerability files."
_SECCOMP = {
    True: "A seccomp filter turns SSBD on here.",
    False: "A seccomp filter does not turn SSBD on here.",
    None: "Whether a seccomp filter turns SSBD on is unknown.",
}


def _control(name: str, found: dict[str, Any]) -> str:
    return f"{name}: {'controllable' if found['controllable'] else 'unavailable'}. {found['reason']}"


def _lines(found: dict[str, Any]) -> Iterator[str]:
    machine, ssbd = found["machine"], found["ssbd"]
    if "cpu" in machine:
        virtual = ", virtual" if machine["virtual"] else ""
        yield f"Machine: {machine['cpu']}, {machine['cores']} CPUs{virtual}, Linux {machine['kernel']}"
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


def doctor(
    browser: option.Browser = None,
    binary: option.Binary = None,
    sysroot: Annotated[Path | None, Option(metavar="DIR", help=_SYSROOT)] = None,
    json: option.Json = False,
    no_install: option.NoInstall = False,
) -> None:
    """Say what this machine can measure, and what each browser ships with."""
    option.require_linux("doctor")
    from jitcost import diagnosis
    from jitstats import terminal

    if sysroot:
        found = diagnosis.of_sysroot(sysroot)
    else:
        chosen = browser or (defaults.BROWSER if binary else None)
        found = diagnosis.of_this_machine(chosen, binary, install=not no_install)
    if json:
        option.print_json(found)
    else:
        terminal.show([], _lines(found))
