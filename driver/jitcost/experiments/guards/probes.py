"""Drives the probes into each tier of an arm, and counts the checks and guards in their code."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from jitasm.classify import checks, sites
from jitasm.decode import ops
from jitasm.decode.jitdump import Blob
from jitasm.decode.tiers import tier_of
from jitasm.live.machine import machine_of
from jitasm.live.memory import Memory
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session, at_once
from jitcost.core.events import Listener, Verifying
from jitcost.core.paths import PAGE
from jitcost.engines.base import Probing
from jitcost.engines.recorders import FromMemory
from jitcost.experiments.guards.corpus import Probe, all_probes
from jitcost.harness.page import Content
from jitcost.run import launching
from jitcost.study.mitigations import data
from jitstats.kinds.guards.comparing import add_up
from jitstats.kinds.guards.document import Count, OperationCode, Probed
from jitstats.store.format import Launch, Observed

#: The operation that stands for the stubs which an engine makes as it starts.
_SHARED = "the engine's shared stubs"
#: SpiderMonkey keeps a pointer to a code object's heap cell this many bytes before its code.
_CELL_POINTER_BYTES = 8
#: The heap cells of one zone's code objects lie in arenas of this size.
_ARENA_BYTES = 4096
#: At least this many cells fit into an arena. A probe with more may go on in another.
_CELLS_IN_ARENA = 60
#: A probe may have no code in these tiers, and has still reached them.
_OPTIONAL_TIERS = ("Baseline", "Trampoline")
#: The tiers by what wasmCompileMode() says.
_WASM_TIERS = {"ion": "Wasm", "optimizing": "Wasm", "baseline": "WasmBaseline"}

#: The code objects of each operation in each tier. None is a tier that the probe did not reach.
_Operations = dict[str, dict[str, list[Blob] | None]]


class ProbedArm(NamedTuple):
    """What the probes found in one build, and the code in which they found it."""

    counts: Probed
    code: _Operations
    architecture: str

    def decoded(self, operation: str, tier: str) -> list[ops.Code]:
        blobs = self.code.get(operation, {}).get(tier) or []
        return [sites.decode(blob, self.architecture) for blob in blobs]


class _ProbeResult(NamedTuple):
    """What one launch found."""

    operations: _Operations
    #: The operations that the build says it lacks.
    absent: set[str]
    architecture: str
    observed: Observed


def _tiers_of(probe: Probe, probing: Probing) -> Sequence[str]:
    """Returns the tiers that one launch should compile a probe in."""
    if probe.kind == "cached":
        return probing.tiers
    if probe.is_wasm:
        return [probing.wasm_tier] if probing.wasm_tier else []
    if probe.kind == "asm_js":  # It has only the optimising compiler.
        return ["Wasm"] if probing.wasm_tier == "Wasm" else []
    return [tier for tier in probing.tiers if tier != "IonIC"]


def count_of(check: checks.Check) -> Count:
    """Returns the count of one check."""
    visible_checks = 1 if check.kind in checks.WITH_CHECKS else None
    count: Count = {"checks": visible_checks, "guarded": int(check.guarded)}
    if check.flaw:
        count["ineffective"] = 1
    return count


def count_checks(blobs: Iterable[Blob], architecture: str) -> OperationCode:
    """Counts the conditional branches of some code, and its checks by class."""
    branches = 0
    counts: list[tuple[str, Count]] = []
    for blob in blobs:
        code = sites.decode(blob, architecture)
        branches += len(checks.branches(code))
        counts += [(check.kind, count_of(check)) for check in checks.find_checks(code)]
    return {"branches": branches, "classes": add_up(counts)}


def _grouped_code(session: Session) -> list[list[Blob]]:
    """Returns a page's code in groups that each belong to at most one probe.

    In SpiderMonkey each probe has a zone, and no two zones share an arena. Other code objects each
    make a group of their own.
    """
    recorder = session.instance.recorder(session.page)
    recorder.snapshot(time.monotonic_ns())
    groups: dict[tuple[str, int], list[Blob]] = defaultdict(list)
    with Memory(session.page.pid) as memory:
        for blob in recorder.collect():
            if isinstance(recorder, FromMemory) and "wasm" not in blob.name.lower():
                heap_cell = memory.number(blob.address - _CELL_POINTER_BYTES)
                groups["arena", heap_cell // _ARENA_BYTES].append(blob)
            else:
                groups["address", blob.address].append(blob)
    return list(groups.values())


class _ProbedCode:
    """Finds the code of each probe in a page that has run them all."""

    def __init__(self, session: Session) -> None:
        self.architecture = machine_of(session.page.pid).architecture
        #: Each code object that is no inline cache, and so may hold a marker, with its group.
        self._bodies: list[tuple[Blob, list[Blob]]] = []
        for group in _grouped_code(session):
            for blob in group:
                if not tier_of(blob.name).endswith("IC"):
                    self._bodies.append((blob, group))

    def of(self, probe: Probe, tiers: Sequence[str]) -> dict[str, list[Blob] | None]:
        """Returns a probe's code in each tier, or None where not all of that code is known."""
        groups = [
            group
            for body, group in reversed(self._bodies)
            if sites.holds_constant(body, self.architecture, probe.marker)
        ]
        return {tier: self._in_tier(groups, tier) for tier in tiers}

    @staticmethod
    def _in_tier(groups: Sequence[list[Blob]], tier: str) -> list[Blob] | None:
        recorded_tier = "Wasm" if tier.startswith("Wasm") else tier
        for group in groups:
            in_tier = [blob for blob in group if tier_of(blob.name) == recorded_tier]
            if not in_tier and tier not in _OPTIONAL_TIERS:
                continue
            if len(group) >= _CELLS_IN_ARENA:
                return None
            return in_tier
        return None

    def shared_stubs(self) -> list[Blob] | None:
        """Returns the stubs that an engine makes first, which share an arena with the longest."""
        stubs = [pair for pair in self._bodies if pair[0].name == "Trampoline: unnamed"]
        if not stubs:
            return None
        _, group = max(stubs, key=lambda pair: len(pair[0].code))
        return group


