"""Reads --what-if and --detector, and makes the trace that each of them describes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jitasm.classify.rules import MITIGATIONS
from jitasm.decode.record_names import Function
from jitasm.patching.selection import Guard, Selection, parse_selection
from jitasm.traces import Trace
from jitcost.core.errors import BadInput
from jitcost.experiments.simulate import detectors
from jitcost.experiments.simulate.detectors import Detector
from jitstats.kinds.simulation.record import AFTER_LOAD, Selected

_Mask = NDArray[np.bool_]

_AFTER_LOAD_SUFFIX = re.compile(r"\s*=\s*after-load\s*$", re.I)


def _is_guard(trace: Trace) -> _Mask:
    is_guard = trace.is_cmov
    is_guard[is_guard] = [kind in MITIGATIONS for kind in trace.kind[is_guard]]
    return is_guard


def _selected_records(trace: Trace, selection: Selection) -> _Mask:
    """Marks what a selection chooses. A window sees every cmov, and the others only guards."""

    @cache
    def matches(kind: str, idiom: str, tier: str, name: str, distance: int) -> bool:
        function = Function(name, "", 0) if name else None
        return selection.matches(Guard(kind, idiom, tier, function, distance or None))

    seen = np.flatnonzero(trace.is_cmov if selection.window else _is_guard(trace))
    columns = (trace.kind, trace.idiom, trace.tier, trace.function, trace.load_distance)
    rows = zip(*(column[seen].tolist() for column in columns), strict=True)
    selected = np.zeros(len(trace), bool)
    selected[seen] = [matches(*row) for row in rows]
    return selected


def counted(trace: Trace, chosen: _Mask) -> Selected:
    """Counts the chosen records, against those that can be changed and the classifier's guards."""
    is_guard = _is_guard(trace)
    return Selected(
        chosen=int(chosen.sum()),
        taken=int((chosen & (trace.without_cmov != "")).sum()),
        chosen_guards=int((chosen & is_guard).sum()),
        all_guards=int(is_guard.sum()),
    )


@dataclass(frozen=True)
class WhatIf:
    """Which guards a design handles, and how."""

    chooser: Selection | Detector
    #: Whether their checks run beside the loads. If not, the guards are removed.
    after_load: bool

    @property
    def name(self) -> str:
        chooser = self.chooser
        name = chooser.path.name if isinstance(chooser, Detector) else chooser.name
        return name + AFTER_LOAD if self.after_load else name

    def choose(self, trace: Trace, name: str) -> _Mask:
        """Marks the records that it chooses in the trace of that name."""
        if isinstance(self.chooser, Detector):
            return self.chooser.choose(trace, name)
        return _selected_records(trace, self.chooser)

    def apply(self, trace: Trace, chosen: _Mask, warm_up: int) -> tuple[Trace, int]:
        """Returns the changed trace, and the length of its warm-up.

        A detector or a window drops the cmov alone, and any other selection the whole sequence, as
        in `explain`.
        """
        if self.after_load:
            # This is slow, and ChampSim ignores registers while it warms up.
            is_measured = np.arange(len(trace)) >= warm_up
            return trace.with_checks_after_loads(chosen & is_measured), warm_up
        if isinstance(self.chooser, Detector) or self.chooser.window:
            return trace.without_cmovs(chosen), warm_up
        shorter_warm_up = trace[:warm_up].without_sequences(chosen[:warm_up])
        return trace.without_sequences(chosen), len(shorter_warm_up)


def _of_selection(text: str) -> WhatIf:
    selectors, suffixes = _AFTER_LOAD_SUFFIX.subn("", text)
    try:
        selection = parse_selection(selectors)
    except ValueError as error:
        raise BadInput(f"--what-if {error} In simulate, the only suffix is {AFTER_LOAD}.") from None
    if selection.fenced or "lfence" in (selection.kind, *selection.more_kinds):
        raise BadInput(
            f"ChampSim has no fences, so it cannot simulate {selection.name}. Give that to explain."
        )
    return WhatIf(selection, after_load=suffixes > 0)


def _of_detector(text: str) -> WhatIf:
    path, suffixes = _AFTER_LOAD_SUFFIX.subn("", text)
    return WhatIf(detectors.load(Path(path)), after_load=suffixes > 0)


def parse(selections: Sequence[str], detector_files: Sequence[str]) -> list[WhatIf]:
    """Reads the values of --what-if and --detector. Raises BadInput."""
    by_name: dict[str, WhatIf] = {}
    for what_if in [*map(_of_selection, selections), *map(_of_detector, detector_files)]:
        if by_name.setdefault(what_if.name, what_if) != what_if:
            raise BadInput(f"two designs are both called {what_if.name}. Rename a detector's file.")
    return list(by_name.values())
