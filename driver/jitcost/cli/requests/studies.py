"""The commands that run a study."""

from typer import Argument

from jitcost.cli.requests.groups import (
    WHAT,
    InEngine,
    Judging,
    Measuring,
    Native,
    Number,
    Subtests,
    Text,
    Texts,
    option,
    switch,
)

_PARENT = "A patch against its parent"


class Matrix(Judging, Measuring, InEngine):
    """Measure what each mitigation costs, in launches that are seen to have it."""

    protocol: Text = option("NAME", "paired (the default), turns or official.", WHAT)
    collector: Text = option("pinned|shipped", "The GC's settings. Default: pinned, but for official.", WHAT)
    lanes: Number = option("N", "Measure on this many physical cores at once. Default: 1.", WHAT)
    against: Text = option("PATH|NAME@VERSION", "The parent build, to measure in the same cells.", _PARENT)
    against_pref: Texts = option("NAME=VALUE", "A Firefox pref for the parent alone. Repeatable.", _PARENT)
    against_env: Texts = option("NAME=VALUE", "A variable for the parent alone. Repeatable.", _PARENT)
    against_flag: Texts = option("ARG", "An argument for the parent alone. Repeatable.", _PARENT)
    no_code: bool = switch("--no-code", "Do not compare their machine code.", _PARENT)


class Micro(Native, Subtests):
    """Time single mitigation sequences and kernel crossings: ten rounds, unless told when to stop."""


class Exec(Native):
    """Run any command under SSBD and the kernel's other per-task mitigations, and measure what they cost."""

    argv: Texts = Argument(None, metavar="-- COMMAND [ARGUMENT]...", help="Run as given, with no shell.")
    metric: Text = option("REGEX", "The score, from the output: the last match's first group.")
    better: Text = option("higher|lower", "The direction of that score. Default: higher.")
    prepare: Text = option("COMMAND", "Run this, untimed and with no shell, before each sample.")
