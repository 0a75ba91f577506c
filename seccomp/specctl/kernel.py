"""Makes the prctl calls: through python-prctl where it is built, and through ctypes elsewhere."""

from __future__ import annotations

import ctypes
import os
from functools import cache

TYPE_CHECKING = False  # The reaper starts sooner without `typing`.
if TYPE_CHECKING:
    from typing import Protocol

    class Prctl(Protocol):
        def get_speculation_ctrl(self, feature: int, /) -> int: ...
        def set_speculation_ctrl(self, feature: int, value: int, /) -> None: ...
        def set_child_subreaper(self, value: int, /) -> None: ...
        def set_pdeathsig(self, signal: int, /) -> None: ...


STORE_BYPASS = 0
INDIRECT_BRANCH = 1

# The kernel names the state of speculation, so DISABLE turns the mitigation on.
ENABLE = 2
DISABLE = 4
FORCE_DISABLE = 8

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_GET_SPECULATION_CTRL = 52
_PR_SET_SPECULATION_CTRL = 53


class CtypesPrctl:
    """The part of python-prctl's interface that is used here."""

    def __init__(self) -> None:
        self._prctl = ctypes.CDLL(None, use_errno=True).prctl
        self._prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]

    def _call(self, option: int, first: int, second: int = 0) -> int:
        result: int = self._prctl(option, first, second, 0, 0)
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

    def get_speculation_ctrl(self, feature: int, /) -> int:
        return self._call(_PR_GET_SPECULATION_CTRL, feature)

    def set_speculation_ctrl(self, feature: int, value: int, /) -> None:
        self._call(_PR_SET_SPECULATION_CTRL, feature, value)

    def set_child_subreaper(self, value: int, /) -> None:
        self._call(_PR_SET_CHILD_SUBREAPER, value)

    def set_pdeathsig(self, signal: int, /) -> None:
        self._call(_PR_SET_PDEATHSIG, signal)


@cache
def backend() -> Prctl:
    try:
        import prctl
    except ImportError:
        return CtypesPrctl()
    built: Prctl = prctl
    return built if hasattr(built, "set_speculation_ctrl") else CtypesPrctl()
