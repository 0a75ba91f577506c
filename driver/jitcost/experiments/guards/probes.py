"""Drives the probes in prefs/guards.toml into each tier of an arm, and counts the checks and guards in their code."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from jitasm.classify import checks, sites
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
from jitcost.harness.page import Content
from jitcost.run import launching
from jitcost.study.mitigations import data
from jitstats.kinds.guards.comparing import add_up
from jitstats.kinds.guards.document import Code, Count, Probed
from jitstats.store.format import Observed

#: Each probe's code holds this constant plus its number, and is found by it.
_FIRST_MARKER = 0x1C060100
#: This is the operation that stands for the stubs which an engine makes as it starts.
_SHARED = "the engine's shared stubs"
#: The cells of one zone's code objects lie in arenas of this size, and this many fit into one at least.
_ARENA_BYTES, _CELLS_IN_ARENA = 4096, 60
#: A probe may have no code in these tiers, and has still reached them.
_OPTIONAL_TIERS = ("Baseline", "Trampoline")
#: These are the tiers by what wasmCompileMode() says.
_WASM_TIERS = {"ion": "Wasm", "optimizing": "Wasm", "baseline": "WasmBaseline"}
#: This is the code of each operation in each tier.
_Operations = dict[str, dict[str, Code | None]]


class Probe(NamedTuple):
    name: str
    #: This is its table in the corpus.
    kind: str
    marker: int
    #: It evaluates to the function that is called.
    source: str


def _script(marker: int, do: str, x: Sequence[str] = (), y: Sequence[str] = ()) -> str:
    """Values take turns by moving between variables. Anything else would need inline caches of its own."""
    variables, turns = ["sink"], []
    for name, values in {"x": x, "y": y}.items():
        own = [f"{name}{number}" for number in range(len(values))]
        variables += [f"{variable} = {value}" for variable, value in zip(own, values, strict=True)]
        turns += [
            f"{earlier} = {later};"
            for earlier, later in zip([name, *own], [*own, name], strict=True)
            if own
        ]
    statement = do if do.startswith("{") else f"sink = {do};"
    probe = f"function (i, beyond) {{ var x, y; {' '.join(turns)} {statement} return {marker}; }}"
    return f"(function () {{ var {', '.join(variables)}; return {probe}; }})()"


def _wasm(marker: int, body: str) -> str:
    """Function 0 fills the table, and function 1 is the probe. Every section is shorter than 128 bytes."""

    def sized(content: bytes) -> bytes:
        return bytes([len(content)]) + content

    constant = bytes([*(marker >> shift & 0x7F | 0x80 for shift in (0, 7, 14, 21)), marker >> 28])
    probe = b"\x00" + bytes.fromhex(body) + b"\x41" + constant + b"\x73\x0b"
    sections = {
        1: bytes.fromhex("01 60017f017f"),  # The type.
        3: bytes.fromhex("02 00 00"),  # The functions.
        4: bytes.fromhex("02 700008 6f0008"),  # The tables.
        5: bytes.fromhex("01 0001"),  # The memory.
        7: b"\x01" + sized(b"probe") + b"\x00\x01",  # The export.
        9: bytes.fromhex("01 00 41000b 08") + bytes(8),  # The first table's elements.
        10: b"\x02" + sized(bytes.fromhex("00 2000 0b")) + sized(probe),  # The code.
    }
    module = b"\0asm\x01\0\0\0" + b"".join(
        bytes([number]) + sized(each) for number, each in sections.items()
    )
    return f"new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array({list(module)}))).exports.probe"


def _asm_js(marker: int, expression: str) -> str:
    probe = f"function probe(i) {{ i = i | 0; return ({expression}) ^ {marker}; }}"
    module = f'"use asm"; var heap = new library.Int32Array(buffer); {probe} return probe;'
    return f"(function (library, foreign, buffer) {{ {module} }})(globalThis, null, new ArrayBuffer(65536))"


def corpus() -> list[Probe]:
    probes: list[Probe] = []
    for kind, entries in data("guards").items():
        for name, entry in entries.items():
            marker = _FIRST_MARKER + len(probes)
            if kind in ("cached", "called"):
                source = _script(marker, **entry)
            else:
                source = _wasm(marker, entry) if kind == "wasm" else _asm_js(marker, entry)
            probes.append(Probe(name, kind, marker, source))
    return probes


def _tiers_of(probe: Probe, launch: Probing) -> Sequence[str]:
    if probe.kind in ("wasm", "asm_js"):  # asm.js has only the optimising compiler.
        return (
            [launch.wasm_tier]
            if launch.wasm_tier and (probe.kind == "wasm" or launch.wasm_tier == "Wasm")
            else []
        )
    return [tier for tier in launch.tiers if probe.kind == "cached" or tier != "IonIC"]


def counted(blobs: Iterable[Blob], architecture: str) -> Code:
    """Counts the conditional branches of that code, and its checks by class."""
    branches, counts = 0, list[tuple[str, Count]]()
    for blob in blobs:
        code = sites.decode(blob, architecture)
        branches += len(checks.branches(code))
        for _, kind, guarded in checks.find_checks(code):
            counts.append(
                (
                    kind,
                    {"checks": 1 if kind in checks.WITH_CHECKS else None, "guarded": int(guarded)},
                )
            )
    return {"branches": branches, "classes": add_up(counts)}


class _Compiled:
    """The code of a page that has run the probes, in groups that each belong to at most one probe."""

    def __init__(self, session: Session) -> None:
        pid, recorder = session.page.pid, session.instance.recorder(session.page)
        self.architecture = machine_of(pid).architecture
        recorder.snapshot(time.monotonic_ns())
        groups: dict[int, list[Blob]] = defaultdict(list)
        with Memory(pid) as memory:
            for blob in recorder.collect():
                # SpiderMonkey's code points to its cell. Each probe has a zone, and no two zones share an arena.
                has_cell = isinstance(recorder, FromMemory) and "wasm" not in blob.name.lower()
                groups[
                    memory.number(blob.address - 8) // _ARENA_BYTES if has_cell else -blob.address
                ].append(blob)
        self._groups = list(groups.values())
        self._marked = [
            (blob, group)
            for group in self._groups
            for blob in group
            if not tier_of(blob.name).endswith("IC")
        ]

    def of(self, probe: Probe, tier: str) -> Code | None:
        """Returns None unless all of the probe's code in that tier is known."""
        in_code = "Wasm" if tier.startswith("Wasm") else tier
        found = [
            group
            for blob, group in self._marked
            if sites.holds_constant(blob, self.architecture, probe.marker)
        ]
        if tier not in _OPTIONAL_TIERS:
            found = [
                group for group in found if any(tier_of(blob.name) == in_code for blob in group)
            ]
        if not found or len(found[-1]) >= _CELLS_IN_ARENA:
            return None
        return counted(
            (blob for blob in found[-1] if tier_of(blob.name) == in_code), self.architecture
        )

    def shared(self) -> Code | None:
        """The stubs that are made first lie in one arena, and the longest stub is among them."""
        stubs = [
            (blob, group) for blob, group in self._marked if blob.name == "Trampoline: unnamed"
        ]
        if not stubs:
            return None
        return counted(max(stubs, key=lambda each: len(each[0].code))[1], self.architecture)


