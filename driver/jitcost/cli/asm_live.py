"""`jitcost asm`, without files."""

import jitstats
from jitcost.arms.survey import Surveyor
from jitcost.capture import study, tracing
from jitcost.capture.document import Document
from jitcost.capture.weighing import Asked
from jitcost.cli import asm, introduction, showing
from jitcost.cli.common import new_folder, repeat_command, stated
from jitcost.cli.progress import Progress
from jitcost.cli.requests.code import Asm
from jitcost.core.errors import BadInput
from jitcost.host import lock
from jitcost.run.plan import prepare
from jitcost.study.model import Study
from jitstats.format import MANIFEST
from jitstats.reading import read_manifest

_TRACE_INSTRUCTIONS = 10_000_000


def _asked(request: Asm) -> Asked:
    if request.step and (request.exact or request.trace):
        raise BadInput("--step samples, where --exact and --trace count every instruction. Give one or the other.")
    if request.trace:
        tracing.require_writable(request.trace)
    elif request.instructions:
        raise BadInput("--instructions is the length of a trace. Give --trace FILE.xz with it.")
    return Asked(
        window=request.window,
        windows=request.samples * request.weighs(),
        exact=True if request.exact or request.trace else False if request.step else None,
        trace=(request.trace, request.instructions or _TRACE_INSTRUCTIONS) if request.trace else None,
        install=not request.no_install,
    )


def _capture(request: Asm) -> Document:
    asked = _asked(request)
    arms = ["all-jit"] if request.trace else ["none", "all-jit"]
    given = stated(request) if request.study else Study(select=arms).overlaid(stated(request))
    study.require_room(folder := request.out or new_folder("asm"))
    if (folder / MANIFEST).exists():  # It joins a study, whose code it is to show.
        given.collector = given.collector or read_manifest(folder).collector
    surveyor = Surveyor(install=not request.no_install, timeout=given.timeout_seconds, may_emulate=not asked.windows)
    with Progress() as progress, lock.machine(request.wait, progress), surveyor:
        plan = prepare(given, surveyor)
        manifest = plan.manifest(repeat_command(plan.study.seed))
        progress.say(*introduction.engines(plan), *introduction.arms(plan), "")
        found = study.run(plan, manifest, folder, progress, asked)
    showing.write_report(jitstats.load(folder))
    return {**found, "out": str(folder)}


def run_asm(request: Asm) -> None:
    asm.show(request, _capture)
