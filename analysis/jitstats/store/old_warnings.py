"""Turns the sentences that formats 1 to 3 stored as warnings into data."""

import re

from jitstats.warnings import Notice, builds, folders

_TYPES_BY_PATTERN = {
    r"(?P<binary>.*) is a special build \((?P<traits>.*?)\)\.": builds.SPECIAL_BUILD,
    r"Nothing shows that the parent obeys (?P<names>.*?)\. If": builds.UNSEEN_VARIABLES,
}
#: A sentence with one of these says that the figure may not be of the work or arm that it names.
_DOUBTS = (
    "has nothing to act on",
    "its failure is timed as a run",
    "times as long after many calls",
    "If it caches its result",
    "If it leaks",
    "so it is not measured",
    "is not comparable between these engines",
    "its cost cannot be measured here",
)


def notice(sentence: str) -> Notice:
    """Returns the warning that a stored sentence stands for."""
    for pattern, warning in _TYPES_BY_PATTERN.items():
        if match := re.match(pattern, sentence):
            return warning(**match.groupdict())
    is_doubt = any(words in sentence for words in _DOUBTS)
    warning = folders.STORED_DOUBT if is_doubt else folders.STORED_TEXT
    return warning(text=sentence.removesuffix("."))
