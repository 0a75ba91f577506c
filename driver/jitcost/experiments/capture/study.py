"""`asm` as an experiment: one round, whose cells record each arm's code and weigh its sites."""

import io
import random
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import cast
from urllib.parse import quote

from pydantic import BaseModel

from jitasm import CaptureError
from jitasm.capture import executions, statistics
from jitasm.capture.analysis import Capture
from jitasm.capture.table import SitesTable
from jitasm.classify.sites import HORIZON, WINDOW
from jitasm.decode import jitdump
from jitasm.live.machine import machine_of
from jitasm.naming.scripts import Layout
from jitcost.arms import naming
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput
from jitcost.core.readings import Reading
from jitcost.engines.base import Engine
from jitcost.experiments.capture import document, native, qemu, valgrind
from jitcost.experiments.capture.exact import ExactCounting
from jitcost.experiments.capture.native import Layouts, PageCapture
from jitcost.experiments.capture.tool import Tool
from jitcost.experiments.capture.trace import TraceDraft
from jitcost.protocols.base import Measurement, PlannedCell, Protocol
from jitcost.run.plan import Plan
from jitcost.workloads.base import Workload
from jitstats.kinds.capture.document import Document, OfArm, Written
from jitstats.kinds.common import summary
from jitstats.render.sections import Caution
from jitstats.store.files import attached
from jitstats.store.format import FORMAT, FolderKind, Sample
from jitstats.store.results import Results
from jitstats.store.writing import Store

_METRIC = "code_bytes"
#: A native capture takes about this many times as long as a timed cell.
_NATIVE_SLOWDOWN = 2


class CaptureOptions(BaseModel):
    #: How far "cmov, then a dependent load" reaches.
    window: int = WINDOW
    #: Each arm and subtest gets this many windows of instructions. With none, sites get no weights.
    windows: int = 0
    #: Whether to count every instruction, or else to step. None is --dynamic, which counts.
    exact: bool | None = None
    #: The last arm's instructions are written to this file.
    trace: str | None = None
    instructions: int = 10_000_000

    @property
    def horizon(self) -> int:
        """Returns how many instructions the result of each cmov is followed for."""
        return max(self.window, HORIZON)

    @property
    def may_emulate(self) -> bool:
        """Tells whether an emulated engine will do. One can be neither stepped nor traced."""
        is_stepped = self.windows > 0 and self.exact is False
        return not is_stepped and not self.trace


