"""What every experiment is told about the command that started it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jitcost.core.events import Listener

#: The options that belong to one run, and are left out of the command that repeats it.
_VALUES_OF_ONE_RUN = ("--out", "--seed")
_OPTIONS_OF_ONE_RUN = (*_VALUES_OF_ONE_RUN, "--json", "--wait")


@dataclass(frozen=True, kw_only=True)
class Invocation:
    #: The command's name, such as "matrix".
    command: str
    #: All that was typed after `jitcost`.
    words: Sequence[str]
    #: The last of those words, where they are the user's own program and its arguments.
    users_words: Sequence[str]
    out: Path | None
    resume: bool
    #: Whether system packages may be installed.
    install: bool
    #: Whether to queue behind a study that is running on this machine.
    wait: bool
    #: Hears what happens before the measuring begins.
    tell: Listener

    def repeat_command(self, seed: int | None) -> list[str]:
        """Returns the command with its seed, and without what belongs to this one run."""
        jitcosts_words = self.words[: len(self.words) - len(self.users_words)]
        kept = []
        previous = ""
        for word in jitcosts_words:
            if word == "--":
                continue
            option = word.partition("=")[0]
            if option not in _OPTIONS_OF_ONE_RUN and previous not in _VALUES_OF_ONE_RUN:
                kept.append(word)
            previous = word
        if seed is not None:
            kept += ["--seed", str(seed)]
        if self.users_words:
            kept += ["--", *self.users_words]
        return kept
