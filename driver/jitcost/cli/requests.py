"""Each command's options as one typed request, built from the groups that commands share. A docstring is its help."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from typer import Argument, Option

from jitasm.classify.rules import CLASSES
from jitasm.classify.sites import WINDOW
from jitcost.core import defaults
from jitcost.study.files import BUILT_IN

WHAT, WHEN, WHERE = "What to measure", "When to stop", "Output"
BY = "Group by a manifest field: vendor, cpu, kernel, l2, cores, version..."
_BROWSERS = "firefox (the default), any that doctor lists, or the path of a build."
_WORKLOADS = "octane, speedometer3[:DIR], jetstream3[:DIR], frames, a script, module, page, wasm file or local URL."
_WHAT_IF = (
    "The guards to remove: all, index, object, string, tier:NAME, idiom:NAME, function:NAME, window:N (each cmov that "
    "feeds a load within N instructions) or adjacent (within 1). Join them with +. End with =lfence for a fence in "
    "their place. Repeatable."
)
_SHARED_CORE = "What to do while another hyperthread uses the core: wait (the default), ignore, or only to measure nothing else."
Text = str | None
Texts = list[str] | None
Number = int | None


def option(metavar: str, help: str, panel: str | None = None, min: int | None = None) -> Any:
    return Option(None, metavar=metavar, help=help, rich_help_panel=panel, min=min)


def switch(name: str, help: str, panel: str | None = None) -> Any:
    return Option(False, name, metavar="", help=help, rich_help_panel=panel)


class Request:
    #: The module in cli/ whose run_NAME takes it.
    runs_in: ClassVar[str]

    def __init_subclass__(cls) -> None:
        dataclass(cls, kw_only=True)

    def module(self) -> str:
        return self.runs_in

    def needs_linux(self) -> bool:
        return self.module() not in ("report", "compare", "asm")


class Printing(Request):
    json: bool = switch("--json", "Print one JSON document on stdout, and nothing else.", WHERE)


class Installing(Request):
    no_install: bool = switch("--no-install", "Never install system packages, even as root.")


class Launching(Installing):
    wait: bool = switch("--wait", "If a study is running on this machine, queue behind it.")


class Browsing(Launching):
    browser: Text = option("NAME[@VERSION]|PATH", _BROWSERS, WHAT)


class Building(Browsing):
    binary: Text = option("PATH", "A build of your own.", WHAT)


class Studying(Launching, Printing):
    study: Text = option("NAME|FILE", f"A TOML file, or one of: {', '.join(BUILT_IN)}.", WHAT)
    arms: Text = option(
        "A,B", "The settings to compare, such as none,all-jit. The first is the baseline.", WHAT
    )
    seed: Number = option("N", "Fixes the random orders. Default: a new one, recorded.", WHAT)
    timeout: Text = option("TIME", "When one step counts as hung. Default: 120s; exec, 6h.", WHEN)
    budget: Text = option("TIME", "Stop after this long. Default: 30m; asm, none.", WHEN)
    out: Path | None = option("DIR", "The results folder. Default: a new one in results/.", WHERE)
    resume: bool = switch(
        "--resume", "Go on with --out, or this command's newest folder in results/.", WHERE
    )


class Subtests(Studying):
    subtests: Text = option("A,B", "Only these subtests.", WHAT)


class InEngine(Subtests, Building):
    workload: Text = option("NAME", _WORKLOADS, WHAT)
    pref: Texts = option("NAME=VALUE", "A Firefox pref for every arm. Repeatable.", WHAT)
    user_js: Path | None = option("FILE", "Firefox prefs for every arm.", WHAT)
    env: Texts = option("NAME=VALUE", "A variable for the engine, in every arm. Repeatable.", WHAT)
    flag: Texts = option("ARG", "For the engine's command line: --flag=ARG. Repeatable.", WHAT)


class Gating(Printing):
    fail_above: Texts = option(
        "ARM=PCT", "Exit 3 if it costs more, 125 if unsure. Repeatable.", WHERE
    )


class Allowing(Printing):
    allow_lost: Texts = option(
        "CLASS[:TIER]|all", "These guards are meant to go. Repeatable.", WHERE
    )


class Judging(Allowing):
    fail_above_change: Texts = option(
        "ARM=PCT", "Exit 3 if its cost rose by more, 125 if unsure. Repeatable.", WHERE
    )
    decide: bool = switch(
        "--decide", "Where that gate is still too wide at the end, exit by the estimate.", WHERE
    )


class Timing(Studying):
    shared_core: Text = option("MODE", _SHARED_CORE, WHAT)


class Measuring(Gating, Timing):
    runs_in = "studying"
    ssbd: Text = option("MODE", "How an arm gets SSBD: prctl (default), force or seccomp.", WHAT)
    rounds: Number = option("N", "Run exactly this many rounds.", WHEN)
    precision: Text = option(
        "PCT", "Stop when every 95% interval is this tight. Default: 1%.", WHEN
    )
    quick: bool = switch(
        "--quick", "Three rounds; of Octane, only Crypto, Gameboy and Box2D.", WHEN
    )
    dry_run: bool = switch(
        "--dry-run", "Check the study and show the plan. Measure nothing.", WHERE
    )


class Native(Measuring):
    cores: Text = option("1,2", "Run at each of these numbers of cores.", WHAT)


_PARENT = "A patch against its parent"


class WithParent(Request):
    against: Text = option("PATH|NAME@VERSION", "The parent build.", _PARENT)
    against_pref: Texts = option(
        "NAME=VALUE", "A Firefox pref for the parent alone. Repeatable.", _PARENT
    )
    against_env: Texts = option(
        "NAME=VALUE", "A variable for the parent alone. Repeatable.", _PARENT
    )
    against_flag: Texts = option("ARG", "An argument for the parent alone. Repeatable.", _PARENT)


class Matrix(WithParent, Judging, Measuring, InEngine):
    """Measure what each mitigation costs, in launches that are seen to have it."""

    protocol: Text = option("NAME", "paired (the default), turns or official.", WHAT)
    cold: bool = switch(
        "--cold", "Measure the first run in each fresh process, with no warm-up.", WHAT
    )
    collector: Text = option(
        "pinned|shipped", "The GC's settings. Default: pinned, but for official.", WHAT
    )
    lanes: Number = option("N", "Measure on this many physical cores at once. Default: 1.", WHAT)
    no_code: bool = switch("--no-code", "Do not compare their machine code.", _PARENT)
    exact: bool = switch(
        "--exact", "Also count the instructions that each executes, under Valgrind.", _PARENT
    )


class Guards(WithParent, Allowing, InEngine):
    """Say which checks carry their guard, in every tier. With --against, exit 3 if one has lost it."""

    runs_in = "guards"
    arms: Text = option("NAME", "The one arm to look at. Default: all-jit.", WHAT)
    exact: bool = switch("--exact", "With a workload, also count executions, under Valgrind.", WHAT)


class Micro(Native, Subtests):
    """Time single mitigation sequences and kernel crossings: ten rounds, unless told when to stop."""

    predictor: bool = switch(
        "--predictor", "Also say what an indirect branch's training survives, in each arm.", WHAT
    )


class Exec(Native):
    """Run any command under SSBD and the kernel's other per-task mitigations, and measure what they cost."""

    argv: Texts = Argument(
        None, metavar="-- COMMAND [ARGUMENT]...", help="Run as given, with no shell."
    )
    metric: Text = option("REGEX", "The score, from the output: the last match's first group.")
    better: Text = option("higher|lower", "The direction of that score. Default: higher.")
    decimal_mark: Text = option(
        "point|comma", "What that score has before a fraction. Needed for one like 48,213."
    )
    prepare: Text = option("COMMAND", "Run this, untimed and with no shell, before each sample.")


