"""The command line of `npm run bench`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import typer

from benchmarks import agreement, counts, guards, peer, pooling, scaling, soak, speed, validation
from benchmarks.record import Record
from benchmarks.rig import Finding, Rig
from jitasm import CaptureError
from jitcost.arms.survey import Surveyor
from jitcost.cli.options import Browsing, Number, Text, option, switch
from jitcost.cli.parsing import HELP_OPTIONS, add_command
from jitcost.cli.progress import Progress
from jitcost.core import defaults, inputs, interrupts
from jitcost.core.errors import JitcostError, exit_on_error
from jitcost.core.folders import new_folder
from jitcost.host import lock
from jitstats import ResultsError
from jitstats.kinds.common.repeating import without_option
from jitstats.render.terminal import on_terminal
from jitstats.store.writing import require_unoccupied
from specctl.tree import Tree

#: The rounds of each benchmark, unless --rounds is given.
_VALIDATION_ROUNDS = 10
_MOST_OCTANE_ROUNDS = 12
_SSBD_ROUNDS = 3
_WHOLE_RUNS = 2


class BenchRequest(Browsing):
    """Run jitcost's own benchmarks. The default one times a study, in whole Octane runs."""

    example = "npm run bench -- --validate"

    validate: bool = switch("--validate", "Check the paired protocol for bias and false alarms.")
    agreement: bool = switch(
        "--agreement", "Compare paired with turns, and six arms with two, on all of Octane."
    )
    paper: bool = switch(
        "--paper", "Measure each difference from the published method, to ±1.5 points."
    )
    arm: Text = option(
        "NAME",
        "The arm that --validate, --agreement and --paper measure. "
        "Default: all-jit and all-jit+ssbd.",
    )
    studies: Number = option("N", "Repeat the default study N times, and test its scatter.", min=1)
    pooling: bool = switch("--pooling", "Check pooled intervals on simulated machines.")
    bookkeeping: bool = switch(
        "--bookkeeping", "Time a round's bookkeeping after 1,000 rounds and after 10,000."
    )
    peer: bool = switch("--peer", "Compare the paired protocol with Google's tachometer.")
    guards: bool = switch(
        "--guards", "Count the dropped guards that the guards command finds, and its false alarms."
    )
    soak: bool = switch("--soak", "Kill 200 launches at random, and count what they leave behind.")
    scaling: Path | None = option("DIR", "Time asm and compare on copies of this study.")
    counts: bool = switch(
        "--counts", "Count all of Octane with asm --exact and with --dynamic, and compare the two."
    )
    traces: bool = switch(
        "--traces", "Time a trace from the SpiderMonkey shell, and one from Firefox."
    )
    champsim: Path | None = option(
        "PROGRAM", "As --traces, and also run this build of ChampSim on Firefox's trace."
    )
    ssbd: bool = switch(
        "--ssbd", "Test whether the statistics of a trace predict each subtest's cost of SSBD."
    )
    rounds: Number = option(
        "N",
        "The number of rounds. Default: 2 for the default benchmark, 10 for --validate, "
        "3 for --ssbd, and at most 12 for --agreement and --paper.",
        min=2,
    )
    pool: list[Path] | None = option("DIR", "Also use the whole runs of an earlier benchmark.")
    out: Path | None = option("DIR", "The results folder. Default: a new one in results/.")

    def names_a_benchmark(self) -> bool:
        of_method = (self.validate, self.agreement, self.paper, self.peer, self.pooling)
        of_plumbing = (self.bookkeeping, self.soak, self.scaling)
        of_instruments = (self.counts, self.traces, self.champsim, self.ssbd, self.guards)
        return any((*of_method, *of_plumbing, *of_instruments))


def _of_method(request: BenchRequest, rig: Rig) -> Iterator[Finding]:
    if request.validate:
        yield from validation.bias(rig, request.rounds or _VALIDATION_ROUNDS)
        yield validation.false_alarms(rig)
    if request.agreement or request.paper:
        studies = agreement.Studies.of(
            rig, with_all_arms=request.agreement, with_variations=request.paper
        )
        studies.run(request.rounds or _MOST_OCTANE_ROUNDS)
        yield agreement.judge(studies)
        if request.paper:
            two_arms = {arm: study.results for arm, study in studies.two_arms.items()}
            yield agreement.against_paper(studies, agreement.latency_runs(rig, two_arms))
    if request.peer:
        yield peer.run(rig)
    if request.pooling:
        yield from pooling.run()


def _of_plumbing(request: BenchRequest, rig: Rig) -> Iterator[Finding]:
    if request.bookkeeping:
        yield scaling.bookkeeping(rig)
    if request.soak:
        yield soak.run(rig.surveyor.engine(rig.browser))
    if request.scaling:
        with Tree() as scratch:
            yield Finding(scaling.decoding(request.scaling, scratch.folder))
            yield Finding(scaling.comparing(request.scaling, scratch.folder))


def _of_instruments(request: BenchRequest, rig: Rig) -> Iterator[Finding]:
    if request.counts:
        yield from counts.repeats(rig)
    if request.traces or request.champsim:
        yield from counts.traces(rig, request.champsim)
    if request.ssbd:
        yield from counts.ssbd(rig, request.rounds or _SSBD_ROUNDS)
    if request.guards:
        if rig.browser.startswith("spidermonkey"):
            yield guards.dropped(rig)
        yield guards.against_itself(rig)


def _findings(request: BenchRequest, rig: Rig) -> Iterator[Finding]:
    if request.names_a_benchmark():
        yield from _of_method(request, rig)
        yield from _of_plumbing(request, rig)
        yield from _of_instruments(request, rig)
    else:
        whole_runs = request.rounds or _WHOLE_RUNS
        yield from speed.run(rig, whole_runs, request.studies or 1, request.pool or [])


def run_bench(request: BenchRequest) -> None:
    folder = request.out or new_folder("bench")
    require_unoccupied(folder)
    progress = Progress()
    record = Record()
    with lock.machine(request.wait, progress), Surveyor(install=not request.no_install) as surveyor:
        browser = request.browser or defaults.BROWSER
        command = ["bench", *without_option(sys.argv[1:], "--out")]
        rig = Rig(surveyor, browser, folder, progress, request.arm, command)
        for finding in _findings(request, rig):
            on_terminal([finding.table])
            record.add(finding)
            record.write(folder)
    print(f"Results: {folder}")
    if not all(finding.holds for finding in record.findings):
        raise JitcostError("a check failed: see the tables above.")


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
add_command(app, "bench", BenchRequest, run_bench)


def main() -> None:
    interrupts.install()
    with exit_on_error(ResultsError, CaptureError):
        inputs.require_utf8(sys.argv[1:])
        app(prog_name="npm run bench --", **HELP_OPTIONS)
