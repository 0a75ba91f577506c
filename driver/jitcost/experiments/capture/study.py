"""`asm` as an experiment: one block, in whose cells an instrument records each arm's code and weighs its sites."""

import io
import random
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import cast
from urllib.parse import quote

from pydantic import BaseModel

from jitasm import CaptureError
from jitasm.capture import executions, statistics
from jitasm.capture.analysis import Capture
from jitasm.capture.documents import Exact as ExactCounts
from jitasm.capture.table import SitesTable
from jitasm.classify.sites import HORIZON, WINDOW
from jitasm.decode import jitdump
from jitasm.live.machine import machine_of
from jitasm.naming.scripts import Layout
from jitcost.arms import naming
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput, JitcostError
from jitcost.core.events import Listener
from jitcost.core.readings import Reading
from jitcost.engines.base import Engine
from jitcost.experiments.capture import document, functions, native, valgrind
from jitcost.experiments.capture.exact import Exact
from jitcost.experiments.capture.native import Found
from jitcost.experiments.capture.trace import Trace
from jitcost.protocols.base import Measurement, PlannedCell, Protocol
from jitcost.run import against
from jitcost.run.plan import Plan
from jitcost.run.runner import Runner
from jitcost.workloads.base import Workload
from jitstats.kinds.capture.document import Document, OfArm, Written
from jitstats.kinds.common import summary
from jitstats.render.sections import Caution
from jitstats.store import files as _files
from jitstats.store.format import CAPTURES, FORMAT, CodeChange, Executed, FolderKind, Sample
from jitstats.store.results import Results
from jitstats.store.writing import Store
from specctl.tree import Tree

_METRIC = "code_bytes"


class Options(BaseModel):
    #: This is how far "cmov, then a dependent load" reaches.
    window: int = WINDOW
    #: Each arm and subtest gets this many windows of instructions. With none, the sites get no weights.
    windows: int = 0
    #: This says whether to count every instruction, or else to step. None is --dynamic, which counts.
    exact: bool | None = None
    #: The last arm's instructions are written to this file.
    trace: str | None = None
    instructions: int = 10_000_000


