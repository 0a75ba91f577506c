"""Ctrl-C and its relatives: one KeyboardInterrupt for all signals, and none in mid-write."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from specctl import kernel

_seen = False
_held = False
_suspended_seconds = 0.0


def clock() -> float:
    """Returns the seconds of a clock that stands still while Ctrl-Z holds the program."""
    return time.monotonic() - _suspended_seconds


def suspended_seconds() -> float:
    """Returns for how long Ctrl-Z has held the program so far."""
    return _suspended_seconds


def _suspend(*_: object) -> None:
    global _suspended_seconds
    began = time.monotonic()
    os.kill(os.getpid(), signal.SIGSTOP)
    _suspended_seconds += time.monotonic() - began


def _handle(*_: object) -> None:
    global _seen
    if _seen:  # The terminal, npm and the Node entry each pass the same Ctrl-C on.
        return
    _seen = True
    if not _held:
        raise KeyboardInterrupt


def install() -> None:
    """Installs the handlers, for those signals that this system has."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), _handle)
    if hasattr(signal, "SIGTSTP"):
        signal.signal(signal.SIGTSTP, _suspend)
    # Node undoes what nohup sets, so its other sign is used: no output goes to a terminal.
    if hasattr(signal, "SIGHUP") and not (os.isatty(1) or os.isatty(2)):
        signal.signal(signal.SIGHUP, lambda *_: None)
    if sys.platform == "linux" and "JITCOST_NODE" in os.environ:
        # If the Node entry is killed, the study ends too.
        kernel.backend().set_pdeathsig(signal.SIGTERM)


@contextmanager
def held() -> Iterator[None]:
    """Holds an interrupt back until the end of the `with` block."""
    global _held
    was_seen = _seen
    _held = True
    try:
        yield
    finally:
        _held = False
    if _seen and not was_seen:
        raise KeyboardInterrupt
