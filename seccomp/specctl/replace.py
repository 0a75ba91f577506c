"""Replaces a process with a command in a speculation state. The wrapper and the reaper's child both do that."""

import os
import signal
import sys
from collections.abc import Mapping

from specctl import SpecError, control


def execute(command: list[str], ssbd: str, stibp: str, environment: Mapping[str, str]) -> int:
    """Returns only if the command could not run in that state, with the exit code. It has then printed why."""
    try:
        if sys.platform != "linux":
            raise SpecError("this needs Linux.")
        control.apply(ssbd, stibp)
        for number in (
            signal.SIGPIPE,
            signal.SIGXFSZ,
        ):  # Python ignores these, and exec would pass that on.
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, environment)
    except SpecError as error:
        print(f"specctl: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"specctl: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
