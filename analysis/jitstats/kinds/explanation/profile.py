"""Both arms as a profile in the Firefox Profiler's processed format, which it upgrades from any older version.

Each arm is a thread, and each subtest a root with its functions under it. A weight is CPU time for the same work in
both threads, so the two can be read side by side. A function's guards are a frame under it, in a category of their
own. There are no stacks, and the order in time means nothing.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from statistics import fmean

from jitstats.kinds.common.titles import engine_title, work_title
from jitstats.kinds.explanation.record import CONTROL, REFERENCE, Explanation, Function, Subtest
from jitstats.store.format import ResultsError

_PROCESSED_VERSION, _GECKO_VERSION = 70, 36
_CATEGORIES = {
    "Other": "grey",
    "JavaScript": "yellow",
    "GC / CC": "orange",
    "Spectre guards": "red",
}
#: This follows a function's key, for the time in its guards.
_IN_GUARDS = "\0guards"
_JAVASCRIPT = ("regexp", "interpreter", "unnamed")

_Json = dict[str, object]


def _table(columns: str, *rows: tuple[object, ...]) -> _Json:
    return {name: [row[at] for row in rows] for at, name in enumerate(columns.split())} | {
        "length": len(rows)
    }


def _milliseconds(subtest: Subtest, of_arm: bool) -> Counter[str]:
    """By place, for one unpatched process that does all the work that the baseline did."""
    times: Counter[str] = Counter()
    for part in (part for cell in subtest.cells if not cell.confirms for part in cell.parts):
        baseline = {run.stretch: run.cpu_ns for run in part.runs if not run.process}
        unpatched = [
            run for run in part.runs if run.process and run.variant in (REFERENCE, CONTROL)
        ]
        ratio = fmean(run.cpu_ns for run in unpatched) / fmean(
            baseline[run.stretch] for run in unpatched
        )
        samples, whole = dict(part.arm if of_arm else part.baseline), sum(baseline.values()) / 1e6
        if of_arm:
            whole *= ratio
            for key, count in part.in_guards.items():
                samples[key], samples[key + _IN_GUARDS] = samples.get(key, count) - count, count
        total = sum(samples.values())
        times.update({key: whole * count / total for key, count in samples.items() if count})
    return times


def _frames(explanation: Explanation) -> Iterator[tuple[Subtest, str | None, Function | None]]:
    """A subtest's root has no key, and comes before its places. The guards of a place follow it."""
    for subtest in explanation.subtests:
        yield subtest, None, None
        keys = _milliseconds(subtest, False) | _milliseconds(subtest, True)
        for key in dict.fromkeys(each.removesuffix(_IN_GUARDS) for each in keys):
            yield subtest, key, subtest.functions.get(key)
            if key + _IN_GUARDS in keys:
                yield subtest, key + _IN_GUARDS, None


def _category(key: str | None, function: Function | None) -> int:
    if key and key.endswith(_IN_GUARDS):
        return list(_CATEGORIES).index("Spectre guards")
    if function or key in _JAVASCRIPT:
        return list(_CATEGORIES).index("JavaScript")
    return list(_CATEGORIES).index("GC / CC" if key == "collector" else "Other")


def _shared(explanation: Explanation) -> _Json:
    strings: dict[str, int] = {}
    files: dict[str, int] = {}
    functions, frames, stacks = [], [], []
    root = 0
    for at, (subtest, key, own) in enumerate(_frames(explanation)):
        root = root if key else at
        in_guards = bool(key and key.endswith(_IN_GUARDS))
        shown = own.name if own else key or subtest.name
        name = strings.setdefault("(guards)" if in_guards else shown, len(strings))
        source = files.setdefault(own.file, len(files)) if own else None
        line, column = (own.line or None, own.column or None) if own else (None, None)
        functions.append(
            (name, bool(own), True, -1 if source is None else source, source, line, column, None)
        )
        frames.append((-1, -1, 0, _category(key, own), 0, at, None, None, line, column, None))
        stacks.append((at, 1 if in_guards else at - root))
    names = [strings.setdefault(file, len(strings)) for file in files]
    return {
        "stringArray": list(strings),
        "funcTable": _table(
            "name isJS relevantForJS resource source lineNumber columnNumber originalLocation",
            *functions,
        ),
        "frameTable": _table(
            "address lib inlineDepth category subcategory func nativeSymbol innerWindowID line column originalLocation",
            *frames,
        ),
        "stackTable": _table("frame prefixOffset", *stacks),
        "resourceTable": _table("name host type", *((name, None, 5) for name in names)),
        "sources": _table(
            "id filename startLine startColumn sourceMapURL content",
            *((None, name, 1, 1, None, None) for name in names),
        ),
        "nativeSymbols": _table("libIndex address name functionSize"),
        "sourceLocationTable": _table("source line column"),
    }


def _thread(explanation: Explanation, number: int) -> _Json:
    times = {subtest.name: _milliseconds(subtest, bool(number)) for subtest in explanation.subtests}
    weights = {
        stack: weight
        for stack, (subtest, key, _) in enumerate(_frames(explanation))
        if key and (weight := times[subtest.name][key])
    }
    samples = zip(
        weights, accumulate(weights.values(), initial=0.0), weights.values(), strict=False
    )
    name = explanation.manifest.arms[number].name
    return {
        "name": name,
        "processName": name,
        "processType": "default",
        "isMainThread": True,
        "pid": str(number + 1),
        "tid": number + 1,
        "processStartupTime": 0,
        "processShutdownTime": None,
        "registerTime": 0,
        "unregisterTime": None,
        "pausedRanges": [],
        "samples": _table("stack time weight", *samples) | {"weightType": "tracing-ms"},
        "markers": _table("data name startTime endTime phase category"),
    }


def firefox_profile(explanation: Explanation) -> _Json:
    manifest = explanation.manifest
    if not any(
        part.arm
        for subtest in explanation.subtests
        for cell in subtest.cells
        for part in cell.parts
    ):
        raise ResultsError(
            f"there are no samples to make a profile of. {manifest.unavailable.get('samples', '')}"
        )
    work = work_title(manifest.workload.name, manifest.workload.subtests, manifest.partial)
    return {
        "meta": {
            "version": _GECKO_VERSION,
            "preprocessedProfileVersion": _PROCESSED_VERSION,
            "product": f"{work} on {engine_title(manifest.arms[1].engine)}",
            "importedFrom": f"jitcost {manifest.tool_version}",
            "interval": 1,
            "startTime": 0,
            "processType": 0,
            "stackwalk": 0,
            "symbolicated": True,
            "symbolicationNotSupported": True,
            "usesOnlyOneStackType": True,
            "sourceCodeIsNotOnSearchfox": True,
            "keepProfileThreadOrder": True,
            "initialVisibleThreads": [0, 1],
            "initialSelectedThreads": [1],
            "categories": [
                {"name": name, "color": color, "subcategories": ["Other"]}
                for name, color in _CATEGORIES.items()
            ],
            "markerSchema": [],
        },
        "libs": [],
        "shared": _shared(explanation),
        "threads": [_thread(explanation, number) for number in (0, 1)],
    }
