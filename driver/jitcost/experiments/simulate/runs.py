"""Runs ChampSim on every region of a folder, side by side, and keeps each result as it comes."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from jitasm.decode.record_names import Function
from jitasm.patching.selection import Guard, Selection
from jitasm.traces import Trace, read_trace
from jitcost.core.fingerprint import Fingerprint
from jitcost.experiments.simulate import champsim
from jitcost.setup.cache import digest
from jitstats.kinds.simulation.record import Outcome, Regions, RegionTrace
from jitstats.store import files
from specctl.tree import Tree

_FOLDER = "simulations"

#: The file of a region's trace, and the name of the selection that is taken out of it, if any.
JobKey = tuple[str, str | None]


class SimulationJob(NamedTuple):
    """One region of one arm, as it is or without some guards."""

    traced: RegionTrace
    selection: Selection | None = None

    @property
    def selection_name(self) -> str | None:
        return self.selection.name if self.selection else None

    @property
    def key(self) -> JobKey:
        return self.traced.file, self.selection_name


def jobs(
    subtests: Mapping[str, Regions], selections: Sequence[Selection]
) -> Iterator[SimulationJob]:
    """Yields each region in every arm, and in the lead arm without each selection."""
    for regions in subtests.values():
        for region in regions.regions:
            for traced in region.traces.values():
                yield SimulationJob(traced)
            for selection in selections:
                yield SimulationJob(region.traces[regions.lead], selection)


def _selected_records(trace: Trace, selection: Selection) -> NDArray[np.bool_]:
    """Tells which records are guards that a selection takes, and that can be removed."""

    @cache
    def matches(kind: str, idiom: str, tier: str, name: str, distance: int) -> bool:
        function = Function(name, "", 0) if name else None
        return selection.matches(Guard(kind, idiom, tier, function, distance or None))

    removable = np.flatnonzero(trace.without_cmov != "")
    columns = (trace.kind, trace.idiom, trace.tier, trace.function, trace.load_distance)
    rows = zip(*(column[removable].tolist() for column in columns), strict=True)
    selected = np.zeros(len(trace), bool)
    selected[removable] = [matches(*row) for row in rows]
    return selected


@dataclass
class Simulations:
    """Runs and stores the simulations of one results folder."""

    folder: Path
    #: Without ChampSim's program, only the traces are made.
    program: Path | None

    @cached_property
    def _program_sha256(self) -> str:
        return Fingerprint([self.program] if self.program else []).sha256

    def _simulate(
        self, trace: Path, warm_up: int, instructions: int, guards: int | None = None
    ) -> Outcome:
        cycles = None
        if self.program:
            cycles = champsim.cycles(self.program, trace, warm_up, instructions)
        return Outcome(cycles=cycles, guards=guards, warm_up=warm_up, instructions=instructions)

    def _what_if(self, traced: RegionTrace, selection: Selection, outcome_file: Path) -> Outcome:
        """Simulates a region without some guards, or with no simulator keeps the changed trace.

        A detector drops the cmov alone, and anything else the whole sequence, as in `explain`.
        """
        trace = read_trace(self.folder / traced.file)
        selected = _selected_records(trace, selection)
        remove = Trace.without_cmovs if selection.window else Trace.without_sequences
        changed = remove(trace, selected)
        warm_up = len(remove(trace[: traced.warm_up], selected[: traced.warm_up]))
        instructions = len(changed) - warm_up
        guards = int(selected[traced.warm_up :].sum())
        if not self.program:
            file = outcome_file.with_suffix(".xz")
            changed.write(file)
            outcome = self._simulate(file, warm_up, instructions, guards)
            return outcome.model_copy(update={"file": file.relative_to(self.folder).as_posix()})
        with Tree() as scratch:
            file = scratch.folder / "trace"
            changed.write(file)
            return self._simulate(file, warm_up, instructions, guards)

    def _outcome(self, job: SimulationJob) -> Outcome:
        """Returns a job's stored outcome, or else simulates and stores it.

        An outcome is known by the simulator, the trace and the selection, so none outlives a
        change in those.
        """
        traced = job.traced
        trace = self.folder / traced.file
        trace_sha256 = files.digest(trace.read_bytes())
        name = digest(self._program_sha256, trace_sha256, str(job.selection_name))
        outcome_file = self.folder / _FOLDER / f"{name}.json"
        with suppress(FileNotFoundError, ValidationError):
            return Outcome.model_validate_json(outcome_file.read_bytes())
        outcome_file.parent.mkdir(exist_ok=True)
        if job.selection:
            outcome = self._what_if(traced, job.selection, outcome_file)
        else:
            outcome = self._simulate(trace, traced.warm_up, traced.instructions)
        files.write_whole(outcome_file, outcome.model_dump_json().encode())
        return outcome

    def run(
        self,
        waiting: Sequence[SimulationJob],
        outcomes: dict[JobKey, Outcome],
        go_on: Callable[[], bool],
    ) -> None:
        """Adds each outcome as it comes, for as long as `go_on` says so."""
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            futures = {pool.submit(self._outcome, job): job for job in waiting}
            for future in as_completed(futures):
                outcomes[futures[future].key] = future.result()
                if not go_on():
                    return
        finally:
            pool.shutdown(cancel_futures=True)
