"""Runs ChampSim on every region of a folder, side by side, and keeps each result as it comes."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import cached_property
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
from jitcost.setup import cache
from jitstats.kinds.simulation.record import Outcome, Regions, RegionTrace
from jitstats.store import files
from specctl.tree import Tree

_FOLDER = "simulations"


class Job(NamedTuple):
    """One region of one arm, as it is or without some guards."""

    stretch: RegionTrace
    selection: Selection | None = None

    @property
    def key(self) -> tuple[str, str | None]:
        return self.stretch.file, self.selection.name if self.selection else None


def jobs(subtests: Mapping[str, Regions], selections: Sequence[Selection]) -> Iterator[Job]:
    for regions in subtests.values():
        for region in regions.regions:
            yield from map(Job, region.traces.values())
            yield from (Job(region.traces[regions.lead], each) for each in selections)


def taken(trace: Trace, selection: Selection) -> NDArray[np.bool_]:
    """Tells which records are guards that a selection takes, and that can be removed."""
    chosen, places = np.zeros(len(trace), bool), np.flatnonzero(trace.without_cmov != "")
    columns = (trace.kind, trace.idiom, trace.tier, trace.function, trace.load_distance)
    guards = list(zip(*(column[places].tolist() for column in columns), strict=True))
    is_taken = {
        (kind, idiom, tier, name, distance): selection.matches(
            Guard(kind, idiom, tier, Function(name, "", 0) if name else None, distance or None)
        )
        for kind, idiom, tier, name, distance in set(guards)
    }
    chosen[places] = [is_taken[own] for own in guards]
    return chosen


@dataclass
class Simulator:
    folder: Path
    #: Without it, only the traces are made.
    program: Path | None

    @cached_property
    def sha256(self) -> str:
        return Fingerprint([self.program] if self.program else []).sha256

    def _simulate(
        self, trace: Path, warm_up: int, instructions: int, guards: int | None = None
    ) -> Outcome:
        cycles = (
            champsim.cycles(self.program, trace, warm_up, instructions) if self.program else None
        )
        return Outcome(cycles=cycles, guards=guards, warm_up=warm_up, instructions=instructions)

    def _what_if(self, stretch: RegionTrace, selection: Selection, kept: Path) -> Outcome:
        """A detector drops the cmov alone, and anything else the whole sequence, as in explain."""
        trace = read_trace(self.folder / stretch.file)
        chosen = taken(trace, selection)
        remove = Trace.without_cmovs if selection.window else Trace.without_sequences
        warm_up = len(remove(trace[: stretch.warm_up], chosen[: stretch.warm_up]))
        changed, guards = remove(trace, chosen), int(chosen[stretch.warm_up :].sum())
        if not self.program:
            changed.write(file := kept.with_suffix(".xz"))
            outcome = self._simulate(file, warm_up, len(changed) - warm_up, guards)
            return outcome.model_copy(update={"file": file.relative_to(self.folder).as_posix()})
        with Tree() as scratch:
            changed.write(file := scratch.folder / "trace")
            return self._simulate(file, warm_up, len(changed) - warm_up, guards)

    def _outcome(self, job: Job) -> Outcome:
        """A result is known by the simulator, the trace and the selection, so none outlives a change in those."""
        stretch = job.stretch
        name = cache.digest(
            self.sha256, files.digest((self.folder / stretch.file).read_bytes()), str(job.key[1])
        )
        kept = self.folder / _FOLDER / f"{name}.json"
        try:
            return Outcome.model_validate_json(kept.read_bytes())
        except (FileNotFoundError, ValidationError):
            kept.parent.mkdir(exist_ok=True)
        if job.selection:
            outcome = self._what_if(stretch, job.selection, kept)
        else:
            outcome = self._simulate(
                self.folder / stretch.file, stretch.warm_up, stretch.instructions
            )
        files.write_whole(kept, outcome.model_dump_json().encode())
        return outcome

    def run(
        self,
        waiting: Sequence[Job],
        outcomes: dict[tuple[str, str | None], Outcome],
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
