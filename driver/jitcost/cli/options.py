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
PARENT = "Comparing a patched build with its parent"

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
    #: The command line with which its help ends.
    example: ClassVar[str]

    def __init_subclass__(cls) -> None:
        dataclass(cls, kw_only=True)

    def needs_linux(self) -> bool:
        return True


class Printing(Request):
    json: bool = switch(
        "--json",
        "Print the result as one JSON document on stdout. Progress and warnings go to stderr.",
        WHERE,
    )


class Installing(Request):
    no_install: bool = switch(
        "--no-install", "Never install missing system packages, even when running as root."
    )


class Launching(Installing):
    wait: bool = switch(
        "--wait",
        "If another study is running on this machine, wait for it to finish instead of failing.",
    )


class Browsing(Launching):
    browser: Text = option(
        "NAME[@VERSION]|PATH",
        "The engine: firefox (the default), chromium, node, spidermonkey or javascriptcore. Add a "
        "version to fetch that release, as in firefox@140, or give the path of your own build.",
        WHAT,
    )


class Building(Browsing):
    binary: Text = option(
        "PATH", "The executable of your own build of the engine that --browser names.", WHAT
    )


class Studying(Launching, Printing):
    study: Text = option(
        "NAME|FILE", f"A study file in TOML, or a built-in study: {', '.join(BUILT_IN)}.", WHAT
    )
    arms: Text = option(
        "A,B",
        "The configurations (arms) to compare, such as none,all-jit. "
        "The first is the baseline. Join mitigations with +, as in index+object.",
        WHAT,
    )
    seed: Number = option(
        "N",
        "The seed for the random order of measurements. "
        "Default: a new seed, which is saved with the results.",
        WHAT,
    )
    timeout: Text = option(
        "TIME",
        "How long one step may take before it counts as hung. Default: 120s, or 6h for exec.",
        WHEN,
    )
    budget: Text = option(
        "TIME",
        "Stop measuring after this long, such as 90s or 2h. "
        "Default: 30m, or no limit if the number of rounds is fixed.",
        WHEN,
    )
    out: Path | None = option(
        "DIR", "The folder for the results. Default: a new folder in results/.", WHERE
    )
    resume: bool = switch(
        "--resume",
        "Continue the study in --out. "
        "Without --out, continue this command's newest study in results/.",
        WHERE,
    )


class Subtests(Studying):
    subtests: Text = option("A,B", "Run only these subtests of the workload.", WHAT)


class InEngine(Subtests, Building):
    workload: Text = option(
        "NAME",
        "The code to run: octane (the default), speedometer3, jetstream3 or frames, or your own "
        "script, module, page, wasm file or local URL. "
        "To use your own checkout of a suite, add its folder, as in jetstream3:DIR.",
        WHAT,
    )
    pref: Texts = option("NAME=VALUE", "Set a Firefox pref in every arm. Repeatable.", WHAT)
    user_js: Path | None = option(
        "FILE", "Set the Firefox prefs from this user.js file in every arm.", WHAT
    )
    env: Texts = option(
        "NAME=VALUE", "Set an environment variable for the engine in every arm. Repeatable.", WHAT
    )
    flag: Texts = option(
        "ARG",
        "Add an argument to the engine's command line in every arm. Write it as --flag=ARG. "
        "Repeatable.",
        WHAT,
    )


class Gating(Printing):
    fail_above: Texts = option(
        "ARM=PCT",
        "Fail with exit code 3 if the arm's score loss is above PCT percent, as in "
        "all-jit=10. The exit code is 125 if the result cannot tell. Repeatable.",
        WHERE,
    )


class Allowing(Printing):
    allow_lost: Texts = option(
        "CLASS[:TIER]|all",
        "Accept the loss of all guards of this class, such as index or object:Ion, instead of "
        "failing. Repeatable.",
        WHERE,
    )
    waivers: Path | None = option(
        "FILE",
        "A TOML file that lists the findings of guards that you accept, each with a reason.",
        WHERE,
    )


class Judging(Allowing):
    fail_above_change: Texts = option(
        "ARM=PCT",
        "Fail with exit code 3 if the arm's score loss rose by more than PCT points, as in "
        "all-jit=2. The exit code is 125 if the result cannot tell. Repeatable.",
        WHERE,
    )
    decide: bool = switch(
        "--decide",
        "If the interval is still too wide for --fail-above-change at the end, take the exit "
        "code from the estimate. For bisection tools that cannot skip a build.",
        WHERE,
    )


class Timing(Studying):
    shared_core: Text = option(
        "MODE",
        "What to do while another hyperthread uses the measuring core. "
        'With "wait" (the default), pause until the core is free. With "ignore", keep measuring. '
        'With "only", measure only while the core is shared.',
        WHAT,
    )


class Measuring(Gating, Timing):
    ssbd: Text = option(
        "MODE",
        "How to switch SSBD on in the arms that have it: prctl (the default), force (a prctl that "
        "cannot be undone), or seccomp (install a filter, and let the kernel decide).",
        WHAT,
    )
    rounds: Number = option(
        "N", "Run exactly this many rounds, instead of stopping at --precision.", WHEN
    )
    precision: Text = option(
        "PCT",
        "Stop when every 95% interval is within this many points of its estimate. With a limit "
        "such as --fail-above, also continue until the verdict is clear. Default: 1%.",
        WHEN,
    )
    quick: bool = switch(
        "--quick",
        "Get a rough answer from only three rounds. "
        "With Octane, also run only Crypto, Gameboy and Box2D, unless you give --subtests.",
        WHEN,
    )
    dry_run: bool = switch(
        "--dry-run", "Check the study and print its plan, without measuring anything.", WHERE
    )


class Native(Measuring):
    study: Text = option("NAME|FILE", "A study file in TOML, or the built-in os or ssbd.", WHAT)
    arms: Text = option(
        "A,B",
        "The configurations (arms) to compare, such as none,ssbd,stibp,seccomp. "
        "The first is the baseline. Join mitigations with +, as in ssbd+stibp.",
        WHAT,
    )
    quick: bool = switch("--quick", "Get a rough answer from only three rounds.", WHEN)
    cores: Text = option("1,2", "Repeat the measurement with each of these numbers of cores.", WHAT)


class WithParent(Request):
    against: Text = option(
        "PATH|NAME@VERSION",
        "The parent build to compare with: the path of a build, or a version such as firefox@140.",
        PARENT,
    )
    against_pref: Texts = option(
        "NAME=VALUE", "Set a Firefox pref in the parent build only. Repeatable.", PARENT
    )
    against_env: Texts = option(
        "NAME=VALUE", "Set an environment variable in the parent build only. Repeatable.", PARENT
    )
    against_flag: Texts = option(
        "ARG", "Add a command-line argument in the parent build only. Repeatable.", PARENT
    )


class OnFleet(Installing, Printing):
    inventory: Path = Option(
        ...,
        "--inventory",
        "-i",
        metavar="FILE",
        help=("The Ansible inventory that lists the hosts."),
    )
    limit: Text = option(
        "PATTERN",
        "Use only these hosts or groups of the inventory, in the syntax of Ansible's --limit.",
    )
