"""Loads a user's detector: a Python file whose function detect(trace) chooses instructions."""

import sys
import traceback
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from jitasm.execution.champsim import RECORD
from jitasm.execution.effects import FLAGS, POINTER
from jitasm.traces import Trace
from jitcost.core.errors import BadInput

_EXAMPLE = "docs/simulate.md has an example."
_MODULE = "jitcost_detector"
_SAMPLE_ITERATIONS = 1000
#: A detector runs alone, since it takes over stdout and the name of its module.
_running = Lock()


def _sample_trace() -> Trace:
    """Returns a loop with a compare, a branch, an index mask, a load and a jump back."""
    index, limit, zero, array, element = 10, 9, 11, 3, 8
    loop = np.array(
        [
            (0x1000, 0, 0, (FLAGS, 0), (index, limit, 0, 0), 0, 0),
            (0x1002, 1, 0, (POINTER, 0), (POINTER, FLAGS, 0, 0), 0, 0),
            (0x1008, 0, 0, (index, 0), (index, zero, FLAGS, 0), 0, 0),
            (0x100C, 0, 0, (element, 0), (array, index, 0, 0), 0, (0x8000, 0, 0, 0)),
            (0x1010, 1, 1, (POINTER, 0), 0, 0, 0),
        ],
        RECORD,
    )
    records = np.tile(loop, _SAMPLE_ITERATIONS)
    is_mask = records["address"] == loop["address"][2]
    return Trace(
        records=records,
        kind=np.where(is_mask, "index", "").astype(object),
        idiom=np.where(is_mask, "index, fused with its bounds check", "").astype(object),
        tier=np.full(len(records), "Ion", object),
        function=np.full(len(records), "sample", object),
        load_distance=is_mask.astype(np.int64),
        without_cmov=np.where(is_mask, "nop", "").astype(object),
        serves=np.zeros(len(records), np.uint64),
    )


def _described(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with the shape {value.shape}"
    return "None" if value is None else f"a value of type {type(value).__name__}"


@dataclass(frozen=True)
class Detector:
    """A detector's file, as it was when the command began."""

    path: Path
    source: bytes

    def _failure(self, error: BaseException, where: str) -> BadInput:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self.path)]
        message = str(error)
        if isinstance(error, SyntaxError):
            lines.append(error.lineno)
            message = error.msg
            where = "to compile"
        place = f" at line {lines[-1]}" if lines and lines[-1] else ""
        cause = f"{type(error).__name__}: {message}".removesuffix(": ").removesuffix(".")
        return BadInput(f"the detector {self.path} failed {where}{place}: {cause}. {_EXAMPLE}")

    def _call(self, trace: Trace, where: str) -> object:
        """Runs the file anew, so that nothing carries over from one trace to the next."""
        module = ModuleType(_MODULE)
        module.__file__ = str(self.path)
        with _running, redirect_stdout(sys.stderr):
            sys.modules[_MODULE] = module  # dataclasses looks a class's module up there.
            try:
                exec(compile(self.source, self.path, "exec"), vars(module))
                detect = getattr(module, "detect", None)
                if callable(detect):
                    return detect(trace)
            except (Exception, SystemExit) as error:
                raise self._failure(error, where) from None
        raise BadInput(f"the detector {self.path} defines no function detect(trace). {_EXAMPLE}")

    def choose(self, trace: Trace, name: str) -> NDArray[np.bool_]:
        """Returns the records that it chooses in the trace of that name. Raises BadInput."""
        own_copy = trace[np.ones(len(trace), bool)]
        chosen = self._call(own_copy, f"on {name}")
        if isinstance(chosen, list) and all(isinstance(item, bool | np.bool_) for item in chosen):
            chosen = np.array(chosen, bool)
        shape = (len(trace),)
        if isinstance(chosen, np.ndarray) and chosen.dtype == bool and chosen.shape == shape:
            return chosen
        raise BadInput(
            f"the detector {self.path} returned {_described(chosen)} for {name}. "
            f"It has to return one bool for each of the {len(trace):,} records. {_EXAMPLE}"
        )


def load(path: Path) -> Detector:
    """Reads a detector, and tries it on a small trace. Raises BadInput."""
    try:
        detector = Detector(path, path.read_bytes())
    except OSError as error:
        raise BadInput(
            f"the detector {path} cannot be read: {error.strerror}. "
            "Give --detector the path of a Python file."
        ) from None
    if b"\0" in detector.source:
        raise BadInput(f"the detector {path} is not saved as UTF-8. Save it again as that.")
    detector.choose(_sample_trace(), "a sample trace")
    return detector
