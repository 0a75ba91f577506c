"""The failures that users see. Each has an exit code, and a message with its cause and its fix."""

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
#: `git bisect run` skips the commit.
EXIT_UNSURE = 125
#: `git bisect run` stops.
EXIT_ABORT = 128
#: A file system with less than this free counts as full.
_FULL_BYTES = 4 << 20
#: A quoted line of a program's output is cut to this length.
_QUOTED_CHARACTERS = 300
#: All control characters but the tab and the line feed.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FREE_SPACE = "Free some disk space, then try again."
_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: _FREE_SPACE,
    errno.EDQUOT: _FREE_SPACE,
    errno.EFBIG: _FREE_SPACE,
    errno.EMFILE: "Raise the limit on open files with: ulimit -n 1024",
    errno.ENOMEM: "Close other programs, or raise the memory limit with ulimit -v.",
}


class JitcostError(Exception):
    """A failure whose message is shown to the user, with no traceback."""

    exit_code = 1


class BadInput(JitcostError):
    """What the user gave cannot be used."""

    exit_code = 2


class Unverified(JitcostError):
    """What was observed is not what an arm asks for. Trying again would not help."""

    exit_code = 2


class LaunchFailure(JitcostError):
    """A crash, a hang or a failed result check. It costs one attempt at a cell."""


def quoted(output: str, last: int) -> str:
    """Returns the last lines of a program's output, set off to follow a message."""
    return "".join(f"\n  | {line[:_QUOTED_CHARACTERS]}" for line in output.splitlines()[-last:])


def _first_of(error: OSError) -> OSError:
    """Returns the first error of a folder's copy, which fails with a list of texts."""
    if not isinstance(error, shutil.Error) or not isinstance(error.args[0], list):
        return error
    _, destination, text = error.args[0][0]
    match = re.match(r"\[Errno (\d+)\]", text)
    if not match:
        return OSError(text)
    number = int(match[1])
    return OSError(number, os.strerror(number), destination)


def _scratch_is_full() -> JitcostError:
    return JitcostError(
        f"the temporary folder {tempfile.gettempdir()} is full: "
        "set TMPDIR to a folder with about 100 MB free for each arm."
    )


def require_scratch_space() -> None:
    """Raises the true cause of an engine's failure if its folder is full. Engines do not say so."""
    if shutil.disk_usage(tempfile.gettempdir()).free < _FULL_BYTES:
        raise _scratch_is_full()


def from_os(error: OSError) -> JitcostError:
    """Returns the system's error in words for the user, with its remedy where one is known."""
    error = _first_of(error)
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    scratch = f"{Path(tempfile.gettempdir())}/jitcost-"
    if is_full and scratch in f"{error.filename} {error.filename2}":
        return _scratch_is_full()
    where = f": {error.filename}" if error.filename else ""
    remedy = _REMEDIES.get(error.errno, "")
    return JitcostError(f"{error.strerror or error}{where}. {remedy}".rstrip())


def _fail(message: object, code: int) -> NoReturn:
    """Prints the message and exits.

    It may quote users' names and programs' output, so its control characters are replaced.
    """
    print("error:", _CONTROL_CHARACTER.sub("\ufffd", str(message)), file=sys.stderr)
    sys.exit(code)


def _judges_a_patch(words: Sequence[str]) -> bool:
    # driver/bin/jitcost.mjs has the same rule.
    if words[:1] == ["guards"]:
        return any(word.startswith(("--against", "--resume")) for word in words)
    return any(word.startswith("--fail-above-change") for word in words)


@contextmanager
def for_bisection(words: Sequence[str]) -> Iterator[None]:
    """Keeps any error from meaning "bad commit", where a command asks for a verdict on a patch."""
    if not _judges_a_patch(words):
        yield
        return
    try:
        yield
    except SystemExit as ending:
        if ending.code == JitcostError.exit_code:
            sys.exit(EXIT_UNSURE)
        if ending.code == BadInput.exit_code:
            sys.exit(EXIT_ABORT)
        raise
    except Exception:  # A fault of jitcost's own. Whoever mends it needs the traceback.
        traceback.print_exc()
        sys.exit(EXIT_ABORT)


@contextmanager
def exit_on_error(*bad_input: type[Exception]) -> Iterator[None]:
    """Ends the program with a message and no traceback. `bad_input` has the libraries' errors."""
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
