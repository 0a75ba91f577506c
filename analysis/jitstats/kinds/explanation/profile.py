"""Both arms as a profile in the Firefox Profiler's processed format.

The profiler upgrades that format from any older version. Each arm is a thread, and each subtest a
root with its functions under it. A weight is CPU time for the same work in both threads, so the two
can be read side by side. A function's guards are a frame under it, in a category of their own.
There are no stacks, and the order in time means nothing.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from jitstats.kinds.common.titles import engine_title, work_title
from jitstats.kinds.explanation.record import (
    BASELINE_PROCESS,
    CONTROL,
    REFERENCE,
    ExplainedPart,
    Explanation,
    ProfiledFunction,
    Subtest,
)
from jitstats.store.format import ResultsError

_PROCESSED_VERSION = 70
_GECKO_VERSION = 36
_URL_RESOURCE = 5
#: The profiler's index for "none", where it does not take null.
_NO_INDEX = -1
_CATEGORIES = {
    "Other": "grey",
    "JavaScript": "yellow",
    "GC / CC": "orange",
    "Spectre guards": "red",
}
#: The time in a function's guards has the function's key with this suffix.
_IN_GUARDS = "\0guards"
#: The places that are JavaScript, although they are no function.
_JAVASCRIPT = ("regexp", "interpreter", "unnamed")

#: The columns of the profiler's tables.
_FUNCTION_COLUMNS = (
    "name isJS relevantForJS resource source lineNumber columnNumber originalLocation"
)
_FRAME_COLUMNS = (
    "address lib inlineDepth category subcategory func nativeSymbol innerWindowID line column "
    "originalLocation"
)
_SOURCE_COLUMNS = "id filename startLine startColumn sourceMapURL content"
_SAMPLE_COLUMNS = "stack time weight"
_MARKER_COLUMNS = "data name startTime endTime phase category"

_Json = dict[str, object]


class _Node(NamedTuple):
    """A node of the call tree. It has the same index as a function, a frame and a stack."""

    name: str
    category: str
    #: How many nodes before this one its parent stands. A root has 0.
    parent_offset: int
    #: The node's own time in the baseline and in the arm.
    milliseconds: tuple[float, float] = (0, 0)
    function: ProfiledFunction | None = None


def _table(columns: str, rows: Sequence[Mapping[str, object]]) -> _Json:
    """Returns the rows as a list for each column. What a row leaves out is null."""
    table: _Json = {name: [row.get(name) for row in rows] for name in columns.split()}
    table["length"] = len(rows)
    return table


def _slowdown(part: ExplainedPart) -> float:
    """Returns the ratio of the arm's unpatched times to the baseline's in the same stretches."""
    baseline = {run.stretch: run.cpu_ns for run in part.baseline_runs()}
    of_arm = [run for run in part.runs if run.process != BASELINE_PROCESS]
    unpatched = [run for run in of_arm if run.variant in (REFERENCE, CONTROL)]
    in_arm = fmean(run.cpu_ns for run in unpatched)
    return in_arm / fmean(baseline[run.stretch] for run in unpatched)


def _arm_samples(part: ExplainedPart) -> dict[str, float]:
    """Returns the arm's samples, with those in each function's guards set apart."""
    samples = dict(part.arm)
    for key, count in part.in_guards.items():
        samples[key] = samples.get(key, count) - count
        samples[key + _IN_GUARDS] = count
    return samples


def _shared_out(milliseconds: float, samples: Mapping[str, float]) -> dict[str, float]:
    total = sum(samples.values())
    return {key: milliseconds * count / total for key, count in samples.items() if count}


def _milliseconds(subtest: Subtest) -> tuple[Counter[str], Counter[str]]:
    """Returns the time by place in the baseline, and in an unpatched arm that does all its work."""
    baseline: Counter[str] = Counter()
    arm: Counter[str] = Counter()
    for part in subtest.ranked_parts():
        milliseconds = sum(run.cpu_ns for run in part.baseline_runs()) / 1e6
        baseline.update(_shared_out(milliseconds, part.baseline))
        arm.update(_shared_out(milliseconds * _slowdown(part), _arm_samples(part)))
    return baseline, arm


def _category(key: str, function: ProfiledFunction | None) -> str:
    if function or key in _JAVASCRIPT:
        return "JavaScript"
    return "GC / CC" if key == "collector" else "Other"


def _nodes(subtest: Subtest) -> list[_Node]:
    """Returns a subtest's root and then its places, each followed by its guards."""
    baseline, arm = _milliseconds(subtest)
    nodes = [_Node(subtest.name, "Other", parent_offset=0)]
    for key in dict.fromkeys(key.removesuffix(_IN_GUARDS) for key in baseline | arm):
        function = subtest.functions.get(key)
        name = function.name if function else key
        times = baseline[key], arm[key]
        nodes.append(_Node(name, _category(key, function), len(nodes), times, function))
        if in_guards := arm[key + _IN_GUARDS]:
            nodes.append(_Node("(guards)", "Spectre guards", 1, (0, in_guards)))
    return nodes


