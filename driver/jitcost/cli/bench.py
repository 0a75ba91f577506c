"""`jitcost bench`."""

from collections.abc import Iterator

from jitcost.arms.survey import Surveyor
from jitcost.bench import agreement, counts, guards, peer, scaling, soak, speed, validation
from jitcost.bench.rig import Finding, Rig
from jitcost.cli.common import new_folder
from jitcost.cli.progress import Progress
from jitcost.cli.requests import Bench
from jitcost.core import defaults
from jitcost.core.errors import JitcostError
from jitcost.host import lock
from jitstats.render.terminal import on_terminal
from jitstats.store.writing import require_unoccupied
from specctl.tree import Tree

_MOST_ROUNDS = 12


def _on_all_of_octane(request: Bench, rig: Rig) -> Iterator[Finding]:
    studies = agreement.Studies.of(
        rig, with_all_arms=request.agreement, with_variations=request.paper
    )
    studies.run(request.rounds or _MOST_ROUNDS)
    yield agreement.judge(studies)
    if request.paper:
        two = {arm: study.results for arm, study in studies.two.items()}
        yield agreement.against_paper(studies, agreement.latency_runs(rig, two))


def _findings(request: Bench, rig: Rig) -> Iterator[Finding]:
    if request.validate:
        yield from validation.bias(rig, request.rounds or 10)
        yield validation.false_alarms(rig)
    if request.agreement or request.paper:
        yield from _on_all_of_octane(request, rig)
    if request.bookkeeping:
        yield scaling.bookkeeping(rig)
    if request.peer:
        yield peer.run(rig)
    if request.soak:
        yield soak.run(rig.surveyor.engine(rig.browser))
    if request.scaling:
        with Tree() as scratch:
            yield from (
                Finding(run(request.scaling, scratch.folder))
                for run in (scaling.decoding, scaling.comparing)
            )
    if request.counts:
        yield from counts.repeats(rig)
    if request.traces or request.champsim:
        yield from counts.traces(rig, request.champsim)
    if request.ssbd:
        yield from counts.ssbd(rig, request.rounds or 3)
    if request.guards:
        if rig.browser.startswith("spidermonkey"):
            yield guards.dropped(rig)
        yield guards.against_itself(rig)
    if not request.chooses():
        yield from speed.run(rig, request.rounds or 2, request.studies or 1, request.pool or [])


def run_bench(request: Bench) -> None:
    require_unoccupied(folder := request.out or new_folder("bench"))
    holds, progress = True, Progress()
    with lock.machine(request.wait, progress), Surveyor(install=not request.no_install) as surveyor:
        rig = Rig(surveyor, request.browser or defaults.BROWSER, folder, progress, request.arm)
        for finding in _findings(request, rig):
            on_terminal([finding.table])
            holds &= finding.holds
    if folder.exists():
        print(f"Results: {folder}")
    if not holds:
        raise JitcostError("a check fails: see the tables above.")
