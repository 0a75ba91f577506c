"""The commands that read machine code."""

from pathlib import Path

from typer import Argument, Option

from jitasm.classify import CLASSES
from jitasm.sites import WINDOW
from jitcost.cli.requests.groups import (
    WHAT,
    WHEN,
    WHERE,
    InEngine,
    Number,
    Text,
    Texts,
    option,
    switch,
)
from jitcost.core import defaults


class Asm(InEngine):
    """Count and classify the mitigation sequences in JIT code, live or in jitdump files."""

    paths: list[Path] | None = Argument(None, metavar="[FILE]...", help="Jitdump files, also .xz or .gz.")
    dynamic: bool = switch("--dynamic", "Also weigh the sites by their executions: exactly, where the engine allows.")
    exact: bool = switch("--exact", "Count every executed instruction of warm iterations, under Valgrind.")
    step: bool = switch("--step", "Weigh the sites by stepping short windows natively: quick, but weighted by time.")
    trace: Path | None = option("FILE", "As --exact, and write a ChampSim trace (.xz or .gz) of the last arm.")
    instructions: Number = option("N", "In the trace. Default: 10 million.", min=1)
    samples: int = Option(defaults.DYNAMIC_WINDOWS, min=2, max=10000, help="Windows for each subtest.")
    window: int = Option(WINDOW, min=1, max=1024, help='How far "cmov, then a dependent load" reaches.')
    show: Text = option("CLASS", f"List the hottest of: {', '.join(CLASSES)}, lfence, csdb.")
    function: Text = option("NAME", "List that function's machine code, with its sequences marked.")

    def weighs(self) -> bool:
        return bool(self.dynamic or self.exact or self.step or self.trace)

    def module(self) -> str:
        return "asm" if self.paths else "asm_live"


class Explain(InEngine):
    """Say which functions pay for a mitigation, and what removing its sequences from the live code wins."""

    runs_in = "explain"
    arm: Text = option("NAME", "The arm to set against none. Default: all-jit.", WHAT)
    what_if: Texts = option("SPEC", "all, a class, adjacent, window:N or function:NAME. Repeatable.", WHAT)
    rounds: Number = option("N", "Run exactly this many cells of each subtest.", WHEN)
    precision: Text = option("PCT", "Stop when time won is known this well. Default: 1%.", WHEN)
    budget: Text = option("TIME", "Shared among the subtests. Default: 55s for each.", WHEN)
    top: int = Option(10, metavar="N", min=1, max=1000, help="The functions to show.", rich_help_panel=WHERE)