def _index_in(indices: dict[str, int], text: str) -> int:
    """Returns the index of a text, and gives the next free one to a text that is new."""
    return indices.setdefault(text, len(indices))


def _shared(nodes: Sequence[_Node]) -> _Json:
    """Returns the tables that both threads refer to."""
    strings: dict[str, int] = {}
    files: dict[str, int] = {}
    functions: list[_Json] = []
    frames: list[_Json] = []
    stacks: list[_Json] = []
    for index, node in enumerate(nodes):
        function: _Json = {
            "name": _index_in(strings, node.name),
            "isJS": node.function is not None,
            "relevantForJS": True,
            "resource": _NO_INDEX,
        }
        frame: _Json = {
            "address": _NO_INDEX,
            "lib": _NO_INDEX,
            "inlineDepth": 0,
            "category": list(_CATEGORIES).index(node.category),
            "subcategory": 0,
            "func": index,
        }
        if node.function:
            file = _index_in(files, node.function.file)
            line = node.function.line or None
            column = node.function.column or None
            function.update(resource=file, source=file, lineNumber=line, columnNumber=column)
            frame.update(line=line, column=column)
        functions.append(function)
        frames.append(frame)
        stacks.append({"frame": index, "prefixOffset": node.parent_offset})
    file_names = [_index_in(strings, file) for file in files]
    resources = [{"name": name, "type": _URL_RESOURCE} for name in file_names]
    sources = [{"filename": name, "startLine": 1, "startColumn": 1} for name in file_names]
    return {
        "stringArray": list(strings),
        "funcTable": _table(_FUNCTION_COLUMNS, functions),
        "frameTable": _table(_FRAME_COLUMNS, frames),
        "stackTable": _table("frame prefixOffset", stacks),
        "resourceTable": _table("name host type", resources),
        "sources": _table(_SOURCE_COLUMNS, sources),
        "nativeSymbols": _table("libIndex address name functionSize", []),
        "sourceLocationTable": _table("source line column", []),
    }


def _thread(number: int, name: str, nodes: Sequence[_Node]) -> _Json:
    """Returns the thread of the baseline, which is number 0, or of the arm."""
    samples = []
    time = 0.0
    for stack, node in enumerate(nodes):
        if weight := node.milliseconds[number]:
            samples.append({"stack": stack, "time": time, "weight": weight})
            time += weight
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
        "samples": {**_table(_SAMPLE_COLUMNS, samples), "weightType": "tracing-ms"},
        "markers": _table(_MARKER_COLUMNS, []),
    }


def _has_samples(subtest: Subtest) -> bool:
    return any(part.arm for cell in subtest.cells for part in cell.parts)


def firefox_profile(explanation: Explanation) -> _Json:
    manifest = explanation.manifest
    if not any(_has_samples(subtest) for subtest in explanation.subtests):
        reason = manifest.unavailable.get("samples", "")
        raise ResultsError(f"there are no profiler samples to export. {reason}")
    nodes = [node for subtest in explanation.subtests for node in _nodes(subtest)]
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
        "shared": _shared(nodes),
        "threads": [
            _thread(number, arm.name, nodes) for number, arm in enumerate(manifest.arms[:2])
        ],
    }
