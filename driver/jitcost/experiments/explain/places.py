"""Sorts samples into functions and the rest, and keeps what the report shows of each function."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from jitasm.classify import sites
from jitasm.classify.rules import MITIGATIONS, classify, own_barriers, site_positions
from jitasm.decode.jitdump import X86_64, Blob
from jitasm.decode.record_names import Function, function_of
from jitasm.decode.tiers import tier_of
from jitasm.naming.listing import listing
from jitasm.naming.source_lines import SourceLine, line_at
from jitasm.sampling.attribution import CodeMap
from jitasm.sampling.samplers import ProfilerSample
from jitcost.arms.naming import Files
from jitcost.core.paths import HARNESS
from jitcost.experiments.explain.abilities import Abilities
from jitcost.experiments.explain.origins import NativeFunction
from jitcost.experiments.explain.sampled import SampledPage, SampledStretch
from jitcost.experiments.explain.source_text import function_at, source_of, split_lines
from jitstats.kinds.explanation import record
from jitstats.kinds.explanation.record import Rest

#: Where the samples go that lie in generated code of no function.
_BY_TIER: dict[str, Rest] = {
    "RegExp": "regexp",
    "BaselineInterpreter": "interpreter",
    "BytecodeHandler": "interpreter",
    "Builtin": "runtime",
    "Stub": "runtime",
}


class _HottestCode(NamedTuple):
    """The code object of a function that has the most samples."""

    blob: Blob
    #: Samples by offset.
    hits: Counter[int]
    lines: list[SourceLine]


def key_of(function: Function) -> str:
    """Returns the key under which a function is stored."""
    return f"{function.name} ({function.file}:{function.line}:{function.column})"


def register(function: Function, stored: dict[str, record.ProfiledFunction]) -> str:
    """Adds a function to those that are stored, unless it is there, and returns its key."""
    key = key_of(function)
    if key not in stored:
        stored[key] = record.ProfiledFunction(**function._asdict())
    return key


def function_from(stored: record.ProfiledFunction) -> Function:
    return Function(stored.name, stored.file, stored.line, stored.column)


def _after_guards(blob: Blob) -> set[int]:
    """Returns the addresses that follow the instructions of guards, where their samples land."""
    code = sites.decode(blob, X86_64)
    positions = own_barriers(code)
    for position in site_positions(code):
        verdict = classify(code, position)
        if verdict.kind in MITIGATIONS:
            positions += verdict.added
    return {blob.address + code.offset(position) + code.op(position).size for position in positions}


def _with_code(
    stretches: Sequence[SampledStretch], code: CodeMap
) -> Iterator[tuple[ProfilerSample, CodeMap]]:
    """Yields each sample with the code that it ran in: its stretch's own, or else `code`."""
    for stretch in stretches:
        for sample in stretch.samples:
            yield sample, stretch.code or code


def _native_function(page: SampledPage, sample: ProfilerSample) -> NativeFunction | None:
    return page.native.function_at(sample.address) if page.native else None


