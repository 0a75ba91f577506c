"""A command's output, read through a pipe in bounded memory: its end, and a pattern's last match anywhere in it."""

import fcntl
import os
import re
import threading
from contextlib import suppress

KEPT_BYTES = 1 << 20
_REST_OF_NUMBER = re.compile(r"(?<=\d)(,\d{3}\b|[eE][-+]?\d+\b)")
#: Searching takes CPU time beside the command, so it waits until there is this much.
_SEARCH_AT_BYTES = 4 << 20


class Output:
    def __init__(self, pattern: str | None) -> None:
        self._pattern = re.compile(pattern, re.M) if pattern else None
        self._read_end, self.write_end = os.pipe()
        with suppress(OSError):
            fcntl.fcntl(self.write_end, fcntl.F_SETPIPE_SZ, 1 << 20)
        self._data = bytearray()
        self.match: str | None = None
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        while chunk := os.read(self._read_end, 1 << 16):
            self._data += chunk
            if len(self._data) > _SEARCH_AT_BYTES:
                self._search()
                # From the start of a line, or else the rest of a number could match as a number.
                start = len(self._data) - KEPT_BYTES
                del self._data[: self._data.find(b"\n", start) + 1 or len(self._data) - 4096]
        os.close(self._read_end)

    def _search(self) -> None:
        for found in (
            self._pattern.finditer(self._data.decode(errors="replace")) if self._pattern else ()
        ):
            self.match = found[group := min(found.re.groups, 1)] or ""
            if found.end(group) == found.end() and (
                rest := _REST_OF_NUMBER.match(found.string, found.end())
            ):
                self.match += (
                    f" (cut off before {rest[0]})"  # So that it does not pass for a number.
                )

    def finish(self, seconds: float | None) -> str:
        """Waits that long for the last writer, and returns the end of the output."""
        os.close(self.write_end)
        self._reader.join(seconds)
        self._search()
        return self._data[-KEPT_BYTES:].decode(errors="replace")