class Asm(InEngine):
    """Count and classify the mitigation sequences in JIT code, live or in jitdump files."""

    paths: list[Path] | None = Argument(
        None, metavar="[FILE]...", help="Jitdump files, also .xz or .gz."
    )
    dynamic: bool = switch("--dynamic", "The same as --exact.")
    exact: bool = switch(
        "--exact", "Count every executed instruction of warm iterations, under Valgrind."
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

    def weighs(self) -> bool:
        return bool(self.dynamic or self.exact or self.step or self.trace)

    def module(self) -> str:
        return "asm" if self.paths else "asm_live"


class Explain(Timing, InEngine):
    """Say which functions pay for a mitigation, and what removing its sequences from the live code wins."""

    runs_in = "explain"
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


class Simulate(InEngine):
    """Trace the same weighted regions of work in each arm, and simulate them in ChampSim."""

    runs_in = "simulate"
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


_GUESTS = "The guests"


class Guest(Measuring):
    """Run micro, exec or matrix in QEMU guests, with an arm for each kernel and boot line."""

    runs_in = "guest"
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


class Report(Judging, Gating):
    """Print all tables of stored results and write their report, or write an export."""

    runs_in = "report"
    folders: list[Path] = Argument(..., metavar="DIR...", help="Results folders.")
    format: Texts = option(
        "NAME",
        "html (default), review, md, csv, parquet, svg, pdf, tex, perfherder or firefox-profiler.",
    )
    baseline: Path | None = option("DIR", "Stored results to give the change from.")
    out: Path | None = option("DIR", "Write here, not into the results. Nothing is overwritten.")


class Compare(Printing):
    """Set results side by side, across machines, boots, kernels or versions. Nothing is pooled."""

    runs_in = "compare"
    paths: list[Path] = Argument(
        ..., metavar="A B...", help="Results folders, or JSON from hyperfine or pyperf."
    )
    by: Text = Option(None, metavar="FIELD", help=BY)
    published: bool = switch("--published", "Draw the published figures too, marked as such.")
    format: Texts = option("NAME", "Beside the page: csv, svg, pdf or tex.")
    out: Path | None = option("DIR", "For the page. Default: a new folder in results/.")


class Doctor(Building, Printing):
    """Say what this machine can measure, and what each browser ships with."""

    runs_in = "doctor"
    sysroot: Path | None = option("DIR", "Judge another machine, from copies of proc/ and sys/.")


class Bench(Browsing):
    """jitcost's own benchmarks. With no option: the time to ±1 point, in whole Octane runs."""

    runs_in = "bench"
    validate: bool = switch("--validate", "Look for bias and false alarms in paired.")
    agreement: bool = switch(
        "--agreement", "Set paired beside turns, and all arms beside two, on all of Octane."
    )
    paper: bool = switch(
        "--paper", "Measure each difference from the published method, to ±1.5 points."
    )
    arm: Text = option(
        "NAME", "The one arm that those three judge. Default: all-jit, and that with SSBD."
    )
    studies: Number = option("N", "Repeat the default study, and judge its scatter.", min=1)
    bookkeeping: bool = switch(
        "--bookkeeping", "Time a round's bookkeeping after 1,000 rounds and 10,000."
    )
    peer: bool = switch("--peer", "Set paired beside Google's tachometer.")
    guards: bool = switch(
        "--guards", "Count the dropped guards that guards finds, its false alarms and its time."
    )
    soak: bool = switch("--soak", "Kill 200 launches at random, and count what is left.")
    scaling: Path | None = option("DIR", "Time asm and compare on copies of this study.")
    counts: bool = switch(
        "--counts", "Repeat asm --exact on all of Octane, time it, and set --dynamic beside it."
    )
    traces: bool = switch(
        "--traces", "Time a trace from the SpiderMonkey shell, and one from Firefox."
    )
    champsim: Path | None = option(
        "PROGRAM", "That, and run this build of ChampSim on Firefox's trace."
    )
    ssbd: bool = switch(
        "--ssbd", "Test whether the figures of a trace predict SSBD's cost by subtest."
    )
    rounds: Number = option(
        "N", "Default: 2 whole runs; --validate, 10; --ssbd, 3; else at most 12.", min=2
    )
    pool: list[Path] | None = option("DIR", "Pool whole runs with an earlier benchmark's.")
    out: Path | None = option("DIR", "For its studies. Default: a new folder in results/.")

    def chooses(self) -> bool:
        """Whether any benchmark is named."""
        of_method = (
            self.validate,
            self.agreement,
            self.paper,
            self.peer,
            self.bookkeeping,
            self.soak,
            self.scaling,
        )
        return any((*of_method, self.counts, self.traces, self.champsim, self.ssbd, self.guards))


class Status(Installing, Printing):
    """Say how far each host's study has come."""

    runs_in = "fleet"
    inventory: Path = Option(..., "--inventory", "-i", metavar="FILE", help="An Ansible inventory.")
    limit: Text = option(
        "PATTERN", "Only these of its hosts or groups, as Ansible's --limit takes them."
    )


class Start(Status):
    """Copy this version to each host, set it up, and start the study detached. Given again, it resumes."""

    study: Texts = Argument(
        None, metavar="-- matrix|exec|micro [OPTION]...", help="What each host runs."
    )


class Collect(Status):
    """Fetch the results so far, and compare them across the machines."""

    out: Path | None = option("DIR", "Gets a folder for each host. Default: one in results/.")
    by: Text = Option("cpu", metavar="FIELD", help=BY)
