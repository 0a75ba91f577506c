"""What `doctor` finds, as one document."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from jitcost import machine, probes, ssbd_effect
from jitcost.engines import ENGINES
from jitcost.errors import BadInput, JitcostError
from jitcost.survey import Surveyor, ships_with
from specctl import boot, host


def _ssbd(control: host.Control) -> dict[str, Any]:
    return {
        "controllable": control.controllable,
        "seccomp_implies_ssbd": control.seccomp_implies,
        "reason": control.reason,
    }


def of_sysroot(root: Path) -> dict[str, Any]:
    if not root.is_dir():
        raise BadInput(f"{root} is not a folder. --sysroot takes one with copies of proc/ and sys/ files.")
    return {
        "machine": {"boot_line": host.boot_line(root) or None, "vulnerabilities": host.vulnerabilities(root)},
        "ssbd": _ssbd(host.judge_ssbd(root)),
        "boot_ladder": [asdict(step) for step in boot.ladder(host.vulnerabilities(root))],
    }


def _browser(surveyor: Surveyor, name: str, binary: str | None) -> dict[str, Any]:
    engine = surveyor.engine(name, binary)
    mitigations = {
        name: {"description": entry.description, "shipped": engine.shipped.get(entry.observed)}
        for name, entry in engine.mitigations.items()
    }
    found = {"mitigations": mitigations, "shipped": engine.shipped, "notes": ships_with(engine)}
    return {"name": name, "available": True, **engine.identity(), **found}


def _browser_or_reason(surveyor: Surveyor, name: str) -> dict[str, Any]:
    try:
        return _browser(surveyor, name, None)
    except JitcostError as error:
        return {"name": name, "available": False, "reason": str(error)}


def of_this_machine(browser: str | None, binary: str | None, *, install: bool) -> dict[str, Any]:
    """Without a browser it looks at every kind, and installs no system package for any."""
    with Surveyor(install=install and bool(browser)) as surveyor:
        if browser:
            browsers = [_browser(surveyor, browser, binary)]
        else:
            browsers = [_browser_or_reason(surveyor, name) for name in ENGINES]
        ssbd, stibp = surveyor.controls["ssbd"], surveyor.controls["stibp"]
    _, lacking = probes.available(one_at_a_time=True)
    return {
        "machine": machine.describe(),
        "ssbd": _ssbd(ssbd) | {"effect": asdict(ssbd_effect.measure()) if ssbd.controllable else None},
        "stibp": {"controllable": stibp.controllable, "reason": stibp.reason},
        "probes": {
            kind.name: {"available": kind.name not in lacking, "reason": lacking.get(kind.name)}
            for kind in probes.PROBES
        },
        "boot_ladder": [asdict(step) for step in boot.ladder(host.vulnerabilities())],
        "browsers": browsers,
    }
