"""The groups of options that commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from typer import Option

from jitcost.study.files import BUILT_IN

WHAT, WHEN, WHERE = "What to measure", "When to stop", "Output"
BY = "Group by a manifest field: vendor, cpu, kernel, l2, cores, version..."
_BROWSERS = "firefox (the default), any that doctor lists, or the path of a build."
_WORKLOADS = "octane, a script, module, page, FILE.wasm:EXPORT or local URL, speedometer:DIR, jetstream:DIR or frames."
Text = str | None
Texts = list[str] | None
Number = int | None


def option(metavar: str, help: str, panel: str | None = None, min: int | None = None) -> Any:
    return Option(None, metavar=metavar, help=help, rich_help_panel=panel, min=min)


def switch(name: str, help: str, panel: str | None = None) -> Any:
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
    arms: Text = option("A,B", "Exactly these arms. The first is the baseline.", WHAT)
    seed: Number = option("N", "Fixes the random orders. Default: a new one, recorded.", WHAT)
    timeout: Text = option("TIME", "When one step counts as hung. Default: 120s; exec, 6h.", WHEN)
    budget: Text = option("TIME", "Stop after this long. Default: 30m; asm, none.", WHEN)
    out: Path | None = option("DIR", "The results folder. Default: a new one in results/.", WHERE)
    resume: bool = switch("--resume", "Go on with --out, or this command's newest folder in results/.", WHERE)


class Subtests(Studying):
    subtests: Text = option("A,B", "Only these subtests.", WHAT)


class InEngine(Subtests, Building):
    workload: Text = option("NAME", _WORKLOADS, WHAT)
    pref: Texts = option("NAME=VALUE", "A Firefox pref for every arm. Repeatable.", WHAT)
    user_js: Path | None = option("FILE", "Firefox prefs for every arm.", WHAT)
    env: Texts = option("NAME=VALUE", "A variable for the engine, in every arm. Repeatable.", WHAT)
    flag: Texts = option("ARG", "For the engine's command line: --flag=ARG. Repeatable.", WHAT)


class Gating(Printing):
    fail_above: Texts = option("ARM=PCT", "Exit 3 if its interval is above PCT. Repeatable.", WHERE)


class Judging(Printing):
    fail_above_change: Texts = option("ARM=PCT", "Exit 3 if its cost rose by more, 125 if unsure. Repeatable.", WHERE)
    decide: bool = switch("--decide", "Where that gate is too wide to tell, exit by the estimate.", WHERE)


class Measuring(Gating, Studying):
    runs_in = "studying"
    ssbd: Text = option("MODE", "How an arm gets SSBD: prctl (default), force or seccomp.", WHAT)
    rounds: Number = option("N", "Run exactly this many rounds.", WHEN)
    precision: Text = option("PCT", "Stop when every 95% interval is this tight. Default: 1%.", WHEN)
    quick: bool = switch("--quick", "Three rounds; of Octane, only Crypto, Gameboy and Box2D.", WHEN)
    dry_run: bool = switch("--dry-run", "Check the study and show the plan. Measure nothing.", WHERE)


class Native(Measuring):
    cores: Text = option("1,2", "Run at each of these numbers of cores.", WHAT)
