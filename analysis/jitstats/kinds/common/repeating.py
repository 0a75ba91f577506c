"""The command that repeats a study, as a shell takes it."""

import shlex
from collections.abc import Sequence

from jitstats.kinds.common.document import Summary
from jitstats.public.text import WITHHELD


def _quoted(word: str) -> str:
    if word.startswith("~/"):  # A shell expands the ~ of the home folder only outside quotes.
        return "~/" + shlex.quote(word.removeprefix("~/"))
    return shlex.quote(word)


def shell_line(words: Sequence[str]) -> str:
    """Joins words into a line that a shell splits into the same words."""
    return " ".join(map(_quoted, words))


def repeat_command(summary: Summary) -> str:
    return shell_line(["jitcost", *summary["command"]])


def how_to_repeat(command: str) -> str:
    """Returns the words before a command, which say so if it cannot be typed as it is."""
    if WITHHELD in command:
        return "To repeat it, fill in what is withheld here, from the command in manifest.json:"
    return "To repeat it:"