class Capturing(Protocol):
    """Attaches each arm's machine code to its cell, with any counts of what was executed."""

    shares_memory = True
    purpose = "capture"
    folder_kind: FolderKind = "capture"
    options: CaptureOptions

    def __init__(
        self, workload: Workload, options: CaptureOptions, seed: int, exact: ExactCounting | None
    ) -> None:
        super().__init__(workload)
        self.metric = _METRIC
        self.unavailable = {}
        self.options = options
        self._exact = exact
        self._random = random.Random(seed)
        #: Where each build keeps the names of its functions.
        self._layouts: dict[Engine, Layout | None] = {}

    def to_launch(self, arms: Sequence[Arm]) -> list[Arm]:
        recordable = [arm.capturing() for arm in arms]
        if self._exact:
            return [self._exact.tool.prepared(arm) for arm in recordable]
        return recordable

    def _find_layout(self, session: Session) -> Layout | None:
        engine = session.arm.engine
        session.open(naming.CONTENT, "the canary")
        try:
            return naming.find_layout(session)
        except CaptureError as error:
            note = f"The code of {engine.title} {engine.version} is unnamed: {error}"
            notes = self.store.results.manifest.notes
            if note not in notes:
                self.store.update(notes=[*notes, note])
            return None

    def begin(self, sessions: Sequence[Session]) -> None:
        super().begin(sessions)
        for session in sessions:
            if session.arm.engine not in self._layouts:
                with session.naming_failures():
                    self._layouts[session.arm.engine] = self._find_layout(session)

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        slowdown = self._exact.tool.slowdown if self._exact else _NATIVE_SLOWDOWN
        return arms * self.workload.cell_seconds(cell.subtest) * slowdown

    def _capture(self, layouts: Layouts, subtest: str) -> dict[Session, PageCapture]:
        """Runs one cell, and returns what each page held and executed."""
        content = self.workload.content([subtest])
        horizon = self.options.horizon
        if self._exact:
            return self._exact.capture(layouts, content, subtest, horizon)
        windows = self.options.windows
        return native.capture(layouts, content, subtest, horizon, windows, self._random)

    def _measurement(self, session: Session, subtest: str, capture: PageCapture) -> Measurement:
        """Turns the capture of one page into readings and the files that go with them."""
        folder = self.store.results.folder
        arm_folder = document.arm_folder(document.captures_in(folder), session.arm.name)
        file = arm_folder.relative_to(folder) / f"{quote(subtest, safe='')}.jitdump"
        pid = session.page.pid
        code = io.BytesIO()
        jitdump.write(code, capture.blobs, machine_of(pid).architecture, pid)
        files = {file.as_posix(): code.getvalue()}
        if capture.counted:
            capture.counted.code_sha256 = executions.digest(capture.blobs)
            files[executions.beside(file).as_posix()] = capture.counted.model_dump_json().encode()
        readings = [Reading(_METRIC, "bytes", len(files[file.as_posix()]))]
        readings += [Reading(name, "count", count) for name, count in capture.accounting.items()]
        return Measurement(session, subtest, readings, capture.flags, files=files)

    def _keep_finished_trace(self) -> None:
        trace = self._exact.trace if self._exact else None
        if trace and trace.is_finished:
            options = self.store.results.manifest.options | {"written": trace.keep()}
            self.store.update(options=options)

    def measure(self, cell: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        """Captures one cell.

        The baseline runs in every group of arms, and only its first capture is kept.
        """
        layouts = {session: self._layouts[session.arm.engine] for session in sessions}
        captures = self._capture(layouts, cell.subtest)
        self._keep_finished_trace()
        rows = self.store.results.verified_rows
        stored_arms = {row.arm for row in rows if row.subtest == cell.subtest and row.files}
        measurements = []
        for session in sessions:
            measurement = self._measurement(session, cell.subtest, captures[session])
            if session.arm.name in stored_arms:
                measurement = measurement._replace(files=None)
            measurements.append(measurement)
        return measurements


def _tool_for(plan: Plan, resources: ExitStack, install: bool) -> Tool:
    """Returns the tool that can count all arms. Raises BadInput if there is none."""
    workload = plan.protocol.workload
    content = workload.content(workload.subtests)
    engines = [arm.engine for arm in plan.arms]
    emulated = [engine for engine in engines if "emulated" in engine.shipped]
    if not emulated:
        for engine in engines:
            valgrind.require_possible(engine, content)
        return valgrind.Valgrind(valgrind.built(install), resources, accesses=True)
    if len(emulated) < len(engines):
        raise BadInput(
            "native and emulated engines cannot be counted in one study. "
            "Count each into a folder of its own, and give both to compare."
        )
    for engine in engines:
        qemu.require_possible(engine, content)
    return qemu.Qemu(qemu.built(install), resources)


def _exact_counting(
    plan: Plan, options: CaptureOptions, resources: ExitStack, install: bool
) -> ExactCounting:
    tool = _tool_for(plan, resources, install)
    trace = None
    if options.trace:
        trace = TraceDraft(Path(options.trace), options.instructions, plan.arms[-1].name, resources)
    return ExactCounting(tool, options.windows, trace, samples_gadgets=True)


def with_protocol(plan: Plan, protocol: Capturing) -> Plan:
    """Returns the plan of one round of that protocol."""
    notes = dict.fromkeys(note for arm in plan.arms for note in arm.engine.capture_notes())
    one_round = {"rounds": 1, "schedule": "rounds", "lanes": 1, "attribution": False}
    study = plan.study.model_copy(update=one_round)
    return Plan(study, plan.arms, plan.skipped, protocol, list(notes), plan.warnings)


def capturing(
    plan: Plan, options: CaptureOptions, resources: ExitStack, *, install: bool = False
) -> Plan:
    """Turns the plan of a study into one that captures its arms' code."""
    workload = plan.protocol.workload
    workload.require_steps("asm")
    if options.trace and len(workload.subtests) > 1:
        raise BadInput(
            "a trace covers one process, so it can only have one subtest. "
            f"Try --subtests {workload.subtests[0]}."
        )
    exact = None
    if options.windows and options.exact is not False:
        try:
            exact = _exact_counting(plan, options, resources, install)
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
    """Returns an arm's samples with their jitdumps, in the workload's order.

    Every file is first checked against its stored digest.
    """
    rows = {row.subtest: row for row in results.verified_rows if row.arm == arm and row.files}
    jitdumps = []
    for subtest in results.manifest.workload.subtests:
        if subtest not in rows:
            continue
        row = rows[subtest]
        for name, sha256 in row.files.items():
            attached(results.folder, name, sha256)
        first_file = next(iter(row.files))
        jitdumps.append((row, results.folder / first_file))
    return jitdumps


def _accounting(results: Results, code_row: Sample) -> dict[str, int]:
    """Returns the recorder's counts that were stored with one jitdump."""
    counts = {}
    for row in results.verified_rows:
        if row.metric == _METRIC or row.arm != code_row.arm:
            continue
        if row.launch == code_row.launch and row.subtest == code_row.subtest:
            counts[row.metric] = int(row.value or 0)
    return counts


def _describe_arms(results: Results, table: SitesTable) -> list[OfArm]:
    """Analyses the code of each arm that has any, and adds its sites to the table."""
    window = CaptureOptions.model_validate(results.manifest.options).window
    descriptions = []
    for arm in results.manifest.arms:
        capture = Capture(arm.name, window, table)
        for row, file in captured(results, arm.name):
            process = capture.add(file, row.subtest)
            process.accounting = _accounting(results, row)
        if not capture.processes:
            continue
        launches = [row for row in results.launch_rows if row.arm == arm.name and row.verified]
        description = {
            **statistics.describe(capture),
            "verified": True,
            "wanted": arm.wanted,
            "observed": launches[-1].observed,
            "engine": arm.engine,
        }
        descriptions.append(cast(OfArm, description))
    return descriptions


def summarize(store: Store) -> Document:
    """Analyses the stored cells, and writes the summary and the sites table beside them."""
    results = store.results
    manifest = results.manifest
    with SitesTable(document.captures_in(results.folder)) as table:
        arms = _describe_arms(results, table)
    warnings = summary.warnings(results)
    missing = []
    for subtest in manifest.workload.subtests:
        if any(subtest not in arm["by_subtest"] for arm in arms):
            missing.append(subtest)
    if missing:
        warnings.append(
            f"The capture is unfinished: it lacks {', '.join(missing)}. "
            "Finish it with asm --resume."
        )
    described: Document = {
        "format": FORMAT,
        "captures": arms,
        "skipped": [arm.model_dump() for arm in manifest.skipped],
        "notes": [*manifest.notes, *map(Caution, warnings)],
        "stopped": manifest.stopped,
    }
    if written := manifest.options.get("written"):
        described["trace"] = cast(Written, written)
    store.update(files=document.save(described, results.folder))
    return described
