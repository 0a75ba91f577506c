"""`jitcost asm`, without files."""

import jitstats
from jitcost.arms.survey import Surveyor
from jitcost.capture import study
from jitcost.capture.document import Document
from jitcost.cli import asm, introduction, showing
from jitcost.cli.common import new_folder, repeat_command, stated
from jitcost.cli.progress import Progress
from jitcost.cli.requests.code import Asm
from jitcost.host import lock
from jitcost.run.plan import prepare
from jitcost.study.model import Study
from jitstats.format import MANIFEST
from jitstats.reading import read_manifest


def _capture(request: Asm) -> Document:
    given = stated(request) if request.study else Study(select=["none", "all-jit"]).overlaid(stated(request))
    study.require_room(folder := request.out or new_folder("asm"))
    if (folder / MANIFEST).exists():  # It joins a study, whose code it is to show.
        given.collector = given.collector or read_manifest(folder).collector
    surveyor = Surveyor(install=not request.no_install, timeout=given.timeout_seconds, may_emulate=not request.dynamic)
    with Progress() as progress, lock.machine(request.wait, progress), surveyor:
        plan = prepare(given, surveyor)
        manifest = plan.manifest(repeat_command(plan.study.seed))
        progress.say(*introduction.engines(plan), *introduction.arms(plan), "")
        found = study.run(plan, manifest, folder, progress, request.window, request.samples * request.dynamic)
    showing.write_report(jitstats.load(folder))
    return {**found, "out": str(folder)}


def run_asm(request: Asm) -> None:
    asm.show(request, _capture)
