"""Runs ChampSim on every region of a folder, side by side, and keeps each result as it comes."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import Event, Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from jitasm import CaptureError
from jitasm.traces import Trace, length_of, map_of, read_trace
from jitcost.core.errors import JitcostError
from jitcost.core.fingerprint import Fingerprint
from jitcost.core.inputs import rough_duration
from jitcost.experiments.simulate import champsim, cores, what_ifs
from jitcost.experiments.simulate.cores import Settings
from jitcost.experiments.simulate.detectors import Detector
from jitcost.experiments.simulate.what_ifs import WhatIf
from jitcost.setup.cache import digest
from jitstats.kinds.simulation.record import Outcome, Outcomes, Regions, RegionTrace
from jitstats.store import files
from specctl.tree import Tree

_FOLDER = "simulations"


class SimulationJob(NamedTuple):
    """One region of one arm, as it is or under a what-if. It is simulated on every core."""

    traced: RegionTrace
    what_if: WhatIf | None = None

    @property
    def key(self) -> tuple[str, str | None]:
        return self.traced.file, self.what_if.name if self.what_if else None


def jobs(subtests: Mapping[str, Regions], designs: Sequence[WhatIf]) -> Iterator[SimulationJob]:
    """Yields each region in every arm, and in the lead arm under each what-if."""
    for regions in subtests.values():
        for region in regions.regions:
            for traced in region.traces.values():
                yield SimulationJob(traced)
            for what_if in designs:
                yield SimulationJob(region.traces[regions.lead], what_if)


class Progress(NamedTuple):
    """How many simulations are done, and how many are wanted."""

    done: int
    wanted: int
    #: The wall time for each simulation so far. Stored outcomes take none, and do not count.
    seconds_each: float | None

    def in_words(self) -> str:
        words = f"{self.done} of {self.wanted} simulations are done"
        if self.seconds_each is not None:
            seconds_left = (self.wanted - self.done) * self.seconds_each
            words += f"; about {rough_duration(seconds_left)} left"
        return f"{words}. Ctrl-C keeps the finished ones."


class _Input:
    """The trace that one job gives to ChampSim. It is read and changed only when it is needed."""

    def __init__(self, folder: Path, job: SimulationJob) -> None:
        self._file = folder / job.traced.file
        self._traced = job.traced
        self._what_if = job.what_if

    def _require_whole(self, length: int) -> None:
        """Refuses a short trace, which ChampSim would silently start again."""
        warm_up = self._traced.warm_up
        instructions = self._traced.instructions
        if length < warm_up + instructions:
            raise JitcostError(
                f"{self._file} has {length:,} instructions, and needs {warm_up:,} of warm-up and "
                f"{instructions:,} more. Copy it again, or trace again into a new folder."
            )

    @cached_property
    def _trace(self) -> Trace:
        trace = read_trace(self._file)
        self._require_whole(len(trace))
        return trace

    @cached_property
    def _chosen(self) -> NDArray[np.bool_]:
        assert self._what_if
        return self._what_if.choose(self._trace, self._traced.file)

    def identity(self) -> str:
        """Returns a digest of all that decides the trace.

        A detector counts by what it chooses, since that may depend on more than its own file.
        """
        parts = [files.digest(self._file.read_bytes())]
        parts.append(f"{self._traced.warm_up}+{self._traced.instructions}")
        if self._what_if:
            parts.append(self._what_if.name)
            parts.append(files.digest(map_of(self._file).read_bytes()))
            if isinstance(self._what_if.chooser, Detector):
                parts.append(files.digest(self._chosen.tobytes()))
        return digest(*parts)

    def prepare(self, changed_file: Path) -> tuple[Path, Outcome]:
        """Returns the trace's file, and its outcome but for the cycles."""
        warm_up = self._traced.warm_up
        if not self._what_if:
            self._require_whole(length_of(self._file))
            instructions = self._traced.instructions
            return self._file, Outcome(cycles=None, warm_up=warm_up, instructions=instructions)
        selected = what_ifs.counted(self._trace[warm_up:], self._chosen[warm_up:])
        changed, warm_up = self._what_if.apply(self._trace, self._chosen, warm_up)
        changed.write(changed_file)
        instructions = len(changed) - warm_up
        outcome = Outcome(cycles=None, warm_up=warm_up, instructions=instructions)
        outcome.selected = selected
        return changed_file, outcome


