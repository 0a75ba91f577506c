"""Each command's options as one typed request. A request's docstring is its command's help."""

from pathlib import Path

from typer import Argument, Option

from jitasm.classify.rules import CLASSES
from jitasm.classify.sites import WINDOW
from jitcost.cli.options import (
    PARENT,
    WHAT,
    WHEN,
    WHERE,
    Allowing,
    Building,
    Gating,
    InEngine,
    Judging,
    Measuring,
    Native,
    Number,
    OnFleet,
    Printing,
    Subtests,
    Text,
    Texts,
    Timing,
    WithParent,
    option,
    switch,
)
from jitcost.core import defaults

_GUESTS = "The guests"
_BY = "Group by a manifest field: vendor, cpu, kernel, l2, cores, version..."
_WHAT_IF = (
    "The guards to remove: all, index, object, string, tier:NAME, idiom:NAME, function:NAME, "
    "window:N (each cmov that feeds a load within N instructions) or adjacent (within 1). "
    "Join them with +. End with =lfence for a fence in their place. Repeatable."
)
#: The formats' own tables take seconds to import, so a test holds these two texts to them.
_REPORT_FORMATS = (
    "html (default), review, md, csv, parquet, svg, pdf, png, tex, perfherder or firefox-profiler."
)
_COMPARE_FORMATS = "Beside the page: csv, svg, pdf, png or tex."


class MatrixRequest(WithParent, Judging, Measuring, InEngine):
    """Measure what each mitigation costs, in launches that are seen to have it."""

    protocol: Text = option("NAME", "paired (the default), turns or official.", WHAT)
    cold: bool = switch(
        "--cold", "Measure the first run in each fresh process, with no warm-up.", WHAT
    )
    collector: Text = option(
        "pinned|shipped", "The GC's settings. Default: pinned, but for official.", WHAT
    )
    lanes: Number = option("N", "Measure on this many physical cores at once. Default: 1.", WHAT)
    no_code: bool = switch("--no-code", "Do not compare their machine code.", PARENT)
    exact: bool = switch(
        "--exact", "Also count the instructions that each executes, under Valgrind.", PARENT
    )


class GuardsRequest(WithParent, Allowing, InEngine):
    """Say which checks carry their guard, in every tier. With --against, exit 3 if one has lost
    it.
    """

    arms: Text = option("NAME", "The one arm to look at. Default: all-jit.", WHAT)
    exact: bool = switch("--exact", "With a workload, also count executions, under Valgrind.", WHAT)


class MicroRequest(Native, Subtests):
    """Time single mitigation sequences and kernel crossings: ten rounds, unless told when to
    stop.
    """

    predictor: bool = switch(
        "--predictor", "Also say what an indirect branch's training survives, in each arm.", WHAT
    )


class ExecRequest(Native):
    """Run any command under SSBD and the kernel's other per-task mitigations, and measure what they
    cost.
    """

    ends_in_a_command = True

    argv: Texts = Argument(
        None, metavar="-- COMMAND [ARGUMENT]...", help="Run as given, with no shell."
    )
    metric: Text = option("REGEX", "The score, from the output: the last match's first group.")
    better: Text = option("higher|lower", "The direction of that score. Default: higher.")
    decimal_mark: Text = option(
        "point|comma", "What that score has before a fraction. Needed for one like 48,213."
    )
    prepare: Text = option("COMMAND", "Run this, untimed and with no shell, before each sample.")


class AsmRequest(InEngine):
    """Count and classify the mitigation sequences in JIT code, live or in jitdump files."""

    paths: list[Path] | None = Argument(
        None, metavar="[FILE]...", help="Jitdump files, also .xz or .gz."
    )
    dynamic: bool = switch("--dynamic", "The same as --exact.")
    exact: bool = switch(
        "--exact", "Count every executed instruction of warm iterations, under Valgrind or QEMU."
    )
    step: bool = switch(
        "--step", "Step short windows natively: quick, and gives shares of time in place of counts."
    )
    trace: Path | None = option(
        "FILE", "As --exact, and write a ChampSim trace (.xz or .gz) of the last arm."
    )
    instructions: Number = option("N", "In the trace. Default: 10 million.", min=1)
    samples: int = Option(
        defaults.DYNAMIC_WINDOWS, metavar="N", min=2, max=10000, help="Windows for each subtest."
    )
    window: int = Option(
        WINDOW, metavar="N", min=1, max=1024, help='How far "cmov, then a dependent load" reaches.'
    )
    show: Text = option("CLASS", f"List the hottest of: {', '.join(CLASSES)}, lfence, csdb.")
    function: Text = option("NAME", "List that function's machine code, with its sequences marked.")

    def weighs_sites(self) -> bool:
        """Tells whether the sites are to be weighted by how much they run."""
        return bool(self.dynamic or self.exact or self.step or self.trace)

    def needs_linux(self) -> bool:
        return not self.paths