class Places:
    """Sorts the samples of one cell. Each function that it meets is added to `stored`."""

    def __init__(self, abilities: Abilities, stored: dict[str, record.ProfiledFunction]) -> None:
        self._collector = abilities.collector
        self._stored = stored
        self._hottest: dict[Function, _HottestCode] = {}
        self._files: Files | None = None
        #: All functions that have code.
        self._compiled: set[Function] = set()
        self._lines_of = cache(self._read_lines)

    def _key(self, page: SampledPage, code: CodeMap, sample: ProfilerSample) -> str:
        """Returns the key of a sample's function, or else the name of its part of the rest."""
        place = code.place_of(sample)
        if not place:
            native = _native_function(page, sample)
            if not native:
                return "unnamed"
            return "collector" if native in self._collector else "runtime"
        function = place.function
        if not function:
            return _BY_TIER.get(tier_of(place.blob.name), "unnamed")
        if function.file.startswith(HARNESS):
            return "harness"
        return register(function, self._stored)

    def count(
        self, page: SampledPage, code: CodeMap, stretches: Sequence[SampledStretch]
    ) -> Counter[str]:
        """Counts the samples of each function, and of each part of the rest."""
        counts: Counter[str] = Counter()
        for sample, its_code in _with_code(stretches, code):
            counts[self._key(page, its_code, sample)] += 1
        if page.sampler and page.sampler.period_ns:
            # The clock goes on in the kernel, and gives no sample there.
            cpu_ns = sum(stretch.cpu_ns for stretch in stretches)
            missing = round(cpu_ns / page.sampler.period_ns) - counts.total()
            if missing > 0:
                counts["kernel"] = missing
        return counts

    def count_in_guards(
        self, page: SampledPage, code: CodeMap, stretches: Sequence[SampledStretch]
    ) -> Counter[str]:
        """Returns the part of `count` that the instructions of guards caused."""
        counts: Counter[str] = Counter()
        after_guards = cache(_after_guards)
        for sample, its_code in _with_code(stretches, code):
            place = its_code.at(sample.address)
            if place and sample.address in after_guards(place.blob):
                counts[self._key(page, its_code, sample)] += 1
        return counts

    def count_runtime(
        self, page: SampledPage, code: CodeMap, stretches: Sequence[SampledStretch]
    ) -> Counter[str]:
        """Splits the samples in the runtime by library, and by why it ran where that is known."""
        counts: Counter[str] = Counter()
        for stretch in stretches:
            for number, sample in enumerate(stretch.samples):
                if self._key(page, stretch.code or code, sample) != "runtime":
                    continue
                native = _native_function(page, sample)
                library = Path(native[0]).name if native else "generated stubs"
                origin = stretch.origins[number] if stretch.origins else ""
                counts[f"{library}/{origin}"] += 1
        return counts

    def note_code(
        self, page: SampledPage, code: CodeMap, stretches: Sequence[SampledStretch]
    ) -> None:
        """Keeps the code object of each function in which a page of the arm spent most time."""
        self._files = page.files
        hits_by_blob: dict[Blob, Counter[int]] = defaultdict(Counter)
        for sample, its_code in _with_code(stretches, code):
            if place := its_code.at(sample.address):
                hits_by_blob[place.blob][sample.address - place.blob.address] += 1
        for blob, hits in hits_by_blob.items():
            function = function_of(blob.name)
            if not function or tier_of(blob.name).endswith("IC"):
                continue
            known = self._hottest.get(function)
            if not known or hits.total() > known.hits.total():
                self._hottest[function] = _HottestCode(blob, hits, page.source_lines(blob))
        if any(hottest.lines for hottest in self._hottest.values()):
            functions = [function_of(blob.name) for blob in code.blobs()]
            self._compiled.update(function for function in functions if function)

    def _read_lines(self, file: str) -> list[str]:
        text = self._files.text(file) if self._files else None
        return split_lines(text) if text else []

    def _inlined_at(self, place: Function, function: Function) -> str | None:
        """Returns the name of the function that has a place, unless that is `function` itself."""
        owner = function_at(place, self._compiled, self._lines_of(place.file))
        if not owner or (owner.file == function.file and owner.line == function.line):
            return None
        return owner.name

    def _guarded_lines(self, function: Function, hottest: _HottestCode) -> list[record.GuardedLine]:
        """Ties each guard in a function's code to its line, and to any inlined function there."""
        if not hottest.lines or not self._files:
            return []
        counts: Counter[tuple[str, int, str, str | None]] = Counter()
        for site in sites.find_sites(hottest.blob, sites.decode(hottest.blob, X86_64)):
            if site.kind not in MITIGATIONS:
                continue
            entry = line_at(hottest.lines, site.offset)
            place = self._files.place(entry.file, entry.line, entry.column) if entry else None
            if place:
                counts[place.file, place.line, site.kind, self._inlined_at(place, function)] += 1
        guarded = [
            record.GuardedLine(file=file, line=line, kind=kind, callee=callee, sites=count)
            for (file, line, kind, callee), count in counts.items()
        ]
        return sorted(guarded, key=lambda row: (row.file, row.line, row.kind))

    def _describe_code(self, stored: record.ProfiledFunction, *, is_shown: bool) -> None:
        """Stores a function's hottest code, if it has none yet or is shown and this is hotter."""
        function = function_from(stored)
        hottest = self._hottest.get(function)
        if not hottest:
            return
        is_hotter = hottest.hits.total() > sum(line.samples for line in stored.code)
        if stored.classes is None or (is_shown and is_hotter):
            listed = listing(hottest.blob, X86_64, text=is_shown)
            stored.tier = tier_of(hottest.blob.name)
            stored.classes = listed.classes
            stored.code = [
                record.CodeLine(*line, hottest.hits[line.offset]) for line in listed.lines
            ]
            stored.guarded_lines = self._guarded_lines(function, hottest) if is_shown else []

    def describe(self, shown: Sequence[str]) -> None:
        """Gives every function its classes, and those that are `shown` their source and code."""
        for key, stored in self._stored.items():
            self._describe_code(stored, is_shown=key in shown)
            if key in shown and not stored.source:
                stored.source = source_of(function_from(stored), self._lines_of(stored.file))
