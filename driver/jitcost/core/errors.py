"""The failures that users see: each has an exit code and a message that names the cause and the fix."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager

EXIT_GATE = 3
EXIT_INTERRUPTED = 130


class JitcostError(Exception):
    exit_code = 1


class BadInput(JitcostError):
    exit_code = 2


class Unverified(JitcostError):
    """What was observed is not what an arm asks for. Trying again would not help."""

    exit_code = 2


class LaunchFailure(JitcostError):
    """A crash, a hang or a failed result check. It costs one attempt at a cell."""


def quoted(output: str, last: int) -> str:
    """The last lines of a program's output, to follow a message."""
    return "".join(f"\n  | {line[:300]}" for line in output.splitlines()[-last:])


def from_os(error: OSError) -> JitcostError:
    where = f": {error.filename}" if error.filename else ""
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return JitcostError(f"{error.strerror or error}{where}." + " Free some disk space, then try again." * full)


@contextmanager
def exit_on_error(*bad_input: type[Exception]) -> Iterator[None]:
    """End the program with a message and no traceback. `bad_input` lists the libraries' own errors."""
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(EXIT_INTERRUPTED)
    except BrokenPipeError:
        sys.stdout = None
        sys.exit(1)
    except JitcostError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except bad_input as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BadInput.exit_code)
    except OSError as error:
        print(f"error: {from_os(error)}", file=sys.stderr)
        sys.exit(JitcostError.exit_code)
