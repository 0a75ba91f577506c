"""What the commands share: their options, and the way that they print."""

import json
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from jitcost import defaults, inputs
from jitcost.errors import BadInput
from jitcost.study import files
from jitcost.study.model import Study

_WHAT, _WHEN, _WHERE = "What to measure", "When to stop", "Output"


def _text(panel: str, metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


def _switch(panel: str, name: str, help: str) -> Any:
    return Option(name, help=help, rich_help_panel=panel)


Browser = Annotated[
    str | None, _text(_WHAT, "NAME[@VERSION]", "firefox (the default), chromium, node or spidermonkey.")
]
Binary = Annotated[str | None, _text(_WHAT, "PATH", "A build of your own.")]
StudyName = Annotated[str | None, _text(_WHAT, "NAME|FILE", f"A TOML file, or one of: {', '.join(files.BUILT_IN)}.")]
Arms = Annotated[str | None, _text(_WHAT, "A,B", "Exactly these arms. The first is the baseline.")]
Subtests = Annotated[str | None, _text(_WHAT, "A,B", "Only these subtests.")]
WorkloadName = Annotated[
    str | None, _text(_WHAT, "NAME", "octane (the default), FILE.js, speedometer:DIR, jetstream:DIR or frames.")
]
ProtocolName = Annotated[str | None, _text(_WHAT, "NAME", "paired (the default), turns or official.")]
SsbdMode = Annotated[str | None, _text(_WHAT, "MODE", "How an arm gets SSBD: prctl (the default), force or seccomp.")]
Prefs = Annotated[list[str] | None, _text(_WHAT, "NAME=VALUE", "A Firefox pref for every arm. Repeatable.")]
UserJs = Annotated[Path | None, _text(_WHAT, "FILE", "Firefox prefs for every arm.")]
Flags = Annotated[list[str] | None, _text(_WHAT, "ARG", "For the engine's command line: --flag=ARG. Repeatable.")]
Seed = Annotated[int | None, _text(_WHAT, "N", "Fixes the random orders. Default: a new one, recorded.")]
Rounds = Annotated[int | None, _text(_WHEN, "N", "Run exactly this many rounds.")]
Precision = Annotated[str | None, _text(_WHEN, "PCT", "Stop when every 95% interval is this tight. Default: 1%.")]
Budget = Annotated[str | None, _text(_WHEN, "TIME", "Start no round after this long. Default: 30m.")]
Timeout = Annotated[str | None, _text(_WHEN, "TIME", "When a launch or one step counts as hung. Default: 120s.")]
Quick = Annotated[
    bool, _switch(_WHEN, "--quick", "A rough answer from three rounds; of Octane, only Crypto, Gameboy and Box2D.")
]
Out = Annotated[Path | None, _text(_WHERE, "DIR", "The results folder. Default: a new one in results/.")]
Resume = Annotated[bool, _switch(_WHERE, "--resume", "Go on with the study in --out, or the newest in results/.")]
DryRun = Annotated[bool, _switch(_WHERE, "--dry-run", "Check the study and show the plan. Measure nothing.")]
Json = Annotated[bool, _switch(_WHERE, "--json", "Print one JSON document on stdout, and nothing else.")]
CoreCounts = Annotated[str | None, _text(_WHAT, "1,2", "Run at each of these numbers of cores.")]
FailAbove = Annotated[
    list[str] | None, _text(_WHERE, "ARM=PCT", "Exit 3 if that arm's whole interval is above PCT. Repeatable.")
]
Wait = Annotated[bool, Option("--wait", help="If another study is running on this machine, queue behind it.")]
NoInstall = Annotated[bool, Option("--no-install", help="Never install system packages, even as root.")]


@dataclass(frozen=True)
class Invocation:
    """How to run a study, as against what it is."""

    command: str
    out: Path | None
    resume: bool = False
    dry_run: bool = False
    json: bool = False
    install: bool = True
    wait: bool = False
    fail_above: Sequence[str] = ()
    #: The user's own command, with which the arguments end.
    users_words: Sequence[str] = ()


def stated(study: str | None = None, *, quick: bool = False, **options: Any) -> Study:
    """A study that states only the options that were given, laid over the named study if there is one."""
    if quick and options.get("rounds") is None:
        options["rounds"] = defaults.QUICK_ROUNDS
    for name in ("arms", "subtests", "cores"):
        if options.get(name) is not None:
            options[name] = inputs.split_list(options[name], f"--{name}")
    options["select"] = options.pop("arms", None)
    given = files.from_options(options)
    return files.load(study).overlaid(given) if study else given


def new_folder(label: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{label}"
    candidates = (Path(defaults.RESULTS, f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(folder for folder in candidates if not folder.exists())


def print_json(document: object) -> None:
    print(json.dumps(document, indent=1, allow_nan=False))


def require_linux(command: str) -> None:
    if sys.platform != "linux":
        raise BadInput(f"{command} needs Linux. Here you can use report, compare and asm FILE.")


def as_typed(arguments: Sequence[str]) -> str:
    """A jitcost command in the form that this one was started in."""
    if os.environ.get("JITCOST_VIA_NPM"):
        return shlex.join(["npm", "run", arguments[0], "--", *arguments[1:]])
    return shlex.join(["jitcost", *arguments])
