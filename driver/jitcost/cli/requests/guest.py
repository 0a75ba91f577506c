"""The command that runs a study inside guests."""

from typer import Argument

from jitcost.cli.requests.groups import Measuring, Text, Texts, option, switch

_GUESTS = "The guests"


class Guest(Measuring):
    """Run micro, exec or matrix in QEMU guests, with an arm for each kernel and boot line."""

    runs_in = "guest"
    inside: Texts = Argument(None, metavar="-- micro|exec|matrix [OPTION]...", help="What runs in each guest.")
    kernel: Texts = option("FILE", "An image, or a .deb, .rpm or .pkg.tar.zst. Repeatable. Default: Debian's.", _GUESTS)
    append: Texts = option("OPTIONS", 'One arm\'s boot options; "" is none. Repeatable.', _GUESTS)
    ladder: bool = switch("--ladder", "Switch the kernel's mitigations off, one after another.", _GUESTS)
    cpus: Text = option("1,2", "Boot with each of these numbers of CPUs. Default: 2.", _GUESTS)
    emulate: bool = switch("--emulate", "Without KVM: instruction counts and verified state, and no times.", _GUESTS)