class Capturing(Protocol):
    shares_memory = True
    purpose = "capture"
    folder_kind: FolderKind = "capture"
    options: Options

    def __init__(
        self, workload: Workload, options: Options, seed: int, exact: Exact | None
    ) -> None:
        super().__init__(workload)
        self.metric, self.unavailable = _METRIC, {}
        self.options, self._exact, self._random = options, exact, random.Random(seed)
        #: This is where each build keeps the names of its functions.
        self._layouts: dict[Engine, Layout | None] = {}

    def to_launch(self, arms: Sequence[Arm]) -> list[Arm]:
        recordable = [arm.capturing() for arm in arms]
        return list(map(self._exact.valgrind.prepared, recordable)) if self._exact else recordable

    def _find_layout(self, session: Session) -> Layout | None:
        engine = session.arm.engine
        session.open(naming.CONTENT, "the canary")
        try:
            return naming.find_layout(session)
        except CaptureError as error:
            note = f"The code of {engine.title} {engine.version} is unnamed: {error}"
            self.store.update(notes=list(dict.fromkeys([*self.store.results.manifest.notes, note])))
            return None

    def begin(self, sessions: Sequence[Session]) -> None:
        super().begin(sessions)
        for session in sessions:
            if session.arm.engine not in self._layouts:
                with session.naming_failures():
                    self._layouts[session.arm.engine] = self._find_layout(session)

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        return arms * self.workload.cell_seconds(cell.subtest) * (20 if self._exact else 2)

    def _measurement(self, session: Session, subtest: str, found: Found) -> Measurement:
        folder = self.store.results.folder
        of_arm = document.arm_folder(document.captures_in(folder), session.arm.name)
        file = of_arm / f"{quote(subtest, safe='')}.jitdump"
        jitdump.write(
            code := io.BytesIO(),
            found.blobs,
            machine_of(session.page.pid).architecture,
            session.page.pid,
        )
        files = {file: code.getvalue()}
        if found.counted:
            found.counted.code_sha256 = executions.digest(found.blobs)
            files[executions.beside(file)] = found.counted.model_dump_json().encode()
        readings = [Reading(_METRIC, "bytes", len(files[file]))]
        readings += [Reading(name, "count", count) for name, count in found.accounting.items()]
        below = {each.relative_to(folder).as_posix(): content for each, content in files.items()}
        return Measurement(session, subtest, readings, found.flags, files=below)

    def _capture(
        self, layouts: Mapping[Session, Layout | None], subtest: str
    ) -> dict[Session, Found]:
        content, horizon = self.workload.content([subtest]), max(self.options.window, HORIZON)
        if self._exact:
            return self._exact.capture(layouts, content, subtest, horizon)
        return native.capture(
            layouts, content, subtest, horizon, self.options.windows, self._random
        )

    def measure(self, cell: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        """The baseline runs in every group of arms, and its first capture is the one that is kept."""
        found = self._capture(
            {session: self._layouts[session.arm.engine] for session in sessions}, cell.subtest
        )
        if self._exact and self._exact.trace and self._exact.trace.is_finished:
            written = self._exact.trace.keep()
            self.store.update(options=self.store.results.manifest.options | {"written": written})
        stored = {
            row.arm
            for row in self.store.results.verified_rows
            if row.subtest == cell.subtest and row.files
        }
        measured = [
            self._measurement(session, cell.subtest, found[session]) for session in sessions
        ]
        return [
            each._replace(files=None) if each.session.arm.name in stored else each
            for each in measured
        ]


def _counter(plan: Plan, options: Options, resources: ExitStack, install: bool) -> Exact:
    workload = plan.protocol.workload
    for arm in plan.arms:
        valgrind.require_possible(arm.engine, workload.content(workload.subtests))
    tool = valgrind.Valgrind(valgrind.built(install), resources, accesses=bool(options.trace))
    if not options.trace:
        return Exact(tool, options.windows, None)
    return Exact(
        tool,
        options.windows,
        Trace(Path(options.trace), options.instructions, plan.arms[-1].name, resources),
    )


def with_protocol(plan: Plan, protocol: Capturing) -> Plan:
    """Returns the plan of one block of that protocol."""
    of_engines = dict.fromkeys(note for arm in plan.arms for note in arm.engine.capture_notes())
    study = plan.study.model_copy(
        update={"rounds": 1, "schedule": "rounds", "lanes": 1, "attribution": False}
    )
    return Plan(study, plan.arms, plan.skipped, protocol, list(of_engines), plan.warnings)


def capturing(plan: Plan, options: Options, resources: ExitStack, *, install: bool = False) -> Plan:
    """Turns the plan of a study into one that captures its arms' code."""
    workload = plan.protocol.workload
    exact = None
    workload.require_steps("asm")
    if options.trace and len(workload.subtests) > 1:
        raise BadInput(
            f"a trace is of one process, and so of one subtest. Try --subtests {workload.subtests[0]}."
        )
    if options.windows and options.exact is not False:
        try:
            exact = _counter(plan, options, resources, install)
        except BadInput as obstacle:
            if options.exact:
                raise
            raise BadInput(
                f"--dynamic counts every instruction, and here it cannot: {obstacle} "
                "--step samples at random moments, which gives a share of time and no count."
            ) from None
        options = options.model_copy(update={"exact": True})
    return with_protocol(plan, Capturing(workload, options, plan.study.seed or 0, exact))


def captured(results: Results, arm: str) -> list[tuple[Sample, Path]]:
    """Returns that arm's samples and jitdumps in the workload's order, once its files are seen to be as stored."""
    rows = {row.subtest: row for row in results.verified_rows if row.arm == arm and row.files}
    found = []
    for row in (rows[name] for name in results.manifest.workload.subtests if name in rows):
        for name, sha256 in row.files.items():
            _files.attached(results.folder, name, sha256)
        found.append((row, results.folder / next(iter(row.files))))
    return found


def summarize(store: Store) -> Document:
    """Analyses the cells that are stored, and writes the summary and the sites table beside them."""
    results, manifest = store.results, store.results.manifest
    described: list[OfArm] = []
    with SitesTable(document.captures_in(results.folder)) as table:
        for arm in manifest.arms:
            capture = Capture(arm.name, Options.model_validate(manifest.options).window, table)
            own = [
                row
                for row in results.verified_rows
                if row.arm == arm.name and row.metric != _METRIC
            ]
            for row, file in captured(results, arm.name):
                beside = [
                    each for each in own if (each.launch, each.subtest) == (row.launch, row.subtest)
                ]
                capture.add(file, row.subtest).accounting = {
                    each.metric: int(each.value or 0) for each in beside
                }
            if capture.processes:
                observed = [
                    row.observed
                    for row in results.launch_rows
                    if row.arm == arm.name and row.verified
                ][-1]
                evidence = {
                    "verified": True,
                    "wanted": arm.wanted,
                    "observed": observed,
                    "engine": arm.engine,
                }
                described.append(cast(OfArm, {**statistics.describe(capture), **evidence}))
    warnings = summary.warnings(results)
    subtests = manifest.workload.subtests
    if left := [
        name for name in subtests if any(name not in each["by_subtest"] for each in described)
    ]:
        warnings.append(
            f"The capture is unfinished, and lacks {', '.join(left)}. Go on with asm --resume."
        )
    found: Document = {
        "format": FORMAT,
        "captures": described,
        "skipped": [arm.model_dump() for arm in manifest.skipped],
        "notes": [*manifest.notes, *map(Caution, warnings)],
        "stopped": manifest.stopped,
    }
    if written := manifest.options.get("written"):
        found["trace"] = cast(Written, written)
    store.update(files=document.save(found, results.folder))
    return found


def _executed(exact: ExactCounts | None) -> dict[str, Executed]:
    assert exact
    found = {"native": Executed(instructions=exact["native_instructions"])}
    for tier, part in {**exact["by_tier"], "all": exact}.items():
        classes = part["counts"]["classes"] | {"lfence": part["counts"]["lfence"]}
        del classes["other"]  # These are no mitigation's.
        found[tier] = Executed(instructions=part["instructions"], classes=classes)
    return found


def _code_change(plan: Plan, tell: Listener, install: bool) -> CodeChange:
    arms = max(
        against.with_parents(plan.arms), key=lambda both: sum(len(arm.sequences()) for arm in both)
    )
    if not any(arm.sequences() for arm in arms):
        return CodeChange(unavailable="no arm has a mitigation that shows in machine code.")
    if "paired" not in plan.protocol.workload.protocols:
        return CodeChange(unavailable=f"{plan.protocol.workload.title} cannot be run step by step.")
    with Tree() as scratch, ExitStack() as resources:
        study = plan.study.model_copy(update={"budget": None})
        options = (
            Options(windows=2, exact=True) if study.against and study.against.exact else Options()
        )
        own = capturing(
            Plan(study, arms, [], plan.protocol, [], []), options, resources, install=install
        )
        store = Store.create(scratch.folder / CAPTURES, own.manifest([]))
        Runner(own, store, tell).run()
        if store.results.manifest.stopped == "interrupt":
            raise KeyboardInterrupt
        after, before = ([file for _, file in captured(store.results, arm.name)] for arm in arms)
        change = functions.change_between(arms[0].name, before, after)
        if options.exact:  # Both builds ran the same iterations, in the same cells.
            counts = (_executed(capture["exact"]) for capture in summarize(store)["captures"])
            change.executed_after, change.executed_before = counts
        return change


def add_code_change(plan: Plan, store: Store, tell: Listener, *, install: bool = False) -> None:
    """After a study of two builds, stores how their code differs. No failure here takes the times away."""
    try:
        store.update(code_change=_code_change(plan, tell, install))
    except (JitcostError, CaptureError, OSError) as error:
        store.update(code_change=CodeChange(unavailable=str(error).partition("\n")[0]))
    except KeyboardInterrupt:
        store.update(stopped="interrupt")
