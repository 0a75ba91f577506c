"""Each command's options, as one typed request. A docstring is its command's help."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from typer import Argument, Option

from jitasm.classify import CLASSES
from jitasm.sites import WINDOW
from jitcost.core import defaults
from jitcost.study.files import BUILT_IN

_WHAT, _WHEN, _WHERE = "What to measure", "When to stop", "Output"
_BY = "Group by a manifest field: vendor, cpu, kernel, l2, cores, version..."
_Text = str | None
_Texts = list[str] | None
_Number = int | None


def _option(metavar: str, help: str, panel: str | None = None, min: int | None = None) -> Any:
    return Option(None, metavar=metavar, help=help, rich_help_panel=panel, min=min)


def _switch(name: str, help: str, panel: str | None = None) -> Any:
    return Option(False, name, help=help, rich_help_panel=panel)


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
    json: bool = _switch("--json", "Print one JSON document on stdout, and nothing else.", _WHERE)


class Installing(Request):
    no_install: bool = _switch("--no-install", "Never install system packages, even as root.")


class Launching(Installing):
    wait: bool = _switch("--wait", "If a study is running on this machine, queue behind it.")


class Browsing(Launching):
    browser: _Text = _option("NAME[@VERSION]", "firefox (the default), or any that doctor lists.", _WHAT)


class Building(Browsing):
    binary: _Text = _option("PATH", "A build of your own.", _WHAT)


class Studying(Launching, Printing):
    study: _Text = _option("NAME|FILE", f"A TOML file, or one of: {', '.join(BUILT_IN)}.", _WHAT)
    arms: _Text = _option("A,B", "Exactly these arms. The first is the baseline.", _WHAT)
    seed: _Number = _option("N", "Fixes the random orders. Default: a new one, recorded.", _WHAT)
    timeout: _Text = _option("TIME", "When one step counts as hung. Default: 120s; exec, 6h.", _WHEN)
    out: Path | None = _option("DIR", "The results folder. Default: a new one in results/.", _WHERE)


class Subtests(Studying):
    subtests: _Text = _option("A,B", "Only these subtests.", _WHAT)


class InEngine(Subtests, Building):
    workload: _Text = _option("NAME", "octane, FILE.js, speedometer:DIR, jetstream:DIR or frames.", _WHAT)
    pref: _Texts = _option("NAME=VALUE", "A Firefox pref for every arm. Repeatable.", _WHAT)
    user_js: Path | None = _option("FILE", "Firefox prefs for every arm.", _WHAT)
    env: _Texts = _option("NAME=VALUE", "A variable for the engine, in every arm. Repeatable.", _WHAT)
    flag: _Texts = _option("ARG", "For the engine's command line: --flag=ARG. Repeatable.", _WHAT)


class Gating(Printing):
    fail_above: _Texts = _option("ARM=PCT", "Exit 3 if its interval is above PCT. Repeatable.", _WHERE)


class Measuring(Gating, Studying):
    runs_in = "studying"
    ssbd: _Text = _option("MODE", "How an arm gets SSBD: prctl (default), force or seccomp.", _WHAT)
    rounds: _Number = _option("N", "Run exactly this many rounds.", _WHEN)
    precision: _Text = _option("PCT", "Stop when every 95% interval is this tight. Default: 1%.", _WHEN)
    budget: _Text = _option("TIME", "Stop after this long. Default: 30m.", _WHEN)
    quick: bool = _switch("--quick", "Three rounds; of Octane, only Crypto, Gameboy and Box2D.", _WHEN)
    resume: bool = _switch("--resume", "Go on with --out, or the newest study in results/.", _WHERE)
    dry_run: bool = _switch("--dry-run", "Check the study and show the plan. Measure nothing.", _WHERE)


class Native(Measuring):
    cores: _Text = _option("1,2", "Run at each of these numbers of cores.", _WHAT)


class Matrix(Measuring, InEngine):
    """Measure what each mitigation costs, in launches that are seen to have it."""

    protocol: _Text = _option("NAME", "paired (the default), turns or official.", _WHAT)
    collector: _Text = _option("pinned|shipped", "The GC's settings. Default: pinned, but for official.", _WHAT)
    lanes: _Number = _option("N", "Measure on this many physical cores at once. Default: 1.", _WHAT)


class Micro(Native, Subtests):
    """Time single mitigation sequences and kernel crossings: ten rounds, unless told when to stop."""


class Exec(Native):
    """Run any command under SSBD and the kernel's other per-task mitigations, and measure what they cost."""

    argv: _Texts = Argument(None, metavar="-- COMMAND [ARGUMENT]...", help="Run as given, with no shell.")
    metric: _Text = _option("REGEX", "The score, from the output: the last match's first group.")
    better: _Text = _option("higher|lower", "The direction of that score. Default: higher.")
    prepare: _Text = _option("COMMAND", "Run this, untimed and with no shell, before each sample.")


