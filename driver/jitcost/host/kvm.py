"""Whether this machine can run guests on its own CPU."""

import os
from pathlib import Path

from jitcost.host import machine


def why_no_kvm(root: Path = Path("/")) -> str | None:
    """A /dev/kvm on a CPU without the extensions is some other thing, whose times mean nothing either."""
    if not {"vmx", "svm"} & set(machine.fields(root / "proc/cpuinfo").get("flags", "").split()):
        return "this CPU shows neither vmx nor svm"
    if not (device := root / "dev/kvm").exists():
        return "there is no /dev/kvm"
    return None if os.access(device, os.R_OK | os.W_OK) else "you may not open /dev/kvm"