def _run_probes(session: Session, probing: Probing, probes: Sequence[Probe]) -> _ProbeResult:
    """Returns the code of each operation in each tier that this launch is for."""
    chosen = [probe for probe in probes if _tiers_of(probe, probing)]
    session.open(Content([PAGE / "probes.js"]), "the probes")
    session.instance.keep_code(session.page)
    session.instance.offer_zones(session.page)
    sources = [probe.source for probe in chosen]
    answer = session.page.call("probe", sources=sources, calls=probing.calls)
    code = _ProbedCode(session)
    has_wanted_wasm_tier = _WASM_TIERS.get(answer["wasm"]) == probing.wasm_tier
    operations: _Operations = {}
    absent = set()
    for probe, outcome in zip(chosen, answer["outcomes"], strict=True):
        tiers = _tiers_of(probe, probing)
        if outcome == "absent":
            absent.add(probe.name)
        if outcome != "ran" or (probe.is_wasm and not has_wanted_wasm_tier):
            operations[probe.name] = dict.fromkeys(tiers)
        else:
            operations[probe.name] = code.of(probe, tiers)
    if "Trampoline" in probing.tiers:
        operations[_SHARED] = {"Trampoline": code.shared_stubs()}
    return _ProbeResult(operations, absent, code.architecture, session.observed)


def unverified(arm: Arm) -> Arm:
    """Returns the arm without the demand that its mitigations are on.

    A patch may have dropped one altogether.
    """
    keys = {entry.observed for entry in arm.engine.mitigations.values() if entry.sequence}
    wanted = {key: value for key, value in arm.wanted.items() if key not in keys}
    return replace(arm, wanted=wanted)


class _ProbeLaunch(NamedTuple):
    #: The arm as it was given, and as it is launched.
    given: Arm
    launched: Arm
    probing: Probing


def _launches(arm: Arm) -> list[_ProbeLaunch]:
    """Returns the launches that together reach every tier of an arm.

    The canary looks for guards in Ion's own code, and finds none where Ion uses caches for
    everything. So in a build that cannot report its options, the first launch is verified for
    those after it.
    """
    capturing = arm.capturing()
    launches: list[_ProbeLaunch] = []
    for probing in arm.engine.probing(capturing.settings):
        launched = replace(capturing, settings=probing.settings)
        if launches and not arm.engine.reports_options:
            launched = unverified(launched)
        launches.append(_ProbeLaunch(arm, launched, probing))
    return launches


def _absent(arm: Arm, results: Sequence[_ProbeResult], operations: _Operations) -> list[str]:
    """Returns the operations that a build lacks in every launch that has them."""
    absent = []
    for name in operations:
        if all(name in result.absent for result in results if name in result.operations):
            absent.append(name)
    if not arm.engine.compiles_asm_js:
        absent += data("guards")["asm_js"]
    return absent


def _merged(arm: Arm, results: Sequence[_ProbeResult]) -> ProbedArm:
    """Joins the results of an arm's launches, of which the first was verified."""
    operations: _Operations = defaultdict(dict)
    for result in results:
        for name, tiers in result.operations.items():
            operations[name] |= tiers
    seen_off = []
    for name, entry in arm.engine.mitigations.items():
        if name in arm.mitigations and results[0].observed.get(entry.observed) is False:
            seen_off.append(name)
    architecture = results[0].architecture
    counted: dict[str, dict[str, OperationCode | None]] = defaultdict(dict)
    for name, tiers in operations.items():
        for tier, blobs in tiers.items():
            counted[name][tier] = None if blobs is None else count_checks(blobs, architecture)
    counts: Probed = {
        "engine": arm.engine.identity(),
        "operations": dict(counted),
        "seen_off": seen_off,
        "absent": _absent(arm, results, operations),
    }
    return ProbedArm(counts, operations, architecture)


def probe(
    arms: Sequence[Arm], tell: Listener, keep: Callable[[list[Launch]], None] = lambda _: None
) -> list[ProbedArm]:
    """Returns what the probes find in each arm. All are launched at once, and `keep` gets those."""
    probes = all_probes()
    launches = [launch for arm in arms for launch in _launches(arm)]
    results: dict[int, _ProbeResult] = {}

    def read(session: Session) -> None:
        for number, launch in enumerate(launches):
            if launch.launched is session.arm:
                results[number] = _run_probes(session, launch.probing, probes)

    def work(attempt: launching.Attempt) -> None:
        with attempt.launched([launch.launched for launch in launches]) as sessions:
            at_once(sessions, read)

    tell(Verifying("the guards of each operation", 0))
    launching.retry(work, launching.attempts("canary", 0), keep, tell)
    probed = []
    for arm in arms:
        numbers = [number for number, launch in enumerate(launches) if launch.given is arm]
        probed.append(_merged(arm, [results[number] for number in numbers]))
    return probed