class Asm(InEngine):
    """Count and classify the mitigation sequences in JIT code, live or in jitdump files."""

    paths: list[Path] | None = Argument(None, metavar="[FILE]...", help="Jitdump files, also .xz or .gz.")
    dynamic: bool = _switch("--dynamic", "Also sample how often each sequence executes.")
    samples: int = Option(defaults.DYNAMIC_WINDOWS, min=2, max=10000, help="Windows for each subtest.")
    window: int = Option(WINDOW, min=1, max=1024, help='How far "cmov, then a dependent load" reaches.')
    show: _Text = _option("CLASS", f"List the hottest of: {', '.join(CLASSES)}, lfence.")
    function: _Text = _option("NAME", "List that function's machine code, with its sequences marked.")

    def module(self) -> str:
        return "asm" if self.paths else "asm_live"


class Explain(InEngine):
    """Say which functions pay for a mitigation, and what removing its sequences from the live code wins."""

    runs_in = "explain"
    arm: _Text = _option("NAME", "The arm to set against none. Default: all-jit.", _WHAT)
    what_if: _Texts = _option("SPEC", "all, a class, adjacent, window:N or function:NAME. Repeatable.", _WHAT)
    rounds: _Number = _option("N", "Run exactly this many cells of each subtest.", _WHEN)
    precision: _Text = _option("PCT", "Stop when time won is known this well. Default: 1%.", _WHEN)
    budget: _Text = _option("TIME", "Shared among the subtests. Default: 55s for each.", _WHEN)
    top: int = Option(10, metavar="N", min=1, max=1000, help="The functions to show.", rich_help_panel=_WHERE)


class Doctor(Building, Printing):
    """Say what this machine can measure, and what each browser ships with."""

    runs_in = "doctor"
    sysroot: Path | None = _option("DIR", "Judge another machine, from copies of proc/ and sys/.")


class Report(Gating):
    """Show stored results, and write their report or an export."""

    runs_in = "report"
    folders: list[Path] = Argument(..., metavar="DIR...", help="Results folders.")
    format: _Texts = _option("NAME", "html (default), md, csv, parquet, svg, perfherder or firefox-profiler.")
    out: Path | None = _option("DIR", "Write here, not into the results. Nothing is overwritten.")


class Compare(Printing):
    """Set results side by side, across machines, boots, kernels or versions. Nothing is pooled."""

    runs_in = "compare"
    paths: list[Path] = Argument(..., metavar="A B...", help="Results folders, or JSON from hyperfine or pyperf.")
    by: _Text = Option(None, metavar="FIELD", help=_BY)
    published: bool = _switch("--published", "Draw the published figures too, marked as such.")
    out: Path | None = _option("DIR", "For the page. Default: a new folder in results/.")


class Bench(Browsing):
    """jitcost's own benchmarks. With no option: the time to ±1 point, in whole Octane runs."""

    runs_in = "bench"
    validate: bool = _switch("--validate", "Look for bias and false alarms in paired.")
    agreement: bool = _switch("--agreement", "Set paired beside turns, and six arms beside two, on all of Octane.")
    paper: bool = _switch("--paper", "That, and the size of each difference from the published method.")
    studies: _Number = _option("N", "Repeat the default study, and judge its scatter.", min=1)
    bookkeeping: bool = _switch("--bookkeeping", "Time a round's bookkeeping after 1,000 rounds and 10,000.")
    peer: bool = _switch("--peer", "Set paired beside Google's tachometer.")
    soak: bool = _switch("--soak", "Kill 200 launches at random, and count what is left.")
    scaling: Path | None = _option("DIR", "Time asm and compare on copies of this study.")
    rounds: _Number = _option("N", "Of whole runs (default 2), --validate (10) or --agreement (5).", min=2)
    pool: list[Path] | None = _option("DIR", "Pool whole runs with an earlier benchmark's.")
    out: Path | None = _option("DIR", "For its studies. Default: a new folder in results/.")


class Status(Installing, Printing):
    """Say how far each host's study has come."""

    runs_in = "fleet"
    inventory: Path = Option(..., "--inventory", "-i", metavar="FILE", help="An Ansible inventory.")


class Start(Status):
    """Copy this version to each host, set it up, and start the study detached. Given again, it resumes."""

    study: _Texts = Argument(None, metavar="-- matrix|exec|micro [OPTION]...", help="What each host runs.")


class Collect(Status):
    """Fetch the results so far, and compare them across the machines."""

    out: Path | None = _option("DIR", "Gets a folder for each host. Default: one in results/.")
    by: _Text = Option("cpu", metavar="FIELD", help=_BY)
