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
_BY = (
    "Group the results by this field of their manifests, such as vendor, cpu, kernel, l2, cores "
    "or version."
)
_WHAT_IF = (
    "Remove these guards from the running code, and measure the time saved. SPEC is all, a class "
    "(index, object, string or lfence), tier:NAME, idiom:NAME, function:NAME, window:N (each cmov "
    "that feeds a load within N instructions) or adjacent (the same as window:1). "
    "Combine them with +, as in object+tier:Ion. "
    "End with =lfence to replace the guards with a fence. Repeatable."
)
#: The formats' own tables take seconds to import, so a test holds these two texts to them.
_REPORT_FORMATS = (
    "The formats to write, separated by commas: "
    "html (default), review, md, csv, parquet, svg, pdf, png, tex, perfherder or firefox-profiler."
)
_COMPARE_FORMATS = "Write these formats as well as the HTML page: csv, svg, pdf, png or tex."


class MatrixRequest(WithParent, Judging, Measuring, InEngine):
    """Measure how much each mitigation slows a JavaScript engine down.

    Runs a workload in several configurations (arms), verifies that each has the mitigations it
    should, and prints each arm's score loss against the baseline. With --against, it shows how a
    patch changed that cost.
    """

    example = "jitcost matrix --browser firefox --arms none,all-jit --quick"

    protocol: Text = option(
        "NAME",
        "How the arms share the machine: paired (the default) runs them at the same time on one "
        "core, turns alternates between them, and official runs one at a time and reports the "
        "suite's own scores. The workload frames always uses official.",
        WHAT,
    )
    cold: bool = switch(
        "--cold", "Measure the first run in each fresh process, with no warm-up.", WHAT
    )
    collector: Text = option(
        "pinned|shipped",
        "The garbage collector's settings: pinned fixes them so that collections do not "
        "depend on timing, and shipped leaves the engine's defaults. "
        "Default: pinned, or shipped with --protocol official.",
        WHAT,
    )
    lanes: Number = option(
        "N", "Run this many rounds in parallel, each on its own physical core. Default: 1.", WHAT
    )
    no_code: bool = switch(
        "--no-code",
        "Skip the comparison of the two builds' optimised code. Their guards are still checked.",
        PARENT,
    )
    exact: bool = switch(
        "--exact", "Also count the instructions that each build executes, under Valgrind.", PARENT
    )


class GuardsRequest(WithParent, Allowing, InEngine):
    """Check that the JIT emits its Spectre guards, or that a patch has lost none.

    Compiles a small probe for each operation in every JIT tier, and shows which checks in the
    machine code have a guard. Nothing is timed. With --against, it compares two builds, and exits
    with code 3 if a guard was lost.
    """

    example = "jitcost guards --browser firefox@157 --against firefox@140"

    arms: Text = option("NAME", "The arm whose machine code is checked. Default: all-jit.", WHAT)
    workload: Text = option(
        "NAME",
        "Also check the code of this workload, such as octane or your own script. "
        "Default: only the probes, or Octane if you give --subtests or --exact.",
        WHAT,
    )
    budget: Text = option("TIME", "Stop after this long, such as 20m. Default: no limit.", WHEN)
    exact: bool = switch(
        "--exact",
        "Also run the workload under Valgrind, and count how often its guarded and unguarded "
        "checks execute.",
        WHAT,
    )


class MicroRequest(Native, Subtests):
    """Measure what mitigations cost in microbenchmarks.

    Times single instruction sequences, and kernel operations such as system calls and context
    switches. It runs ten rounds, unless an option or a study file says when to stop.
    """

    example = "jitcost micro --subtests getppid,context-switch"

    predictor: bool = switch(
        "--predictor",
        "Also test, in each arm, whether the training of an indirect branch survives events "
        "such as a switch to another process.",
        WHAT,
    )


class ExecRequest(Native):
    """Measure what the kernel's mitigations cost any command.

    Runs the command with and without SSBD and the other per-task mitigations, and compares its wall
    time, or a score that it prints.
    """

    example = "jitcost exec --rounds 30 -- gzip -c /usr/bin/python3"

    ends_in_a_command = True

    argv: Texts = Argument(
        None,
        metavar="-- COMMAND [ARGUMENT]...",
        help=("The command to measure. It runs without a shell."),
    )
    metric: Text = option(
        "REGEX",
        "Read a score from the command's output instead of timing the command. "
        "The score is the first group of this regular expression's last match.",
    )
    better: Text = option(
        "higher|lower", "Whether a higher or a lower --metric score is better. Default: higher."
    )
    decimal_mark: Text = option(
        "point|comma",
        "The decimal mark in the --metric score. "
        "Needed when the score is ambiguous, such as 48,213.",
    )
    prepare: Text = option(
        "COMMAND", "A command to run before each sample. It is not timed, and runs without a shell."
    )


