"""One page while it is measured: its time and samples, its code, and the patches in that code."""

import signal
import time
from collections.abc import Iterator, Mapping, Sequence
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
from jitasm.sampling.samplers import ProfilerSample, Sampler, open_sampler
from jitasm.sampling.unwinding import StackSampler
from jitcost.arms import naming
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput, LaunchFailure
from jitcost.engines.recorders import FromJitdump
from jitcost.experiments.explain.abilities import Abilities
from jitcost.experiments.explain.origins import origin_of, wait_sampling
from jitcost.harness.page import Page
from specctl import procs

_HERTZ = 2000
#: With more of its samples in JIT code that was not patched, a stretch is no test of the patch.
_MAX_UNREAD = 0.1
#: With more of its samples in code that has not been seen, a page's code is read again.
_MAX_UNKNOWN = 0.03
#: The code of these tiers is patched whether or not a sample has met it.
_ALWAYS_PATCHED = ("Ion", "IonIC", "BaselineIC")
#: A page is stopped at most so often, and this far apart, to find it outside its JIT code.
_MOST_STOPS = 100
_SECONDS_BETWEEN_STOPS = 0.01
#: Once a deep stack has been walked, this much is kept, to find the caller of an inline cache.
_KEPT_STACK_BYTES = 192
#: A thread with less of the process's time is not sampled.
_BUSY_SHARE = 0.02
#: The threads that are sampled need this much of the process's time together.
_COVERED_SHARE = 0.7
#: So many samples in a row outside JIT code are a pause.
_PAUSE_SAMPLES = 4


class Variant(NamedTuple):
    """The sites that a what-if takes out, and its view of them."""

    selection: Selection
    view: str
    #: Whether the study waits for its interval, and so gives it any stretches to spare.
    leads: bool = False


#: Variants by name. Any other name stands for the engine's own bytes.
Variants = Mapping[str, Variant]


class SampledStretch(NamedTuple):
    """The time and the samples of one page in one stretch."""

    cpu_ns: int
    samples: list[ProfilerSample]
    #: Where stacks are walked, why each sample's code ran.
    origins: Sequence[str] = ()
    #: Where the code lasts for one stretch only, that code.
    code: CodeMap | None = None
    #: This much of the time lay in the kernel or in pauses.
    paused_ns: int = 0


class Coverage(NamedTuple):
    """How well a stretch tested its variant."""

    #: The share of samples in JIT code that is not known to have held the variant throughout.
    unread: float
    sound: bool


class _JointSampler(Sampler):
    """Samples several threads as one. Each of their samplers is closed by whoever opened it."""

    def __init__(self, samplers: Sequence[Sampler]) -> None:
        super().__init__()
        self._samplers = samplers
        self.period_ns = samplers[0].period_ns

    def pause(self) -> float:
        return min(sampler.pause() for sampler in self._samplers)

    def tick(self) -> None:
        for sampler in self._samplers:
            sampler.tick()

    def take(self) -> list[ProfilerSample]:
        return [sample for sampler in self._samplers for sample in sampler.take()]

    def close(self) -> None:
        pass