class ExplainRequest(Timing, InEngine):
    """Say which functions pay for a mitigation, and what removing its sequences from the live code
    wins.
    """

    arm: Text = option("NAME", "The arm to set against none. Default: all-jit.", WHAT)
    what_if: Texts = option("SPEC", _WHAT_IF, WHAT)
    compiler: bool = switch(
        "--compiler", "Also time the arm without each class: what a compiler really wins.", WHAT
    )
    no_counts: bool = switch(
        "--no-counts", "Do not count the executed guards under Valgrind first.", WHAT
    )
    rounds: Number = option("N", "Run exactly this many rounds.", WHEN)
    precision: Text = option(
        "PCT", "Stop when the cost and time won are known this well. Default: 1%.", WHEN
    )
    budget: Text = option("TIME", "Stop after this long. Default: 150s for each subtest.", WHEN)
    top: int = Option(
        10, metavar="N", min=1, max=1000, help="The functions to show.", rich_help_panel=WHERE
    )


class SimulateRequest(InEngine):
    """Trace the same weighted regions of work in each arm, and simulate them in ChampSim."""

    what_if: Texts = option(
        "SPEC", "The guards to take out of the last arm's traces, as in explain. Repeatable.", WHAT
    )
    regions: Number = option("N", "The most regions for each subtest. Default: 12.", WHAT, min=1)
    instructions: Number = option(
        "N", "In all traces of an arm and subtest. Default: 6 million.", WHAT, min=1
    )
    champsim: Path | None = option(
        "PATH", "Your own build of ChampSim. Default: one that jitcost builds.", WHAT
    )
    traces_only: bool = switch("--traces-only", "Write the traces, and simulate nothing.", WHEN)
    standalone: bool = switch(
        "--standalone", "Also write a folder that runs by itself, as for gem5.", WHERE
    )
    budget: Text = option("TIME", "Stop after this long. Default: none.", WHEN)


class GuestRequest(Measuring):
    """Run micro, exec or matrix in QEMU guests, with an arm for each kernel and boot line."""

    ends_in_a_command = True

    inside: Texts = Argument(
        None, metavar="-- micro|exec|matrix [OPTION]...", help="What runs in each guest."
    )
    kernel: Texts = option(
        "FILE", "An image, or a .deb, .rpm or .pkg.tar.zst. Repeatable. Default: Debian's.", _GUESTS
    )
    append: Texts = option("OPTIONS", 'One arm\'s boot options; "" is none. Repeatable.', _GUESTS)
    ladder: bool = switch(
        "--ladder", "Switch the kernel's mitigations off, one after another.", _GUESTS
    )
    cpus: Text = option("1,2", "Boot with each of these numbers of CPUs. Default: 2.", _GUESTS)
    emulate: bool = switch(
        "--emulate", "Without KVM: instruction counts and verified state, and no times.", _GUESTS
    )


class ReportRequest(Judging, Gating):
    """Print all tables of stored results and write their report, or write an export."""

    folders: list[Path] = Argument(..., metavar="DIR...", help="Results folders.")
    format: Texts = option("NAME", _REPORT_FORMATS)
    pool: bool = switch("--pool", "Treat runs of one study on like machines as one study.")
    baseline: Path | None = option("DIR", "Stored results to give the change from.")
    out: Path | None = option("DIR", "Write here, not into the results. Nothing is overwritten.")

    def needs_linux(self) -> bool:
        return False


class CompareRequest(Printing):
    """Set results side by side, across machines, boots, kernels or versions. Nothing is pooled."""

    paths: list[Path] = Argument(
        ..., metavar="A B...", help="Results folders, or JSON from hyperfine or pyperf."
    )
    by: Text = Option(None, metavar="FIELD", help=_BY)
    published: bool = switch("--published", "Draw the published figures too, marked as such.")
    format: Texts = option("NAME", _COMPARE_FORMATS)
    out: Path | None = option("DIR", "For the page. Default: a new folder in results/.")

    def needs_linux(self) -> bool:
        return False


class DoctorRequest(Building, Printing):
    """Say what this machine can measure, and what each browser ships with."""

    sysroot: Path | None = option("DIR", "Judge another machine, from copies of proc/ and sys/.")


class FleetStatusRequest(OnFleet):
    """Say how far each host's study has come."""


class FleetStartRequest(OnFleet):
    """Copy this version to each host, set it up, and start the study detached. Given again, it
    resumes.
    """

    study: Texts = Argument(
        None, metavar="-- matrix|exec|micro [OPTION]...", help="What each host runs."
    )
    pool: bool = switch("--pool", "Share the study out among like hosts, for one pooled result.")


class FleetCollectRequest(OnFleet):
    """Fetch the results so far, and compare them across the machines, or pool them."""

    out: Path | None = option("DIR", "Gets a folder for each host. Default: one in results/.")
    by: Text = Option("cpu", metavar="FIELD", help=_BY)