def _core_key(settings: Settings) -> str:
    return json.dumps(cores.changes(settings))


class Simulations:
    """Runs and stores the simulations of one results folder.

    An outcome's file is named by the simulator, the core and the trace. So none outlives a change
    in those, and none is ever overwritten.
    """

    def __init__(
        self,
        folder: Path,
        program: Path | None,
        wanted: Sequence[Settings],
        earlier: Sequence[Settings],
    ) -> None:
        """Without ChampSim's `program`, only the traces are made.

        The default core and the `wanted` ones are simulated. Of the `earlier` cores, only the
        stored outcomes are read.
        """
        self._folder = folder
        self._program = program
        self._program_sha256 = Fingerprint([program] if program else []).sha256
        self._wanted = {_core_key(core): cores.changes(core) for core in [{}, *wanted]}
        self._outcomes: dict[str, dict[tuple[str, str | None], Outcome]] = {
            _core_key(core): {} for core in [{}, *wanted, *earlier]
        }
        self._stopping = Event()
        self._began = 0.0
        #: The files of the outcomes that were simulated, and not only read. Unlike a counter,
        #: a list can be added to by several threads without a lock.
        self._written: list[Path] = []
        #: Regions of a regular loop can have the same trace, and so share their outcomes' files.
        self._lock_of_trace: dict[str, Lock] = {}

    def outcomes(self, settings: Settings) -> Outcomes:
        """Returns the outcomes so far on one core."""
        return self._outcomes[_core_key(settings)]

    def progress(self, all_jobs: Sequence[SimulationJob]) -> Progress:
        done = sum(len(self._outcomes[core]) for core in self._wanted)
        seconds_each = None
        if self._written:
            seconds_each = (time.monotonic() - self._began) / len(self._written)
        return Progress(done, len(all_jobs) * len(self._wanted), seconds_each)

    def _simulate(self, job: SimulationJob, given: _Input, missing: Mapping[str, Path]) -> None:
        """Simulates a job on some cores, each of which comes with the file for its outcome."""
        with Tree() as scratch:
            changed_file = scratch.folder / "trace"
            if not self._program:
                changed_file = missing[_core_key({})].with_suffix(".xz")
            trace, prepared = given.prepare(changed_file)
            for core, file in missing.items():
                outcome = prepared.model_copy(update={"core": self._wanted[core]})
                if self._program:
                    outcome.cycles = champsim.cycles(
                        self._program, trace, outcome.warm_up, outcome.instructions, outcome.core
                    )
                elif job.what_if:
                    outcome.file = trace.relative_to(self._folder).as_posix()
                files.write_whole(file, outcome.model_dump_json().encode())
                self._written.append(file)
                self._outcomes[core][job.key] = outcome
                if self._stopping.is_set():
                    return

    def _read_stored(self, job: SimulationJob, identity: str) -> dict[str, Path]:
        """Reads a job's stored outcomes, and returns the file of each wanted core that has none."""
        missing = {}
        for core, outcomes in self._outcomes.items():
            file = self._folder / _FOLDER / f"{digest(self._program_sha256, core, identity)}.json"
            with suppress(FileNotFoundError, ValidationError):
                outcomes[job.key] = Outcome.model_validate_json(file.read_bytes())
            if job.key not in outcomes and core in self._wanted:
                missing[core] = file
        return missing

    def _finish(self, job: SimulationJob) -> None:
        """Reads a job's stored outcomes, and simulates and stores those that are missing."""
        given = _Input(self._folder, job)
        identity = given.identity()
        with self._lock_of_trace.setdefault(identity, Lock()):
            missing = self._read_stored(job, identity)
            if missing and not self._stopping.is_set():
                self._simulate(job, given, missing)

    def run(self, waiting: Sequence[SimulationJob], go_on: Callable[[], bool]) -> None:
        """Finishes the jobs on all CPUs, for as long as `go_on` says so."""
        (self._folder / _FOLDER).mkdir(exist_ok=True)
        self._began = time.monotonic()
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            for future in as_completed([pool.submit(self._finish, job) for job in waiting]):
                future.result()
                if not go_on():
                    return
        except CaptureError as error:
            raise JitcostError(str(error)) from None
        finally:
            self._stopping.set()
            pool.shutdown(cancel_futures=True)
