"""Replaces a process with a command in a speculation state, for the wrapper and for the reaper."""

import os
import signal
import sys
from collections.abc import Mapping

from specctl import SpecError, control

# Exit codes. The last two are those of a shell.
_STATE_REFUSED = 2
_NOT_EXECUTABLE = 126
_NOT_FOUND = 127


def execute(command: list[str], ssbd: str, stibp: str, environment: Mapping[str, str]) -> int:
    """Executes the command in that state. If it cannot, it prints why and returns an exit code."""
    try:
        if sys.platform != "linux":
            raise SpecError("this command needs Linux.")
        control.apply(ssbd, stibp)
        # Python ignores these, and exec would pass that on.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, environment)
    except SpecError as error:
        print(f"specctl: {error}", file=sys.stderr)
        return _STATE_REFUSED
    except OSError as error:
        print(f"specctl: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