class AsmRequest(InEngine):
    """Count and classify the guards in JIT machine code.

    Captures the code that an engine generates for a workload, by default in the arms none and
    all-jit. Given jitdump files, it reads those instead.
    """

    example = "jitcost asm --browser firefox --subtests Richards --exact"

    paths: list[Path] | None = Argument(
        None,
        metavar="FILE",
        help=(
            "Jitdump files to read instead of running an engine. "
            "They may be compressed as .xz or .gz."
        ),
    )
    arms: Text = option("A,B", "The arms whose code is captured. Default: none,all-jit.", WHAT)
    budget: Text = option("TIME", "Stop after this long, such as 20m. Default: no limit.", WHEN)
    dynamic: bool = switch("--dynamic", "The same as --exact.")
    exact: bool = switch(
        "--exact",
        "Also count how often each instruction executes after the warm-up, under Valgrind or QEMU.",
    )
    step: bool = switch(
        "--step",
        "Sample the running code by single-stepping short windows of it. "
        "This is quicker than --exact, but gives shares of time instead of counts.",
    )
    trace: Path | None = option(
        "FILE",
        "Do the same as --exact, and also write a ChampSim trace of the last arm to this .xz "
        "or .gz file.",
    )
    instructions: Number = option(
        "N", "The length of the --trace, in instructions. Default: 10 million.", min=1
    )
    samples: int = Option(
        defaults.DYNAMIC_WINDOWS,
        metavar="N",
        min=2,
        max=10000,
        help=(
            "The number of windows of execution that each subtest's rates are computed from, with "
            "--exact or --step."
        ),
    )
    window: int = Option(
        WINDOW,
        metavar="N",
        min=1,
        max=1024,
        help=(
            "Count a load as dependent on a cmov only if it follows within this many instructions."
        ),
    )
    show: Text = option(
        "CLASS",
        f"Print the assembly of the hottest sites of one class: {', '.join(CLASSES)}, lfence or "
        "csdb.",
    )
    function: Text = option(
        "NAME", "Print the machine code of this function, with its guards marked."
    )

    def weighs_sites(self) -> bool:
        """Tells whether the sites are to be weighted by how much they run."""
        return bool(self.dynamic or self.exact or self.step or self.trace)

    def needs_linux(self) -> bool:
        return not self.paths


class ExplainRequest(Timing, InEngine):
    """Find which functions and guards a mitigation's cost comes from.

    Profiles an arm and its baseline. It then removes guards from the running code, and measures how
    much time that saves.
    """

    example = "jitcost explain --browser firefox --subtests Richards --what-if index"

    arm: Text = option(
        "NAME", "The arm to explain, compared with the baseline none. Default: all-jit.", WHAT
    )
    what_if: Texts = option("SPEC", _WHAT_IF, WHAT)
    compiler: bool = switch(
        "--compiler",
        "Also run the arm with each class of guard switched off in the compiler. "
        "This can save more time than removing the guards from finished code.",
        WHAT,
    )
    no_counts: bool = switch(
        "--no-counts", "Skip the first step, which counts the executed guards under Valgrind.", WHAT
    )
    rounds: Number = option(
        "N", "Run exactly this many rounds, instead of stopping at --precision.", WHEN
    )
    precision: Text = option(
        "PCT",
        "Stop when the 95% intervals of the cost and of the time saved are within this many "
        "points of their estimates. Default: 1%.",
        WHEN,
    )
    budget: Text = option(
        "TIME",
        "The time limit for the whole command. "
        "Default: 150s for each subtest, or twice that with --compiler.",
        WHEN,
    )
    top: int = Option(
        10,
        metavar="N",
        min=1,
        max=1000,
        help="The number of functions to list.",
        rich_help_panel=WHERE,
    )


