"""One page while it is measured: its threads' time and samples, its code, and the patches in that code."""

import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from jitasm.decode.jitdump import Blob
from jitasm.decode.tiers import tier_of
from jitasm.live.memory import Memory, program_counter
from jitasm.naming.source_lines import SourceLine
from jitasm.patching.live import Patcher
from jitasm.patching.selection import Selection
from jitasm.sampling.attribution import CodeMap
from jitasm.sampling.native import NativeCode
from jitasm.sampling.samplers import Sample, Sampler, open_sampler
from jitasm.sampling.unwinding import StackSampler
from jitcost.arms import naming
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.engines.recorders import FromJitdump
from jitcost.experiments.explain.abilities import HERTZ, Abilities
from jitcost.experiments.explain.origins import origin_of, wait_sampling
from jitcost.harness.page import Page
from specctl import procs

#: By name, the sites that each takes out and its view of them. Any other name is the engine's own bytes.
Variants = Mapping[str, tuple[Selection, str]]

#: Of a stretch's samples. With more in JIT code that was not patched, the stretch is no test of the patch.
_MAX_UNREAD = 0.1
#: With more than this in code that it has not seen, a page's code is read again.
_MAX_UNKNOWN = 0.03
_ALWAYS_TAKEN = ("Ion", "IonIC", "BaselineIC")
_STOPS = 100
#: Once a deep stack has been walked, this much of it is kept, to find the caller of an inline cache.
_KEPT_STACK_BYTES = 192
#: Of the process's time: a thread with less is not sampled, and those that are sampled need this much together.
_BUSY, _COVERED = 0.02, 0.7
#: So many samples in a row outside JIT code are a pause.
_PAUSE_SAMPLES = 4


class Stretch(NamedTuple):
    cpu_ns: int
    samples: list[Sample]
    #: Where stacks are walked, this says why each sample's code ran.
    origins: Sequence[str] = ()
    #: Where the code lasts for one stretch only, this is that code.
    code: CodeMap | None = None
    #: This much of the time lay in the kernel or in pauses.
    paused_ns: int = 0


class Coverage(NamedTuple):
    #: The share of the samples in JIT code that is not known to have held the variant from start to end.
    unread: float
    sound: bool


