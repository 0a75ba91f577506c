"""The command that repeats a study, as a shell takes it."""

import shlex
from collections.abc import Sequence

from jitstats.kinds.common.document import Summary
from jitstats.public.text import WITHHELD


def shell_line(words: Sequence[str]) -> str:
    """Quotes each word for a shell, which expands the ~ of the home folder only outside quotes."""
    return " ".join(
        f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word)
        for word in words
    )


def repeat_command(summary: Summary) -> str:
    return shell_line(["jitcost", *summary["command"]])


def how_to_repeat(command: str) -> str:
    """Returns the words before a command, which say so if it cannot be typed as it is."""
    if WITHHELD in command:
        return "To repeat it, fill in what is withheld here, from the command in manifest.json:"
    return "To repeat it:"
