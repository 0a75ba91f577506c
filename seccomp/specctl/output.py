"""Reads a command's output in bounded memory. It keeps the end, and a pattern's last match."""

import fcntl
import os
import re
import threading
from collections import deque
from contextlib import suppress

KEPT_BYTES = 1 << 20
_REST_OF_NUMBER = re.compile(r"(?<=\d)(,\d{3}\b|[eE][-+]?\d+\b)")
#: Searching takes CPU time beside the command, so it waits until there is this much.
_SEARCH_AT_BYTES = 4 << 20
#: What is kept of output that has no line break.
_KEPT_OF_LONG_LINE = 4096
_PIPE_BYTES = 1 << 20
_READ_BYTES = 1 << 16


def _matched_text(match: re.Match[str]) -> str:
    """Returns the pattern's first group, or the whole match if it has none.

    Where that is only the start of a number, a remark follows, so that it does not pass for one.
    """
    group = 1 if match.re.groups else 0
    text = match[group] or ""
    if match.end(group) != match.end():
        return text
    if rest := _REST_OF_NUMBER.match(match.string, match.end()):
        return f"{text} (cut off before {rest[0]})"
    return text


class Output:
    """A pipe for a command to write to, with a thread that reads it."""

    def __init__(self, pattern: str | None) -> None:
        self._pattern = re.compile(pattern, re.M) if pattern else None
        self._read_end, self.write_end = os.pipe()
        with suppress(OSError):
            fcntl.fcntl(self.write_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._data = bytearray()
        self.match: str | None = None
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        while chunk := os.read(self._read_end, _READ_BYTES):
            self._data += chunk
            if len(self._data) > _SEARCH_AT_BYTES:
                self._search()
                self._drop_start()
        os.close(self._read_end)

    def _drop_start(self) -> None:
        """Drops all but the end, in whole lines: the rest of a number could match as a number."""
        line_break = self._data.find(b"\n", len(self._data) - KEPT_BYTES)
        if line_break >= 0:
            del self._data[: line_break + 1]
        else:
            del self._data[:-_KEPT_OF_LONG_LINE]

    def _search(self) -> None:
        if self._pattern is None:
            return
        matches = self._pattern.finditer(self._data.decode(errors="replace"))
        if last := deque(matches, maxlen=1):
            self.match = _matched_text(last[0])

    def finish(self, seconds: float | None) -> str:
        """Waits that long for the last writer, and returns the end of the output."""
        os.close(self.write_end)
        self._reader.join(seconds)
        self._search()
        return self._data[-KEPT_BYTES:].decode(errors="replace")