class Sampled:
    def __init__(
        self, session: Session, abilities: Abilities, scripts: Sequence[Path], resources: ExitStack
    ) -> None:
        """The page has loaded `scripts`. What is opened here ends with `resources`."""
        pid = session.page.pid
        self.session, self.files = session, naming.Files(session.page, scripts)
        self.native = NativeCode(pid) if abilities.sampler else None
        self.sampler: Sampler | None = None
        self.patcher: Patcher | None = None
        self._resources = resources
        self._recorder = (
            naming.recorder(session, abilities.layout) if abilities.reads_code else None
        )
        self.code = CodeMap([])
        self._seen: list[list[Blob]] = []
        self._untaken: list[Blob] = []
        self._started_ns = 0
        self._markers = abilities.markers
        #: This is taken off each command's time.
        self.overhead_ns = 0

    def sample(self, threads: Sequence[int]) -> None:
        """Samples those threads from now on, where this host allows it."""
        if self.native and not self.sampler:
            self.native = NativeCode(
                self.session.page.pid
            )  # The warm-up may have loaded libraries.
            self.sampler = _Several(
                [self._resources.enter_context(closing(self._open(tid))) for tid in threads]
            )

    def _open(self, tid: int) -> Sampler:
        if self._markers and tid == self.session.page.pid:
            with suppress(
                PermissionError
            ):  # No more memory may be locked. Then the callers stay unknown.
                return StackSampler(tid, HERTZ)
        return open_sampler(tid, HERTZ)

    def start(self, part: int, iterations: int) -> None:
        if self.sampler:
            self.sampler.take()
        self._started_ns = self.session.page.cpu_ns()
        self.session.page.send("run", part=part, iterations=iterations)

    def finish(self, timeout: float) -> Stretch:
        samples = wait_sampling(self.session.page, self.sampler, timeout)
        return Stretch(
            max(self.session.page.cpu_ns() - self._started_ns - self.overhead_ns, 1), samples
        )

    def joined(self, steps: Sequence[Stretch]) -> Stretch:
        """Makes one stretch of its commands, once all pages have finished them."""
        samples, origins, code = [sample for step in steps for sample in step.samples], [], None
        if self.session.page.content.compiles_anew:
            code = self.code = CodeMap(self._current_code())
        if self._markers and self.native:
            origins = [
                origin_of(sample, self.native, self.code, self._markers) for sample in samples
            ]
            samples = [
                sample._replace(stack=sample.stack[:_KEPT_STACK_BYTES]) for sample in samples
            ]
        cpu_ns = sum(step.cpu_ns for step in steps)
        return Stretch(cpu_ns, samples, origins, code, self._paused_ns(cpu_ns, samples))

    def _paused_ns(self, cpu_ns: int, samples: Sequence[Sample]) -> int:
        """The kernel's time gives no samples, so it is whatever the samples outside pauses do not stand for."""
        if not (self.sampler and self.sampler.period_ns):
            return 0
        runs = groupby(self._in_jit_code(sample.address) for sample in samples)
        sizes = [(in_jit_code, len(list(run))) for in_jit_code, run in runs]
        working = sum(size for in_jit_code, size in sizes if in_jit_code or size < _PAUSE_SAMPLES)
        return cpu_ns - working * self.sampler.period_ns

    def source_lines(self, blob: Blob) -> list[SourceLine]:
        """Returns those of a code object, where the engine writes them."""
        lines = (
            self._recorder.lines.get(blob.address)
            if isinstance(self._recorder, FromJitdump)
            else None
        )
        return lines.entries() if lines else []

    def _current_code(self) -> list[Blob]:
        return self.files.shortened(self._recorder.current()) if self._recorder else []

    def read_code(self) -> None:
        """Reads the code as the engine wrote it, without patches."""
        self.switch({}, "")
        self._seen.append(self._current_code())
        self.code = CodeMap(self._seen[-1])
        self._untaken = [blob for blob in self._seen[-1] if tier_of(blob.name) in _ALWAYS_TAKEN]

    def all_code(self) -> CodeMap:
        """Returns the code of all readings since the last call, so that code keeps its name after it is replaced."""
        self.read_code()
        *earlier, last = self._seen
        self._seen = []
        return CodeMap(last, [blob for blobs in reversed(earlier) for blob in blobs])

    def _in_jit_code(self, address: int) -> bool:
        return self.native is not None and self.native.function_at(address) is None

    def prepare_patches(self, samples: Sequence[Sample]) -> None:
        """Baseline code is most of the bytes and little of the time, so of that it takes only what the samples met."""
        if not self.patcher:
            self.patcher = Patcher(
                self._resources.enter_context(Memory(self.session.page.pid, writable=True))
            )
        self.patcher.add(self._untaken)
        self._untaken = []
        self.patcher.add(
            place.blob for sample in samples if (place := self.code.at(sample.address))
        )

    @contextmanager
    def _standing_outside_code(self) -> Iterator[None]:
        """A page can have timers of its own, and no thread may stand in the middle of a sequence that changes."""
        pid = self.session.page.pid
        for _ in range(_STOPS):
            procs.send([pid], signal.SIGSTOP)
            try:
                procs.wait_until_stopped(pid)
                places = procs.read_each(
                    lambda tid: program_counter(tid) or 0, self.session.page.threads()
                )
                if places and all(
                    address and not self._in_jit_code(address) for address in places.values()
                ):
                    yield
                    return
            finally:
                procs.send([pid], signal.SIGCONT)
            time.sleep(0.01)
        raise LaunchFailure(
            "the page keeps running JavaScript between commands, so its code cannot be patched"
        )

    def switch(self, variants: Variants, name: str) -> None:
        if self.patcher:
            with self._standing_outside_code():
                self.patcher.apply(*variants.get(name, (None, "")))

    def check(self, samples: Sequence[Sample]) -> Coverage:
        """After a stretch: reads the bytes that ran again, and takes up the code that it met for the first time."""
        assert self.patcher
        in_jit = [
            (sample, self.code.at(sample.address))
            for sample in samples
            if self._in_jit_code(sample.address)
        ]
        lost = self.patcher.verify({at.blob.address for _, at in in_jit if at})
        unread = [
            (sample, at) for sample, at in in_jit if not at or at.blob.address not in self.patcher
        ]
        if lost or sum(not at for _, at in unread) > _MAX_UNKNOWN * len(samples):
            self.read_code()
        self.prepare_patches([sample for sample, _ in unread])
        # Code without a guard, such as most regular expressions, is the same in every variant.
        unread = [
            (sample, at)
            for sample, at in unread
            if not (at and self.patcher.lacks_guards(at.blob.address))
        ]
        share = len(unread) / max(len(samples), 1)
        return Coverage(share, not lost and (share <= _MAX_UNREAD or len(unread) == 1))


class _Several(Sampler):
    def __init__(self, samplers: Sequence[Sampler]) -> None:
        """Each is closed by whoever opened it."""
        super().__init__()
        self._samplers, self.period_ns = samplers, samplers[0].period_ns

    def pause(self) -> float:
        return min(each.pause() for each in self._samplers)

    def tick(self) -> None:
        for each in self._samplers:
            each.tick()

    def take(self) -> list[Sample]:
        return [sample for each in self._samplers for sample in each.take()]

    def close(self) -> None:
        pass


def watch_threads(page: Page) -> Callable[[], list[int]]:
    """The result gives the threads that did the work since this call."""

    def clocks() -> tuple[dict[int, int], int]:
        return procs.read_each(
            partial(procs.thread_cpu_ns, page.pid), page.threads()
        ), page.cpu_ns()

    before, began = clocks()

    def busy() -> list[int]:
        now, ended = clocks()
        shares = {
            tid: (now[tid] - before[tid]) / max(ended - began, 1)
            for tid in now.keys() & before.keys()
        }
        found = [tid for tid, share in shares.items() if share > _BUSY]
        if sum(shares[tid] for tid in found) < _COVERED:
            raise BadInput(
                "most of this workload's time is on threads that come and go, which explain cannot sample. "
                "Start its Workers once, in setup()."
            )
        return found

    return busy