def _read(session: Session, launch: Probing, probes: Sequence[Probe]) -> _Operations:
    """Returns the code of each operation in each tier that this launch is for."""
    chosen = [probe for probe in probes if _tiers_of(probe, launch)]
    session.open(Content([PAGE / "probes.js"]), "the probes")
    session.instance.keep_code(session.page)
    session.instance.offer_zones(session.page)
    answer = session.page.call(
        "probe", sources=[probe.source for probe in chosen], calls=launch.calls
    )
    code, is_wanted_wasm = _Compiled(session), _WASM_TIERS.get(answer["wasm"]) == launch.wasm_tier
    found: _Operations = {}
    for probe, error in zip(chosen, answer["errors"], strict=True):
        ran = not error and (is_wanted_wasm or probe.kind != "wasm")
        found[probe.name] = {
            tier: code.of(probe, tier) if ran else None for tier in _tiers_of(probe, launch)
        }
    if "Trampoline" in launch.tiers:
        found[_SHARED] = {"Trampoline": code.shared()}
    return found


def unverified(arm: Arm) -> Arm:
    """Returns the arm without the demand that its mitigations are on. A patch may have dropped one altogether."""
    keys = {entry.observed for entry in arm.engine.mitigations.values() if entry.sequence}
    return replace(arm, wanted={key: value for key, value in arm.wanted.items() if key not in keys})


class _Launch(NamedTuple):
    #: This is the arm as it was given, and as it is launched.
    own: Arm
    launched: Arm
    probing: Probing


def _launches(arm: Arm) -> list[_Launch]:
    """The canary looks for guards in Ion's own code, and finds none where Ion uses caches for everything.

    So in a build that cannot report its options, the first launch is verified for those after it.
    """
    base, found = arm.capturing(), list[_Launch]()
    for probing in arm.engine.probing(base.settings):
        launched = unverified(base) if found and not arm.engine.reports_options else base
        found.append(_Launch(arm, replace(launched, settings=probing.settings), probing))
    return found


def _probed(arm: Arm, readings: Sequence[_Operations], observed: Observed) -> Probed:
    operations: _Operations = defaultdict(dict)
    for reading in readings:
        for name, tiers in reading.items():
            operations[name] |= tiers
    entries = arm.engine.mitigations.items()
    ignored = [
        name
        for name, entry in entries
        if name in arm.mitigations and observed.get(entry.observed) is False
    ]
    absent = [] if arm.engine.compiles_asm_js else list(data("guards")["asm_js"])
    return {
        "engine": arm.engine.identity(),
        "operations": dict(operations),
        "seen_off": ignored,
        "absent": absent,
    }


def probe(arms: Sequence[Arm], tell: Listener) -> list[Probed]:
    """Returns what the probes find in each arm. All are launched at once."""
    probes, launches = corpus(), [launch for arm in arms for launch in _launches(arm)]
    found: dict[int, tuple[_Operations, Observed]] = {}

    def read(session: Session) -> None:
        number = next(at for at, launch in enumerate(launches) if launch.launched is session.arm)
        found[number] = _read(session, launches[number].probing, probes), session.observed

    def work(attempt: launching.Attempt) -> None:
        with attempt.launched([launch.launched for launch in launches]) as sessions:
            at_once(sessions, read)

    tell(Verifying("the guards of each operation", 0))
    launching.retry(work, launching.attempts("canary", 0), lambda _: None, tell)
    probed = []
    for arm in arms:
        readings, observed = zip(
            *(found[at] for at, launch in enumerate(launches) if launch.own is arm), strict=True
        )
        probed.append(_probed(arm, readings, observed[0]))
    return probed
