"""The failures that users see: each has an exit code and a message that names the cause and the fix."""

import errno
import os
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

EXIT_GATE = 3
EXIT_INTERRUPTED = 130
#: `git bisect run` skips a commit on the first, and stops on the second.
EXIT_UNSURE, EXIT_ABORT = 125, 128
#: A file system with less than this free counts as full.
_FULL_BYTES = 4 << 20
_REMEDIES: dict[int | None, str] = {
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some disk space, then try again."
    ),
    errno.EMFILE: "Raise the limit of open files: ulimit -n 1024",
    errno.ENOMEM: "Close other programs, or raise the limit: ulimit -v",
}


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


def _first_of(error: OSError) -> OSError:
    """The copy of a folder fails with a list that has the text of an error for each file."""
    if not isinstance(error, shutil.Error) or not isinstance(error.args[0], list):
        return error
    _, destination, text = error.args[0][0]
    number = re.match(r"\[Errno (\d+)\]", text)
    return (
        OSError(int(number[1]), os.strerror(int(number[1])), destination)
        if number
        else OSError(text)
    )


def _scratch_is_full() -> JitcostError:
    return JitcostError(
        f"the temporary folder {tempfile.gettempdir()} is full: set TMPDIR to a folder with about 100 MB free "
        "for each arm."
    )


def require_scratch_space() -> None:
    """After an engine has failed, this raises the true cause if its folder is full. Engines do not say so."""
    if shutil.disk_usage(tempfile.gettempdir()).free < _FULL_BYTES:
        raise _scratch_is_full()


def from_os(error: OSError) -> JitcostError:
    error = _first_of(error)
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    scratch = f"{Path(tempfile.gettempdir())}/jitcost-"
    if is_full and scratch in f"{error.filename} {error.filename2}":
        return _scratch_is_full()
    where = f": {error.filename}" if error.filename else ""
    return JitcostError(
        f"{error.strerror or error}{where}. {_REMEDIES.get(error.errno, '')}".rstrip()
    )


def _fail(message: object, code: int) -> NoReturn:
    """A message quotes users' names and programs' output, so no control character in it reaches the terminal."""
    print(
        "error:", re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", str(message)), file=sys.stderr
    )
    sys.exit(code)


@contextmanager
def for_bisection(words: Sequence[str]) -> Iterator[None]:
    """Where a command's `words` ask for a verdict on a patch, no error ends in a code that means a bad commit."""
    # driver/bin/jitcost.mjs knows these too.
    options = ("--against", "--resume") if words[:1] == ["guards"] else ("--fail-above-change",)
    if not any(word.startswith(options) for word in words):
        yield
        return
    try:
        yield
    except SystemExit as ending:
        codes: dict[object, int] = {
            JitcostError.exit_code: EXIT_UNSURE,
            BadInput.exit_code: EXIT_ABORT,
        }
        sys.exit(codes.get(ending.code, ending.code))
    except Exception:  # A fault of jitcost's own. Whoever mends it needs the traceback.
        traceback.print_exc()
        sys.exit(EXIT_ABORT)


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
        _fail(error, error.exit_code)
    except bad_input as error:
        _fail(error, BadInput.exit_code)
    except OSError as error:
        _fail(from_os(error), JitcostError.exit_code)
    except MemoryError:
        _fail(f"out of memory. {_REMEDIES[errno.ENOMEM]}", JitcostError.exit_code)
