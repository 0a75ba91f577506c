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


def typed_line(command: Sequence[str]) -> str:
    """Returns the line to type for a manifest's command. The benchmarks are no part of jitcost."""
    if command and command[0] == "bench":
        return shell_line(["npm", "run", "bench", "--", *command[1:]]).removesuffix(" --")
    return shell_line(["jitcost", *command])


def repeat_command(summary: Summary) -> str:
    return typed_line(summary["command"])


def without_option(command: Sequence[str], option: str) -> list[str]:
    """Returns a command without an option that takes one value."""
    kept = []
    words = iter(command)
    for word in words:
        if word == option:
            next(words, None)
        elif not word.startswith(f"{option}="):
            kept.append(word)
    return kept


def how_to_repeat(command: str) -> str:
    """Returns the words before a command, which say so if it cannot be typed as it is."""
    if WITHHELD in command:
        return "To repeat this run, fill in the withheld values from the command in manifest.json:"
    return "To repeat this run:"
