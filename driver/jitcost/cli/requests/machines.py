"""The commands about machines: this one, its speed, and a fleet."""

from pathlib import Path

from typer import Argument, Option

from jitcost.cli.requests.groups import (
    BY,
    Browsing,
    Building,
    Installing,
    Number,
    Printing,
    Text,
    Texts,
    option,
    switch,
)


class Doctor(Building, Printing):
    """Say what this machine can measure, and what each browser ships with."""

    runs_in = "doctor"
    sysroot: Path | None = option("DIR", "Judge another machine, from copies of proc/ and sys/.")


class Bench(Browsing):
    """jitcost's own benchmarks. With no option: the time to ±1 point, in whole Octane runs."""

    runs_in = "bench"
    validate: bool = switch("--validate", "Look for bias and false alarms in paired.")
    agreement: bool = switch("--agreement", "Set paired beside turns, and six arms beside two, on all of Octane.")
    paper: bool = switch("--paper", "That, and the size of each difference from the published method.")
    studies: Number = option("N", "Repeat the default study, and judge its scatter.", min=1)
    bookkeeping: bool = switch("--bookkeeping", "Time a round's bookkeeping after 1,000 rounds and 10,000.")
    peer: bool = switch("--peer", "Set paired beside Google's tachometer.")
    soak: bool = switch("--soak", "Kill 200 launches at random, and count what is left.")
    scaling: Path | None = option("DIR", "Time asm and compare on copies of this study.")
    counts: bool = switch("--counts", "Repeat asm --exact on all of Octane, time it, and set --dynamic beside it.")
    traces: bool = switch("--traces", "Time a trace from the SpiderMonkey shell, and one from Firefox.")
    champsim: Path | None = option("PROGRAM", "That, and run this build of ChampSim on Firefox's trace.")
    ssbd: bool = switch("--ssbd", "Test whether the figures of a trace predict SSBD's cost by subtest.")
    rounds: Number = option("N", "Of whole runs (default 2), --validate (10), --agreement (5) or --ssbd (3).", min=2)
    pool: list[Path] | None = option("DIR", "Pool whole runs with an earlier benchmark's.")
    out: Path | None = option("DIR", "For its studies. Default: a new folder in results/.")

    def chooses(self) -> bool:
        """Whether any benchmark is named."""
        of_method = self.validate, self.agreement, self.paper, self.peer, self.bookkeeping, self.soak, self.scaling
        return any((*of_method, self.counts, self.traces, self.champsim, self.ssbd))


class Status(Installing, Printing):
    """Say how far each host's study has come."""

    runs_in = "fleet"
    inventory: Path = Option(..., "--inventory", "-i", metavar="FILE", help="An Ansible inventory.")


class Start(Status):
    """Copy this version to each host, set it up, and start the study detached. Given again, it resumes."""

    study: Texts = Argument(None, metavar="-- matrix|exec|micro [OPTION]...", help="What each host runs.")


class Collect(Status):
    """Fetch the results so far, and compare them across the machines."""

    out: Path | None = option("DIR", "Gets a folder for each host. Default: one in results/.")
    by: Text = Option("cpu", metavar="FIELD", help=BY)
