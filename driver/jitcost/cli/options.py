"""The groups of options that commands share. A request is made by inheriting from them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from typer import Option

from jitcost.study.files import BUILT_IN

#: The panels of --help.
WHAT = "What to measure"
WHEN = "When to stop"
WHERE = "Output"
PARENT = "A patch against its parent"

#: The types of options. One that is not given is None.
Text = str | None
Texts = list[str] | None
Number = int | None


def option(metavar: str, help: str, panel: str | None = None, min: int | None = None) -> Any:
    """Declares an option that takes a value. Its name is that of its field."""
    return Option(None, metavar=metavar, help=help, rich_help_panel=panel, min=min)


def switch(name: str, help: str, panel: str | None = None) -> Any:
    """Declares an option that takes no value."""
    return Option(False, name, metavar="", help=help, rich_help_panel=panel)


class Request:
    """The options of one command. Every subclass is a dataclass, with a field for each option."""

    #: Whether the words after its options are another command, with options of its own.
    ends_in_a_command: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        dataclass(cls, kw_only=True)

    def needs_linux(self) -> bool:
        return True


class Printing(Request):
    json: bool = switch("--json", "Print one JSON document on stdout, and nothing else.", WHERE)


class Installing(Request):
    no_install: bool = switch("--no-install", "Never install system packages, even as root.")


class Launching(Installing):
    wait: bool = switch("--wait", "If a study is running on this machine, queue behind it.")


class Browsing(Launching):
    browser: Text = option(
        "NAME[@VERSION]|PATH",
        "firefox (the default), any that doctor lists, or the path of a build.",
        WHAT,
    )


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
    workload: Text = option(
        "NAME",
        "octane, speedometer3[:DIR], jetstream3[:DIR], frames, "
        "a script, module, page, wasm file or local URL.",
        WHAT,
    )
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
    waivers: Path | None = option("FILE", "Findings that are accepted, each with a reason.", WHERE)


class Judging(Allowing):
    fail_above_change: Texts = option(
        "ARM=PCT", "Exit 3 if its cost rose by more, 125 if unsure. Repeatable.", WHERE
    )
    decide: bool = switch(
        "--decide", "Where that gate is still too wide at the end, exit by the estimate.", WHERE
    )


class Timing(Studying):
    shared_core: Text = option(
        "MODE",
        "What to do while another hyperthread uses the core: "
        "wait (the default), ignore, or only to measure nothing else.",
        WHAT,
    )


class Measuring(Gating, Timing):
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


class WithParent(Request):
    against: Text = option("PATH|NAME@VERSION", "The parent build.", PARENT)
    against_pref: Texts = option(
        "NAME=VALUE", "A Firefox pref for the parent alone. Repeatable.", PARENT
    )
    against_env: Texts = option(
        "NAME=VALUE", "A variable for the parent alone. Repeatable.", PARENT
    )
    against_flag: Texts = option("ARG", "An argument for the parent alone. Repeatable.", PARENT)


class OnFleet(Installing, Printing):
    inventory: Path = Option(..., "--inventory", "-i", metavar="FILE", help="An Ansible inventory.")
    limit: Text = option(
        "PATTERN", "Only these of its hosts or groups, as Ansible's --limit takes them."
    )