class SimulateRequest(InEngine):
    """Simulate the cost of a mitigation in the ChampSim CPU simulator.

    Traces the same weighted regions of a workload in each arm, and runs the traces through
    ChampSim.
    """

    example = "jitcost simulate --browser firefox --subtests Richards"

    what_if: Texts = option(
        "SPEC",
        "The guards to remove from the last arm's traces, as in explain. End with =after-load to "
        "run their checks beside the loads instead. Repeatable.",
        WHAT,
    )
    detector: Texts = option(
        "FILE.py",
        "A file whose function detect(trace) chooses the cmovs to remove. It may end with "
        "=after-load too. Repeatable.",
        WHAT,
    )
    set: Texts = option(
        "KEY=A,B", "Also simulate these cores, such as rob_size=64,128,512. Repeatable.", WHAT
    )
    regions: Number = option(
        "N", "Regions for each subtest; up to twice as many if needed. Default: 12.", WHAT, min=1
    )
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
    """Measure what a kernel or a boot option costs, without rebooting this machine.

    Runs micro, exec or matrix in QEMU guests, with an arm for each kernel and each set of boot
    options.
    """

    example = "jitcost guest --ladder -- micro --subtests getppid"

    ends_in_a_command = True

    inside: Texts = Argument(
        None,
        metavar="-- micro|exec|matrix [OPTION]...",
        help="The command to run in each guest, with its options.",
    )
    kernel: Texts = option(
        "FILE",
        "A kernel to boot: an image, or a .deb, .rpm or .pkg.tar.zst package. Repeatable. "
        "Default: Debian's kernel.",
        _GUESTS,
    )
    append: Texts = option(
        "OPTIONS",
        'The boot options of one arm. Give "" for an arm with no options. Repeatable.',
        _GUESTS,
    )
    ladder: bool = switch(
        "--ladder",
        "Make a series of arms, each of which switches off one more of the kernel's mitigations.",
        _GUESTS,
    )
    cpus: Text = option(
        "1,2", "Boot the guests with each of these numbers of CPUs. Default: 2.", _GUESTS
    )
    emulate: bool = switch(
        "--emulate",
        "Run without KVM. "
        "This verifies each guest's state and counts instructions, but measures no times.",
        _GUESTS,
    )


class ReportRequest(Judging, Gating):
    """Show stored results again, or export them.

    Prints all tables of a results folder and writes its HTML report. With --format, it writes files
    in those formats instead.
    """

    example = "jitcost report results/my-study --format md,csv"

    folders: list[Path] = Argument(..., metavar="DIR...", help="Results folders.")
    format: Texts = option("NAME", _REPORT_FORMATS)
    pool: bool = switch(
        "--pool", "Combine runs of the same study on identical machines into one result."
    )
    baseline: Path | None = option(
        "DIR", "Show the change from the earlier results in this folder."
    )
    out: Path | None = option(
        "DIR",
        "Write the files here instead of into the results folder. "
        "Existing files are never overwritten.",
    )

    def needs_linux(self) -> bool:
        return False


class CompareRequest(Printing):
    """Compare results across machines, boots, kernels or engine versions.

    Shows the results side by side. To combine them into one estimate, use report --pool.
    """

    example = "jitcost compare results/old results/new --by version"

    paths: list[Path] = Argument(
        ..., metavar="A B...", help="Results folders, or JSON files from hyperfine or pyperf."
    )
    by: Text = Option(None, metavar="FIELD", help=_BY)
    published: bool = switch(
        "--published", "Add the published figures to the plots, labelled as published."
    )
    format: Texts = option("NAME", _COMPARE_FORMATS)
    out: Path | None = option(
        "DIR",
        "The folder for the HTML page and the other files. Default: a new folder in results/.",
    )

    def needs_linux(self) -> bool:
        return False


class DoctorRequest(Building, Printing):
    """Check what this machine can measure.

    Shows which mitigations the kernel lets you control, and which ones each engine ships with.
    """

    example = "jitcost doctor --browser firefox"

    browser: Text = option(
        "NAME[@VERSION]|PATH",
        "Check only this engine, and install it if it is missing: firefox, chromium, node, "
        "spidermonkey, javascriptcore, or the path of a build. Default: check all five.",
        WHAT,
    )
    sysroot: Path | None = option(
        "DIR",
        "Check another machine instead, from a folder with copies of its proc/ and sys/ files.",
    )


class FleetStatusRequest(OnFleet):
    """Show the progress of the study on each host."""

    example = "jitcost fleet status --inventory hosts.ini"


class FleetStartRequest(OnFleet):
    """Start a study on each host.

    Copies this version of jitcost to the hosts, sets it up, and starts the study in the background.
    Run the same command again to resume an interrupted study.
    """

    example = "jitcost fleet start --inventory hosts.ini -- matrix --quick"

    study: Texts = Argument(
        None,
        metavar="-- matrix|exec|micro [OPTION]...",
        help="The command to run on each host, with its options.",
    )
    pool: bool = switch(
        "--pool", "Divide the study among identical hosts, to get one pooled result sooner."
    )


class FleetCollectRequest(OnFleet):
    """Fetch the results so far from each host.

    Compares the results across the machines, or pools them if the study was started with --pool.
    """

    example = "jitcost fleet collect --inventory hosts.ini --by cpu"

    out: Path | None = option(
        "DIR",
        "The folder to collect into, with a subfolder for each host. "
        "Default: a folder in results/.",
    )
    by: Text = Option("cpu", metavar="FIELD", help=_BY)