class SampledPage:
    """Times, samples and patches a page that has loaded `scripts`.

    What it opens ends with `resources`.
    """

    def __init__(
        self, session: Session, abilities: Abilities, scripts: Sequence[Path], resources: ExitStack
    ) -> None:
        self.session = session
        self.files = naming.Files(session.page, scripts)
        self.native = NativeCode(session.page.pid) if abilities.sampler else None
        self.sampler: Sampler | None = None
        self.patcher: Patcher | None = None
        self.code = CodeMap([])
        #: This is taken off each command's time.
        self.overhead_ns = 0
        self._resources = resources
        self._markers = abilities.markers
        self._recorder = None
        if abilities.reads_code:
            self._recorder = naming.recorder(session, abilities.layout)
        #: Each reading of the code since `all_code` was last called.
        self._readings: list[list[Blob]] = []
        #: The code of the last reading that the patcher has yet to get.
        self._for_patcher: list[Blob] = []
        self._started_ns = 0

    def sample(self, threads: Sequence[int]) -> None:
        """Samples those threads from now on, where this host allows it."""
        if self.sampler or not self.native:
            return
        self.native = NativeCode(self.session.page.pid)  # The warm-up may have loaded libraries.
        samplers = []
        for thread in threads:
            samplers.append(self._resources.enter_context(closing(self._open_sampler(thread))))
        self.sampler = _JointSampler(samplers)

    def _open_sampler(self, thread: int) -> Sampler:
        if self._markers and thread == self.session.page.pid:
            # If no more memory may be locked, the callers stay unknown.
            with suppress(PermissionError):
                return StackSampler(thread, _HERTZ)
        return open_sampler(thread, _HERTZ)

    def start(self, part: int, iterations: int) -> None:
        """Sends the command to run those iterations, and forgets the samples before it."""
        if self.sampler:
            self.sampler.take()
        self._started_ns = self.session.page.cpu_ns()
        self.session.page.send("run", part=part, iterations=iterations)

    def finish(self, timeout: float) -> SampledStretch:
        """Waits for the command that was started, and returns its time and its samples."""
        samples = wait_sampling(self.session.page, self.sampler, timeout)
        cpu_ns = self.session.page.cpu_ns() - self._started_ns - self.overhead_ns
        return SampledStretch(max(cpu_ns, 1), samples)

    def joined(self, steps: Sequence[SampledStretch]) -> SampledStretch:
        """Makes one stretch of its commands, once all pages have finished them."""
        samples = [sample for step in steps for sample in step.samples]
        cpu_ns = sum(step.cpu_ns for step in steps)
        passing_code = None
        if self.session.page.content.compiles_anew:
            self.code = CodeMap(self._current_code())
            passing_code = self.code
        origins = []
        if self._markers and self.native:
            for number, sample in enumerate(samples):
                origins.append(origin_of(sample, self.native, self.code, self._markers))
                samples[number] = sample._replace(stack=sample.stack[:_KEPT_STACK_BYTES])
        paused_ns = self._paused_ns(cpu_ns, samples)
        return SampledStretch(cpu_ns, samples, origins, passing_code, paused_ns)

    def _paused_ns(self, cpu_ns: int, samples: Sequence[ProfilerSample]) -> int:
        """Returns the time in pauses and in the kernel.

        The kernel gives no samples, so this is the time that the other samples do not stand for.
        """
        if not self.sampler or not self.sampler.period_ns:
            return 0
        working = 0
        for in_jit_code, run in groupby(self._in_jit_code(sample.address) for sample in samples):
            length = len(list(run))
            if in_jit_code or length < _PAUSE_SAMPLES:
                working += length
        return cpu_ns - working * self.sampler.period_ns

    def source_lines(self, blob: Blob) -> list[SourceLine]:
        """Returns the source lines of a code object, where the engine writes them."""
        if not isinstance(self._recorder, FromJitdump):
            return []
        lines = self._recorder.lines.get(blob.address)
        return lines.entries() if lines else []

    def _current_code(self) -> list[Blob]:
        if not self._recorder:
            return []
        return self.files.shortened(self._recorder.current())

    def read_code(self) -> None:
        """Reads the code as the engine wrote it, without patches."""
        self.switch(None)
        blobs = self._current_code()
        self._readings.append(blobs)
        self.code = CodeMap(blobs)
        self._for_patcher = [blob for blob in blobs if tier_of(blob.name) in _ALWAYS_PATCHED]

    def all_code(self) -> CodeMap:
        """Returns all code that was read since the last call, so replaced code keeps its name."""
        self.read_code()
        *earlier, last = self._readings
        self._readings = []
        return CodeMap(last, [blob for blobs in reversed(earlier) for blob in blobs])

    def _in_jit_code(self, address: int) -> bool:
        return self.native is not None and self.native.function_at(address) is None

    def prepare_patches(self, samples: Sequence[ProfilerSample]) -> None:
        """Gives the patcher the optimised code, the inline caches, and what those samples met.

        The rest is Baseline code, which is most of the bytes and little of the time.
        """
        if not self.patcher:
            memory = Memory(self.session.page.pid, writable=True)
            self.patcher = Patcher(self._resources.enter_context(memory))
        self.patcher.add(self._for_patcher)
        self._for_patcher = []
        places = [self.code.at(sample.address) for sample in samples]
        self.patcher.add(place.blob for place in places if place)

    def _stands_outside_jit_code(self) -> bool:
        """Tells whether every thread of the stopped page is known to stand in other code."""
        threads = self.session.page.threads()
        addresses = procs.read_each(lambda thread: program_counter(thread) or 0, threads).values()
        if not addresses:
            return False
        return all(address and not self._in_jit_code(address) for address in addresses)

    @contextmanager
    def _stopped_outside_jit_code(self) -> Iterator[None]:
        """Holds the page still, with no thread in the middle of a sequence that may change.

        A page can have timers of its own, and so run JavaScript between commands.
        """
        pid = self.session.page.pid
        for _ in range(_MOST_STOPS):
            procs.send([pid], signal.SIGSTOP)
            try:
                procs.wait_until_stopped(pid)
                if self._stands_outside_jit_code():
                    yield
                    return
            finally:
                procs.send([pid], signal.SIGCONT)
            time.sleep(_SECONDS_BETWEEN_STOPS)
        raise LaunchFailure(
            "the page keeps running JavaScript between commands, so its code cannot be patched"
        )

    def switch(self, variant: Variant | None) -> None:
        """Patches the code into a variant, or with None back into the engine's own bytes."""
        if not self.patcher:
            return
        with self._stopped_outside_jit_code():
            if variant:
                self.patcher.apply(variant.selection, variant.view)
            else:
                self.patcher.apply(None, "")

    def check(self, samples: Sequence[ProfilerSample]) -> Coverage:
        """Reads the bytes that ran in a stretch again, and takes up the code that it met anew."""
        assert self.patcher
        in_jit_code = [sample for sample in samples if self._in_jit_code(sample.address)]
        # The address of each sample's code object, or None if that has not been seen.
        starts: list[int | None] = []
        for sample in in_jit_code:
            place = self.code.at(sample.address)
            starts.append(place.blob.address if place else None)
        lost = self.patcher.verify({start for start in starts if start is not None})
        unpatched = [
            (sample, start)
            for sample, start in zip(in_jit_code, starts, strict=True)
            if start is None or start not in self.patcher
        ]
        if lost or starts.count(None) > _MAX_UNKNOWN * len(samples):
            self.read_code()
        self.prepare_patches([sample for sample, _ in unpatched])
        unread = 0
        for _, start in unpatched:
            # Code without a guard, such as most regular expressions, is the same in every variant.
            if start is None or not self.patcher.lacks_guards(start):
                unread += 1
        share = unread / max(len(samples), 1)
        is_covered = share <= _MAX_UNREAD or unread == 1
        return Coverage(share, sound=is_covered and not lost)


class ThreadWatch:
    """Finds the threads of a page that do its work, from the moment that it is made."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._threads_before = self._thread_clocks()
        self._process_before = page.cpu_ns()

    def _thread_clocks(self) -> dict[int, int]:
        return procs.read_each(partial(procs.thread_cpu_ns, self._page.pid), self._page.threads())

    def busy(self) -> list[int]:
        """Returns the busy threads, or raises BadInput if they have too little of the time."""
        before = self._threads_before
        now = self._thread_clocks()
        process_ns = max(self._page.cpu_ns() - self._process_before, 1)
        lasting = now.keys() & before.keys()
        shares = {thread: (now[thread] - before[thread]) / process_ns for thread in lasting}
        busy = [thread for thread, share in shares.items() if share > _BUSY_SHARE]
        if sum(shares[thread] for thread in busy) < _COVERED_SHARE:
            raise BadInput(
                "most of this workload's time is spent in short-lived threads, which explain "
                "cannot sample. Start its Workers once, in setup()."
            )
        return busy
