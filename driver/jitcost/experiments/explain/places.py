"""Sorts samples into functions and the rest, and keeps what the report shows of each function."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import zip_longest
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
from jitasm.sampling.samplers import Sample
from jitcost.arms.naming import Files
from jitcost.core.paths import HARNESS
from jitcost.experiments.explain.abilities import Abilities
from jitcost.experiments.explain.sampled import Sampled, Stretch
from jitstats.kinds.explanation import record
from jitstats.kinds.explanation.record import Rest

_BY_TIER: dict[str, Rest] = {
    "RegExp": "regexp",
    "BaselineInterpreter": "interpreter",
    "BytecodeHandler": "interpreter",
    "Builtin": "runtime",
    "Stub": "runtime",
}
_SOURCE_LINES, _SOURCE_COLUMNS = 60, 200
#: JavaScript's own line ends. Python would also split at a form feed.
_LINE_END = re.compile(r"\r\n|[\n\r\u2028\u2029]")
_DECLARATION = re.compile(r"\bfunction\s+([\w$]+)\s*\(")


class _Hottest(NamedTuple):
    blob: Blob
    #: Samples by offset.
    hits: Counter[int]
    lines: list[SourceLine]


def key_of(function: Function) -> str:
    return f"{function.name} ({function.file}:{function.line}:{function.column})"


def source_of(function: Function, lines: Sequence[str]) -> list[str]:
    """Returns its lines until its braces close. They are only shown, so braces in strings are not told apart."""
    shown: list[str] = []
    depth = 0
    for line in lines[max(function.line - 1, 0) :][:_SOURCE_LINES]:
        # In minified code a line holds many functions.
        start = max(function.column - 40, 0) if not shown and len(line) > _SOURCE_COLUMNS else 0
        before, after = "…" if start else "", "…" if len(line) > start + _SOURCE_COLUMNS else ""
        shown.append(before + line[start : start + _SOURCE_COLUMNS] + after)
        depth += line.count("{") - line.count("}")
        if len(line) > _SOURCE_COLUMNS or (depth <= 0 and ("}" in line or "=>" in line)):
            break
    return shown


def _last_line(function: Function, lines: Sequence[str]) -> int:
    """Returns the line on which its braces close."""
    depth = 0
    for number, line in enumerate(lines[function.line - 1 :], function.line):
        own = line[max(function.column - 1, 0) :] if number == function.line else line
        depth += own.count("{") - own.count("}")
        if depth <= 0 and ("}" in own or "=>" in own):
            return number
    return len(lines)


def function_at(
    place: Function, known: Iterable[Function], lines: Sequence[str]
) -> Function | None:
    """Returns the innermost function, known or declared by name, that holds a place in a file with those lines."""
    declared = (
        Function(match[1], place.file, number, match.end())
        for number, line in enumerate(lines[: place.line], 1)
        for match in _DECLARATION.finditer(line)
    )
    earlier = (
        each for each in (*known, *declared) if each.file == place.file and each[2:] <= place[2:]
    )
    nearest_first = sorted(earlier, key=lambda each: each[2:], reverse=True)
    return next((each for each in nearest_first if _last_line(each, lines) >= place.line), None)


def _after_guards(blob: Blob) -> set[int]:
    """Returns the addresses that follow the instructions of guards, which is where the samples of those land."""
    code = sites.decode(blob, X86_64)
    positions = own_barriers(code)
    for position in site_positions(code):
        if (verdict := classify(code, position)).kind in MITIGATIONS:
            positions += verdict.added
    return {blob.address + code.offset(position) + code.op(position).size for position in positions}


class Places:
    """It sorts the samples of one cell."""

    def __init__(self, abilities: Abilities, stored: dict[str, record.Function]) -> None:
        """Each function that is met is added to `stored`."""
        self._collector, self._stored = abilities.collector, stored
        self._hottest: dict[Function, _Hottest] = {}
        self._files: Files | None = None
        #: These are all functions that have code, and the lines of their files.
        self._compiled: set[Function] = set()
        self._lines_of = cache(self._read_lines)

    def _key(self, page: Sampled, code: CodeMap, sample: Sample) -> str:
        if not (place := code.place_of(sample)):
            native = page.native and page.native.function_at(sample.address)
            return (
                "unnamed" if not native else "collector" if native in self._collector else "runtime"
            )
        if not (function := place.function):
            return _BY_TIER.get(tier_of(place.blob.name), "unnamed")
        if function.file.startswith(HARNESS):
            return "harness"
        if (key := key_of(function)) not in self._stored:
            self._stored[key] = record.Function(**function._asdict())
        return key

    def count(self, page: Sampled, code: CodeMap, stretches: Sequence[Stretch]) -> Counter[str]:
        counts = Counter(
            self._key(page, each.code or code, sample)
            for each in stretches
            for sample in each.samples
        )
        if page.sampler and (period := page.sampler.period_ns):
            # The clock goes on in the kernel, and gives no sample there.
            counts["kernel"] = max(
                round(sum(stretch.cpu_ns for stretch in stretches) / period) - counts.total(), 0
            )
        return +counts

    def count_in_guards(
        self, page: Sampled, code: CodeMap, stretches: Sequence[Stretch]
    ) -> Counter[str]:
        """Returns the part of `count` that the instructions of guards caused."""
        counts: Counter[str] = Counter()
        after_guards = cache(_after_guards)
        for stretch in stretches:
            for sample in stretch.samples:
                place = (stretch.code or code).at(sample.address)
                if place and sample.address in after_guards(place.blob):
                    counts[self._key(page, stretch.code or code, sample)] += 1
        return counts

    def count_runtime(
        self, page: Sampled, code: CodeMap, stretches: Sequence[Stretch]
    ) -> Counter[str]:
        """Splits the samples in the runtime by library, and by why it ran where that is known."""
        counts: Counter[str] = Counter()
        for stretch in stretches:
            for sample, origin in zip_longest(stretch.samples, stretch.origins, fillvalue=None):
                if sample and self._key(page, stretch.code or code, sample) == "runtime":
                    native = page.native and page.native.function_at(sample.address)
                    counts[
                        f"{Path(native[0]).name if native else 'generated stubs'}/{origin or ''}"
                    ] += 1
        return counts

    def note_code(self, page: Sampled, code: CodeMap, stretches: Sequence[Stretch]) -> None:
        """Keeps the code object of each function in which a page of the arm spent most time."""
        self._files = page.files
        hits: dict[Blob, Counter[int]] = defaultdict(Counter)
        for stretch in stretches:
            for sample in stretch.samples:
                if place := (stretch.code or code).at(sample.address):
                    hits[place.blob][sample.address - place.blob.address] += 1
        for blob, own in hits.items():
            if (function := function_of(blob.name)) and not tier_of(blob.name).endswith("IC"):
                known = self._hottest.get(function)
                if not known or own.total() > known.hits.total():
                    self._hottest[function] = _Hottest(blob, own, page.source_lines(blob))
        if any(each.lines for each in self._hottest.values()):
            self._compiled.update(filter(None, (function_of(blob.name) for blob in code.blobs())))

    def _read_lines(self, file: str) -> list[str]:
        text = self._files.text(file) if self._files else None
        return _LINE_END.split(text) if text else []

    def _guarded_lines(self, function: Function, hottest: _Hottest) -> list[record.GuardedLine]:
        """Ties each site in a function's code to its line, and to the inlined function that has that line."""
        if not (hottest.lines and self._files):
            return []
        counts: Counter[tuple[str, int, str, str | None]] = Counter()
        for site in sites.find_sites(hottest.blob, sites.decode(hottest.blob, X86_64)):
            entry = line_at(hottest.lines, site.offset) if site.kind in MITIGATIONS else None
            if entry and (place := self._files.place(entry.file, entry.line, entry.column)):
                owner = function_at(place, self._compiled, self._lines_of(place.file))
                callee = (
                    owner.name
                    if owner and (owner.file, owner.line) != (function.file, function.line)
                    else None
                )
                counts[place.file, place.line, site.kind, callee] += 1
        return [
            record.GuardedLine(file=file, line=line, kind=kind, callee=callee, sites=count)
            for (file, line, kind, callee), count in sorted(
                counts.items(), key=lambda item: item[0][:3]
            )
        ]

    def describe(self, shown: Sequence[str]) -> None:
        """Gives every function its classes, and those that are `shown` their source and their hottest code so far."""
        for key, stored in self._stored.items():
            function = Function(stored.name, stored.file, stored.line, stored.column)
            if hottest := self._hottest.get(function):
                is_hotter = key in shown and hottest.hits.total() > sum(
                    line.samples for line in stored.code
                )
                if is_hotter or stored.classes is None:
                    found = listing(hottest.blob, X86_64, text=key in shown)
                    stored.tier, stored.classes = tier_of(hottest.blob.name), found.classes
                    stored.code = [
                        record.CodeLine(*line, hottest.hits[line.offset]) for line in found.lines
                    ]
                    stored.guarded_lines = (
                        self._guarded_lines(function, hottest) if key in shown else []
                    )
            if key in shown and not stored.source:
                stored.source = source_of(function, self._lines_of(function.file))
